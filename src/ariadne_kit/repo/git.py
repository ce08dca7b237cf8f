"""Runs `git` so that neither the user's settings nor their environment can derail it."""

import functools
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import trio
from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import (
    Command,
    Confinement,
    ProgramResult,
    SpawnError,
    open_nursery,
    run_program,
    take_turn,
)

AUTHOR_NAME = "Ariadne"
AUTHOR_EMAIL = "ariadne@local.invalid"

# Set when Ariadne is started from a hook or by `git rebase --exec`.
_LOCATION_VARIABLES = frozenset({
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE",
    "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_QUARANTINE_PATH",
    "GIT_IMPLICIT_WORK_TREE", "GIT_GRAFT_FILE", "GIT_SHALLOW_FILE",
})  # fmt: skip
_OUTPUT_VARIABLES = frozenset({
    "GIT_CONFIG", "GIT_DIFF_OPTS", "GIT_EXTERNAL_DIFF", "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS", "GIT_NOGLOB_PATHSPECS", "GIT_ICASE_PATHSPECS", "GIT_ATTR_SOURCE",
})  # fmt: skip
OWN_FORMATS = {"GIT_DEFAULT_HASH": "sha1", "GIT_DEFAULT_REF_FORMAT": "files"}
"""For the repositories that Ariadne makes: libgit2 reads no others, whatever Git's defaults are."""
_EMPTY = "ARIADNE_EMPTY"
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "LANGUAGE": "en", _EMPTY: "",
    **OWN_FORMATS,
}  # fmt: skip
CALL_SECONDS = 600
# A checkout may download large files.
CHECKOUT_SECONDS = 3600
# A call that has taken this long may be waiting at a named pipe.
_PIPE_SECONDS = 1.0
_READ_BY_GIT = frozenset({".gitignore", ".gitattributes", ".gitmodules", ".worktreeinclude"})
# For `apply --cached --3way`. Some older ones also misread a pathspec that only excludes.
_LEAST_VERSION = (2, 32)
_FULL_BYTES = 64 * 1024
_SETTINGS = (
    "core.hooksPath=/dev/null",
    # Newer Git also takes hooks from its settings. These are the events that our commands cause.
    "hook.post-checkout.enabled=false",
    "hook.post-index-change.enabled=false",
    "hook.reference-transaction.enabled=false",
    # Empty, because before 2.36 `false` was the name of a program.
    "core.fsmonitor=",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "diff.suppressBlankEmpty=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "submodule.recurse=false",
)
_FILTER_KEYS = ("required", "process", "smudge", "clean")
BRANCH = "refs/heads/main"
_recent_enough: set[str | None] = set()


class GitError(AriadneError):
    def __init__(self, command: str, stderr: bytes) -> None:
        said = printable(os.fsdecode(stderr.strip()[-2000:])) or "no message"
        super().__init__(
            "GIT_FAILED", f"git {command} failed: {said}", exit_code=ExitCode.WORKSPACE
        )


