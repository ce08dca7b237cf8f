"""Where this machine's package managers get packages, and their settings without the secrets."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from ariadne_kit.documents import decode_text
from ariadne_kit.project.config.hosts import PUBLIC_REGISTRIES, entries_for
from ariadne_kit.runtime import names_a_secret

from .variables import ELSEWHERE, OF_REGISTRIES, without_logins

# By its place in the home folder, with the variable that moves each and the path from there.
_PERSONAL = {
    ".pip/pip.conf": ("", ""),
    ".config/pip/pip.conf": ("PIP_CONFIG_FILE", ""),
    ".config/uv/uv.toml": ("UV_CONFIG_FILE", ""),
    ".npmrc": ("NPM_CONFIG_USERCONFIG", ""),
    ".yarnrc": ("", ""),
    ".yarnrc.yml": ("", ""),
    ".config/pnpm/rc": ("", ""),
    ".cargo/config.toml": ("CARGO_HOME", "config.toml"),
    ".config/go/env": ("GOENV", ""),
    ".condarc": ("CONDARC", ""),
    ".gemrc": ("", ""),
}
_OF_THE_SYSTEM = (
    *("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml", "/etc/npmrc"),
    *("/usr/etc/npmrc", "/usr/local/etc/npmrc", "/etc/conda/.condarc"),
)
_KEY = re.compile(r"\s*(?:-\s+)?[\"']?(?://\S*?/:)?([\w.-]+)")
_LOCAL = re.compile(
    r"file://(/[^\s\"',]+)|(?:cert|cafile|cainfo|links|constraint)\W+?(/[^\s\"',]+)", re.IGNORECASE
)


class Registries:
    def __init__(self, environ: Mapping[str, str], home: Path) -> None:
        """This blocks."""
        self.settings: dict[str, str] = {}
        """The files for a fresh home, by their paths from it."""
        self.with_secrets: list[str] = []
        """The files and the variables that lost a password or a token."""
        for name, (variable, rest) in _PERSONAL.items():
            moved = environ.get(variable) or environ.get(variable.lower())
            file = Path(moved, rest) if moved else home / name
            if name.startswith(".config/") and not moved and environ.get("XDG_CONFIG_HOME"):
                file = Path(environ["XDG_CONFIG_HOME"], name.removeprefix(".config/"))
            if lines := _lines(file):
                self.settings[name] = "".join(self._harmless(lines, f"~/{name}"))
        variables = {name: text for name, text in environ.items() if OF_REGISTRIES.fullmatch(name)}
        lines = [
            *(
                each
                for name, text in variables.items()
                for each in self._harmless([f"{name}={text}"], name)
            ),
            *(each for file in _OF_THE_SYSTEM for each in self._harmless(_lines(Path(file)), "")),
            *self.settings.values(),
        ]
        text = "\n".join(lines)
        self.hosts = tuple(dict.fromkeys((*PUBLIC_REGISTRIES, *entries_for(text))))
        self.paths = [Path(unquote("".join(found))) for found in _LOCAL.findall(text)]
        """Certificates, and the folders that serve as registries."""
        # The pages of an index on disk lead to files beside it.
        self.paths += [path.parent / "packages" for path in self.paths if path.name == "simple"]

    def _harmless(self, lines: list[str], source: str) -> Iterator[str]:
        for line in lines:
            key = found[1] if (found := _KEY.match(line)) else ""
            is_secret = names_a_secret(key) and not re.fullmatch(r"(?i)always-?auth|https?", key)
            loses_one = is_secret or without_logins(line) != line
            if loses_one and source and source not in self.with_secrets:
                self.with_secrets.append(source)
            if not (is_secret or ELSEWHERE.fullmatch(key) or line.lstrip().startswith(("#", ";"))):
                yield without_logins(line)


def _lines(file: Path) -> list[str]:
    with suppress(OSError):
        if file.is_file():
            return decode_text(file.read_bytes()).splitlines(keepends=True)
    return []
