"""Makes the runners in a command report their tests, however deep in scripts they are started.

Flags cannot be added to a runner behind `npm test` or `make check`, but the environment reaches
it. So each run of a check gets a new folder outside the workspace, with a name that cannot be
foreseen. It holds copies of `hooks/`, which PYTHONPATH, NODE_OPTIONS and PATH lead to, and it
receives one report from each runner. No report can be stale, and no file of the project's can take
a hook's place.
"""

import json
import os
import re
import shlex
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from ariadne_kit.project.config import Exec, ProcessSpec, Shell
from ariadne_kit.repo import is_direct, remove_tree
from ariadne_kit.runtime import Confinement, base_python, temporary_folder

from .recognition import Recognition
from .reports import Reading
from .results import Heard, worst_by_id
from .runners import RUNNERS

_HOOKS = Path(__file__).with_name("hooks")
_SET_ASIDE = ".before-check"
# No snapshot is written, pnpm goes on after a package fails, and no earlier run is replayed.
_COMPLETE = {
    "CI": "true",
    "npm_config_bail": "false",
    "TURBO_FORCE": "true",
    "NX_SKIP_NX_CACHE": "true",
}
_BY_PATH = re.compile(r"(?<![^\s;&|(])(/[\w./+-]*/(go|cargo|node))(?=\s|$)")


