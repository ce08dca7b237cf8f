"""Starts a sandbox with bubblewrap, and says why not where that cannot be done."""

import os
import pwd
import shutil
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import trio

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import SandboxSettings
from ariadne_kit.runtime import (
    HOLDER_SCRIPTS,
    HolderLink,
    base_python,
    open_holder,
    temporary_folder,
)

from .view import ShownFiles

PLACE = Path("/ariadne")
"""Where the attempt's own folder appears, with `workspace`, `home` and `tmp` in it."""
HOME = PLACE / "home"
DOWNLOADS = "/run/ariadne/downloads"
"""For package managers' caches, which are no part of a preparation."""
_SCRIPTS = "/run/ariadne/holder"
_TEMPORARY = Path("/tmp")
# Root becomes this user, as whom Claude Code and nested sandboxes will work.
STAND_IN_ID = None if os.getuid() else 1000
_FLAGS = (
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-cgroup-try"),
    # Without dropping these, root could mount a read-only folder again for writing.
    *("--cap-drop", "ALL", "--as-pid-1", "--new-session", "--chdir", "/"),
    *("--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"),
)
_APPARMOR = (
    "AppArmor keeps it from making namespaces, as on Ubuntu since 23.10. As root, write "
    "`abi <abi/4.0>, profile bwrap {} flags=(unconfined) {{ userns, }}` to /etc/apparmor.d/bwrap, "
    "and run `apparmor_parser -r /etc/apparmor.d/bwrap`."
)
# The kernel's settings that forbid user namespaces, each with the value that does so.
_SWITCHES = {
    "kernel/apparmor_restrict_unprivileged_userns": ("1", _APPARMOR),
    "kernel/unprivileged_userns_clone": (
        "0",
        "As root, run `sysctl kernel.unprivileged_userns_clone=1`.",
    ),
    "user/max_user_namespaces": ("0", "As root, run `sysctl user.max_user_namespaces=15000`."),
}
_IN_CONTAINER = (
    "It needs user namespaces. In a container, start that with `--security-opt seccomp=unconfined "
    "--security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
)


def user_name() -> str:
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_name if os.getuid() else "ariadne"
    return "ariadne"


class Layout:
    """All that one sandbox is made of. Its methods block."""

    def __init__(self, view: ShownFiles, logins: Mapping[str, Path]) -> None:
        """`logins` are the user's files that appear in the fresh home, by their paths from it."""
        self._mounts, self._links, self._logins = list(view.mounts()), view.links(), logins
        self._mount_points = {f"home/{name}": False for name in logins}
        """Those in the attempt's own folder, and whether each is a folder."""
        # What is shown under /tmp gets a file system for the folders above it. They would otherwise
        # be in the attempt's temporary folder, where a command or a clean-up could move them.
        self._shelves: list[Path] = []
        shown = dict(self._mounts)
        for path in (each for each in (*shown, *self._links) if _TEMPORARY in each.parents):
            first = Path(*path.parts[:3])
            if first not in self._links:
                self._mount_points[f"tmp/{first.name}"] = first.is_dir()
                if first not in shown and first not in self._shelves:
                    self._shelves.append(first)

    def make_mount_points(self, folder: Path) -> None:
        for name, is_folder in self._mount_points.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            if is_folder:
                (folder / name).mkdir(exist_ok=True)
            else:
                (folder / name).touch()
        for link, target in self._links.items():
            if link.parent == _TEMPORARY:
                (folder / "tmp" / link.name).symlink_to(target)

    def arguments(self, folder: Path, own: Path) -> Iterator[str | Path]:
        """The command line. `folder` is the attempt's, and `own` one that no command can reach."""
        yield _find_bubblewrap()
        for path in (folder / name for name in ("tmp", *self._mount_points)):
            if os.path.realpath(path) != str(path):
                raise NotADirectoryError(0, "it was replaced by a link", str(path))
        yield from (*_FLAGS, "--bind", folder, PLACE, "--bind", folder / "tmp", _TEMPORARY)
        yield from ("--bind", folder / "tmp", PLACE / "tmp")  # So that it cannot be removed.
        sealed = [*self._shelves]
        yield from (word for shelf in self._shelves for word in ("--tmpfs", shelf))
        for path, access in self._mounts:
            if access != "hidden":
                yield from ("--bind" if access == "write" else "--ro-bind", path, path)
            elif path.is_dir():
                sealed.append(path)
                yield from ("--tmpfs", path)
            else:
                yield from ("--ro-bind", os.devnull, path)
        for link, target in {Path("/var/tmp"): "../tmp", **self._links}.items():
            is_made = link.parent == _TEMPORARY
            is_in_the_way = any(path.is_relative_to(link) for path, _ in self._mounts)
            if not (is_made or is_in_the_way):
                yield from ("--symlink", target, link)
        for name, file in self._logins.items():
            yield from ("--bind", file, HOME / name)
        for script in HOLDER_SCRIPTS:
            yield from ("--ro-bind", script, f"{_SCRIPTS}/{script.name}")
        (own / "downloads").mkdir(parents=True)
        yield from ("--bind", own / "downloads", DOWNLOADS, *_account(own))
        for path in (*sealed, Path("/")):
            yield from ("--remount-ro", path)


