"""The entries of `sandbox.network`: `HOST` for its ports 80 and 443, or else `HOST:PORT`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

PUBLIC_REGISTRIES = (
    *("pypi.org", "files.pythonhosted.org"),
    *("registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com", "npm.jsr.io"),
    *("proxy.golang.org", "sum.golang.org", "index.crates.io", "static.crates.io"),
    *("repo.maven.apache.org", "repo1.maven.org", "plugins.gradle.org", "api.nuget.org"),
    *("rubygems.org", "index.rubygems.org", "conda.anaconda.org", "repo.anaconda.com"),
)
_WEB_PORTS = (80, 443)
_ENTRY = re.compile(r"((?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[\da-f:.]+\])\.?(?::(\d{1,5}))?", re.ASCII)
_URL = re.compile(r"https?://[^\s\"',|<>]+", re.IGNORECASE)


def parse_entry(entry: str) -> tuple[str, int | None] | None:
    """Its host, in lower case and without brackets, and its port. None if it is malformed."""
    found = _ENTRY.fullmatch(entry.lower())
    if not found or len(entry) > 260 or not 0 < int(found[2] or 1) < 2**16:
        return None
    return found[1].strip("[]"), int(found[2]) if found[2] else None


def entry_for(host: str, port: int) -> str:
    """The narrowest entry that a person would write for an address."""
    name = f"[{host}]" if ":" in host else host
    return name if port in _WEB_PORTS and not is_local(host) else f"{name}:{port}"


def entries_for(text: str) -> Iterator[str]:
    """One for each web address in a text."""
    for url in _URL.findall(text):
        with suppress(ValueError):
            parts = urlsplit(url)
            usual = 80 if parts.scheme == "http" else 443
            entry = entry_for(parts.hostname or "", parts.port or usual)
            if parse_entry(entry) and "*" not in entry:
                yield entry


def is_local(host: str) -> bool:
    """Whether it means this machine, which inside a sandbox is the sandbox."""
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def admitting(entries: Iterable[str], host: str, port: int) -> str | None:
    """The host of an entry that admits this address. One that names it exactly comes first."""
    fitting = [
        name
        for name, only in filter(None, map(parse_entry, entries))
        if (port == only if only else port in _WEB_PORTS)
        and (name == host or (name.startswith("*.") and host.endswith(name[1:])))
    ]
    return max(fitting, key=host.__eq__, default=None)