class Listener:
    """One run of one check. Its methods block, and raise OSError."""

    def __init__(
        self,
        spec: ProcessSpec,
        found: Recognition,
        root: Path,
        inherited: Mapping[str, str],
        confinement: Confinement | None = None,
        parent: Path | None = None,
    ) -> None:
        """`root` is where the command runs, and `inherited` the environment that it would have.

        The hooks go into the folder `parent`, which the command must be able to see.
        """
        self._confinement = confinement or Confinement()
        self.spec = spec
        """The command to start in the place of the one that was given."""
        self.variables: dict[str, str] = {}
        self._found, self._root, self._inherited = found, root, inherited
        self._pattern = spec.report or None
        self._set_aside: list[Path] = []
        self._held = temporary_folder("check", parent)
        self._folder = self._held.path
        self._reports = self._folder / "reports"

    def install(self, *, complete: bool) -> None:
        """With `complete`, a runner goes on after a failure and writes no snapshots."""
        self._reports.mkdir()
        root = self._confinement.inside(os.path.realpath(self._root))
        only = [os.path.join(root, file) for file in self.spec.only or ()]
        skips_lint = complete and self._found.role == "tests"
        settings = {"complete": complete, "only": only, "skipsLint": skips_lint}
        (self._folder / "settings.json").write_text(json.dumps(settings))
        if complete:
            self.variables |= _COMPLETE
        if "junit" in self._found.runners:
            self.variables["ARIADNE_REPORTS"] = str(self._reports)
            self._set_old_reports_aside()
            return
        runners = RUNNERS if self._found.may_hide_runner else self._found.runners
        hooks = {RUNNERS[name].hook for name in runners}
        if "python" in hooks:
            self._hook_python()
        if "node" in hooks:
            self._hook_node()
        for program in hooks & {"go", "cargo"}:
            self._copy("witness.sh")
            relay = shlex.join(
                (base_python(), "-I", "-S", self._confinement.inside(self._copy("relay.py")))
            )
            tests = f'exec {relay} {program} "$real" "$@"'
            self._shim(str(program), f'case " $* " in *" test "* | *" t "*) {tests} ;; esac')

    def read(self, redact: Callable[[str], str]) -> Heard:
        places = {self._inherited.get("TMPDIR", "").rstrip("/"): "<tmp>"}
        places = {folder: name for folder, name in places.items() if folder.count("/") > 1}
        roots = map(self._confinement.inside, (str(self._root), os.path.realpath(self._root)))
        places |= dict.fromkeys(roots, ".")
        # pytest escapes what is not ASCII in a parameter.
        places |= {path.encode("unicode_escape").decode(): name for path, name in places.items()}
        reading = Reading(self._root, places, redact, self._confinement.outside)
        heard = reading.heard
        for report in sorted(
            [*filter(self._is_report, self._reports.rglob("*")), *self._declared()]
        ):
            is_junit = "junit" in self._found.runners
            for name, runner in RUNNERS.items():
                if name == ("junit" if is_junit else report.suffix[1:]):
                    start = len(heard.cases)
                    runner.read(report, reading)
                    if runner.repeats_names:
                        reading.number_repeats(start)
                    heard.runners = list(dict.fromkeys([*heard.runners, name]))
        heard.cases = list(worst_by_id(heard.cases).values())
        return heard

    def close(self) -> None:
        for report in self._set_aside:
            with suppress(OSError):
                if report.exists():
                    os.unlink(f"{report}{_SET_ASIDE}")
                else:
                    os.rename(f"{report}{_SET_ASIDE}", report)
        with suppress(OSError):
            remove_tree(self._folder)
        self._held.close()

    def _declared(self) -> list[Path]:
        """The files that the command's `report` matches."""
        matches = self._root.glob(self._pattern) if self._pattern else ()
        return [
            path for path in matches if self._is_report(path) and not path.name.endswith(_SET_ASIDE)
        ]

    def _is_report(self, path: Path) -> bool:
        """A link would lead us to a file that a sandbox hides from the command."""
        return path.is_file() and (not self._confinement.is_closed or is_direct(path))

    def _set_old_reports_aside(self) -> None:
        """They are not deleted, since a pattern that is too wide may match the user's own files."""
        for report in self._declared():
            with suppress(OSError), report.open("rb") as file:
                if b"<test" in file.read(2**16):
                    os.rename(report, f"{report}{_SET_ASIDE}")
                    self._set_aside.append(report)

    def _hook_python(self) -> None:
        folder = self._confinement.inside(self._copy("sitecustomize.py", "python").parent)
        self._put_first("PYTHONPATH", folder)
        if self._found.sets_python_path:
            restore = f'export PYTHONPATH={shlex.quote(folder)}"${{PYTHONPATH:+:$PYTHONPATH}}"'
            for program in ("python", "python3", "pytest"):
                self._shim(program, restore)

    def _hook_node(self) -> None:
        preload = self._confinement.inside(self._copy("preload.cjs"))
        for reporter in ("reporters.cjs", "vitest.mjs", "node.cjs"):
            self._copy(reporter)
        option = f"--require {json.dumps(preload, ensure_ascii=False)}"
        self.variables["NODE_OPTIONS"] = f"{option} {self._inherited.get('NODE_OPTIONS', '')}"
        quoted = shlex.quote(preload)
        # Scripts often set NODE_OPTIONS themselves, and `node --test` does not always load it.
        self._shim(
            "node",
            f'case "$NODE_OPTIONS" in *{self._folder.name}*) ;; '
            f'*) export NODE_OPTIONS={shlex.quote(option)}" $NODE_OPTIONS" ;; esac\n'
            f'for word; do [ "$word" = --test ] && exec "$real" {quoted} "$@"; done',
        )

    def _shim(self, program: str, action: str) -> None:
        """Put a script before `program` that does `action`, and then becomes the real program."""

        def write(path: Path, real: str) -> str:
            template = (_HOOKS / "shim.sh").read_text()
            path.parent.mkdir(exist_ok=True)
            script = template.replace("@REAL@", real).replace("@ACTION@", action)
            path.write_text(self._confinement.inside(script))
            path.chmod(0o700)
            return str(path)

        def by_path(match: re.Match[str]) -> str:
            if match[2] != program or not os.access(match[1], os.X_OK):
                return match[0]
            return write(self._folder / "named" / program, match[1])

        # A shim for a program that is not there would mislead a script that looks for it.
        if shutil.which(program, path=self._inherited.get("PATH")) or "PATH=" in self.spec.display:
            write(self._folder / "bin" / program, "")
            if "PATH" not in self.variables:
                self._put_first("PATH", str(self._folder / "bin"))
        self._rewrite(_BY_PATH, by_path)

    def _put_first(self, variable: str, folder: str) -> None:
        """Also where the command sets the variable itself, as in `PYTHONPATH=src pytest`."""
        rest = self._inherited.get(variable)
        self.variables[variable] = f"{folder}:{rest}" if rest else folder
        assignment = re.compile(rf"(?<![^\s;&|(]){variable}=(?=\S)")
        self._rewrite(assignment, lambda match: f"{match[0]}{folder}:")

    def _rewrite(self, pattern: re.Pattern[str], change: Callable[[re.Match[str]], str]) -> None:
        if shlex.quote(folder := self._confinement.inside(self._folder)) != folder:
            return  # There is no one way to quote it for every place in a line.
        file, *args = (pattern.sub(change, word) for word in self.spec.argv)
        self.spec = Shell(args[-1]) if isinstance(self.spec, Shell) else Exec(file, tuple(args))

    def _copy(self, name: str, folder: str = "") -> Path:
        (self._folder / folder).mkdir(exist_ok=True)
        return Path(shutil.copyfile(_HOOKS / name, self._folder / folder / name))