class Git(Struct, frozen=True):
    """`git` in one folder, with variables that say which repository and index it means."""

    cwd: Path
    variables: Mapping[str, str] = {}
    settings: tuple[str, ...] = ()
    unfiltered: tuple[str, ...] = ()
    seconds: float = CALL_SECONDS
    confinement: Confinement | None = None
    """A sandbox to run in, which then gets none of our environment."""

    def within(self, seconds: float) -> Self:
        return replace(self, seconds=seconds)

    def setting(self, assignment: str) -> Self:
        return replace(self, settings=(*self.settings, assignment))

    def without_filters(self, names: Iterable[str]) -> Self:
        return replace(self, unfiltered=(*self.unfiltered, *names))

    def using(self, **variables: str | Path) -> Self:
        added = {name: str(value) for name, value in variables.items()}
        return replace(self, variables={**self.variables, **added})

    async def run(self, command: str, *args: str | Path, stdin: bytes = b"") -> ProgramResult:
        """Raises GitError if it fails."""
        done = await self._call(command, args, stdin)
        if done.returncode != 0:
            # Git often says only that it was "unable to write".
            hint = b"; the disk is full" if _is_full(self.cwd) else b""
            raise GitError(command, done.stderr.rstrip() + hint)
        return done

    async def text(self, command: str, *args: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode((await self.run(command, *args, stdin=stdin)).stdout).removesuffix("\n")

    async def fields(self, command: str, *args: str | Path) -> list[str]:
        """The output of a command that was given `-z`."""
        return split_fields((await self.run(command, *args)).stdout)

    async def ask(self, command: str, *args: str | Path) -> str | None:
        """The output of a command whose failure is an answer: None."""
        done = await self._call(command, args, b"")
        return os.fsdecode(done.stdout).removesuffix("\n") if done.returncode == 0 else None

    async def check_version(self) -> None:
        """Raises AriadneError if the program is too old."""
        if (program := find_program("git")) in _recent_enough:
            return
        found = re.search(r"(\d+)\.(\d+)", await self.ask("version") or "")
        if found and (int(found[1]), int(found[2])) < _LEAST_VERSION:
            raise AriadneError(
                "GIT_TOO_OLD",
                f"This is Git {found[0]}.",
                source=program,
                expected="Git {}.{} or newer".format(*_LEAST_VERSION),
                correction="Install a newer Git, and put it first on PATH.",
                exit_code=ExitCode.REPOSITORY,
            )
        _recent_enough.add(program)

    async def _call(self, command: str, args: Iterable[str | Path], stdin: bytes) -> ProgramResult:
        options = [word for setting in _SETTINGS + self.settings for word in ("-c", setting)]
        # A required filter whose program is missing makes even `git status` fail.
        filters = self.unfiltered if find_program("git-lfs") else (*self.unfiltered, "lfs")
        # Not `-c`, which would misread a name that holds an equals sign.
        options += (
            f"--config-env=filter.{name}.{key}={_EMPTY}" for name in filters for key in _FILTER_KEYS
        )
        inherited = without_git_location(os.environ)
        for name in _OUTPUT_VARIABLES:
            inherited.pop(name, None)
        argv = (find_program("git") or "git", *options, command, *map(str, args))
        env = {**inherited, **_VARIABLES, **self.variables}
        call = Command(argv=argv, cwd=self.cwd, env=env, stdin=stdin, timeout=self.seconds)
        if self.confinement:
            own = {"PATH": os.environ.get("PATH", os.defpath), **_VARIABLES, **self.variables}
            call = self.confinement.confine(replace(call, env=own))
        try:
            async with take_turn(), open_nursery() as nursery:
                nursery.start_soon(_release_from_pipes, self.cwd)
                done = await run_program(call)
                nursery.cancel_scope.cancel()
        except SpawnError as error:
            raise GitError(command, os.fsencode(str(error))) from error
        except trio.TooSlowError:
            raise GitError(command, b"it did not end within %d s" % self.seconds) from None
        return done


async def _release_from_pipes(top: Path) -> None:
    """Git waits for ever to open a named pipe. Once we open its other end, it reads as empty."""
    await trio.sleep(_PIPE_SECONDS)
    pipes = await trio.to_thread.run_sync(list, _pipes_for_git(top), abandon_on_cancel=True)
    while pipes:
        for pipe in pipes:
            with suppress(OSError):  # It fails while nobody is waiting there.
                os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
        await trio.sleep(0.005)


def _pipes_for_git(top: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(top):
        trio.from_thread.check_cancelled()
        in_git_folder = "/.git/" in f"{folder}/".removeprefix(str(top))
        names = [name for name in files if in_git_folder or name in _READ_BY_GIT]
        if ".git" in folders:  # It may be a link, which the walk does not follow.
            names += (".git/HEAD", ".git/commondir")
        folders[:] = set(folders) - {"objects" if in_git_folder else ".ariadne"}
        for path in (f"{folder}/{name}" for name in names):
            with suppress(OSError):
                if stat.S_ISFIFO(os.stat(path).st_mode):
                    if not os.access(path, os.W_OK):
                        os.chmod(path, 0o600)
                    yield path


def _is_full(folder: Path) -> bool:
    try:
        return shutil.disk_usage(folder).free < _FULL_BYTES
    except OSError:
        return False


def without_git_location(environment: Mapping[str, str]) -> dict[str, str]:
    """`environment` without the variables that would aim Git at some other repository."""
    return {name: value for name, value in environment.items() if name not in _LOCATION_VARIABLES}


def find_program(name: str) -> str | None:
    return _find_on_path(name, os.environ.get("PATH"))


@functools.lru_cache(maxsize=32)
def _find_on_path(name: str, path: str | None) -> str | None:
    return shutil.which(name, path=path)


def split_fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def nul_separated(paths: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def make_git_dir(folder: Path, files: Mapping[str, bytes] = {}) -> None:
    """An empty repository, with `files` beside the usual ones or in their place."""
    for name in ("objects/info", "objects/pack", "refs/heads", "info", "hooks"):
        (folder / name).mkdir(parents=True)
    config = (
        "[core]\n\trepositoryformatversion = 0\n\tbare = false\n\tfilemode = true\n"
        f"\tignorecase = {(folder / 'INFO').exists()}\n"
        f"\tprecomposeunicode = {sys.platform == 'darwin'}\n"
        # The user's own may be set in their repository alone, and agents like to commit.
        f"[user]\n\tname = {AUTHOR_NAME}\n\temail = {AUTHOR_EMAIL}\n"
        # Nobody has a key for that name.
        "[commit]\n\tgpgSign = false\n[tag]\n\tgpgSign = false\n"
    )
    usual = {
        "HEAD": f"ref: {BRANCH}\n".encode(),
        "config": config.encode(),
        "info/exclude": b"",
        # Files are stored as they are checked out, so a machine needs no filter's program.
        "info/attributes": b"* -filter\n",
    }
    # Each is written once: ext4 sends a file to the disk at once when it is overwritten.
    for name, content in {**usual, **files}.items():
        (folder / name).write_bytes(content)