def _account(own: Path) -> Iterator[str | Path]:
    """Tools also look for the home folder in /etc/passwd."""
    user, group = STAND_IN_ID or os.getuid(), STAND_IN_ID or os.getgid()
    yield from ("--uid", str(user), "--gid", str(group))
    entries = {
        "passwd": f"{user_name()}:x:{user}:{group}::{HOME}:/bin/sh\n",
        "group": f"{user_name()}:x:{group}:\n",
    }
    for name, entry in entries.items():
        with suppress(FileNotFoundError):
            (own / name).write_bytes(entry.encode() + Path("/etc", name).read_bytes())
            yield from ("--ro-bind", own / name, os.path.realpath(f"/etc/{name}"))


@asynccontextmanager
async def open_bubblewrap(
    layout: Layout, folder: Path, own: Path, settings: SandboxSettings, grace: float
) -> AsyncIterator[HolderLink]:
    """Raises AriadneError if it cannot start."""
    limits = (str(settings.memory_mb or 0), str(settings.processes or 0))
    holder = (base_python(), "-I", "-S", f"{_SCRIPTS}/{HOLDER_SCRIPTS[0].name}", *limits)
    # Some builds of Python need this to start.
    env = {name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}}
    async with AsyncExitStack() as stack:
        try:
            words = await trio.to_thread.run_sync(list, layout.arguments(folder, own))
            argv = [*map(str, words), "--", *holder]
            link = await stack.enter_async_context(open_holder(argv, env, grace))
        except OSError as error:
            reason = " ".join(str(error.strerror).split())
            said = f"{error.filename}: {reason}" if error.filename else reason
            raise _unavailable(said.rstrip("."), _remedy(said)) from None
        yield link


async def probe(view: ShownFiles | None = None) -> None:
    """Start a real sandbox, and end it. Raises AriadneError, with the remedy, if that fails."""
    _find_bubblewrap()
    with temporary_folder("probe") as own:
        folder = own.resolve() / "attempt"
        (folder / "tmp").mkdir(parents=True)
        layout = Layout(view or ShownFiles(os.environ, ()), {})
        layout.make_mount_points(folder)
        async with open_bubblewrap(layout, folder, folder.parent, SandboxSettings(), 0.1):
            pass


def _find_bubblewrap() -> str:
    if sys.platform != "linux":
        system = "macOS" if sys.platform == "darwin" else sys.platform
        raise _unavailable(
            f"Ariadne has none for {system}", "Run Ariadne in a Linux virtual machine."
        )
    if not (program := shutil.which("bwrap")):
        remedy = "Install the package bubblewrap, as with `sudo apt install bubblewrap`."
        raise _unavailable("bwrap is not installed", remedy)
    return program


def _remedy(said: str) -> str:
    if "Unknown option" in said:
        return "Install bubblewrap 0.8 or newer."
    if not any(word in said for word in ("namespace", "id map", "RTM_", "mount proc", "slave")):
        return "Look at `sandbox.read` and `sandbox.write`, and at the folders on your PATH."
    for name, (forbidding, remedy) in _SWITCHES.items():
        with suppress(OSError):
            if Path("/proc/sys", name).read_text().strip() == forbidding:
                return remedy.format(os.path.realpath(_find_bubblewrap()))
    return _IN_CONTAINER


def _unavailable(cause: str, remedy: str) -> AriadneError:
    return AriadneError(
        "SANDBOX_UNAVAILABLE",
        printable(f"The sandbox cannot start: {cause}."),
        correction=remedy,
        exit_code=ExitCode.REPOSITORY,
    )
