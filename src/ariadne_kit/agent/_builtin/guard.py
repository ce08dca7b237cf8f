"""Decides from its text whether a command may run, needs approval, or is refused.

It catches mistakes. It cannot see into scripts or variables, so it is not a sandbox.
"""

import glob
import os
import re
import string
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ariadne_kit.shell import find_forbidden, parse_commands, redirected_files

from .._tools import Refusal, ToolContext, ToolError
from .paths import is_internal, refuse_if_forbidden

_DANGERS = {
    "runs as another user": "sudo, su, doas, pkexec",
    "deletes files beyond recovery": "rm -rf, shred",
    "discards work in Git": (
        "git reset --hard, git clean -f, git checkout -f, git checkout ., git restore ., "
        "git switch --discard-changes, git stash drop, git stash clear, git branch -D, "
        "git filter-branch, git filter-repo, git update-ref -d, git reflog expire, "
        "git worktree remove"
    ),
    "publishes to others": (
        "git push, npm publish, pnpm publish, yarn publish, cargo publish, twine upload, "
        "uv publish, poetry publish, gem push, docker push, gh pr merge, gh release create, "
        "gh repo delete"
    ),
    "acts on other machines": (
        "ssh, scp, sftp, terraform apply, terraform destroy, kubectl apply, kubectl delete"
    ),
    "ends processes that it may not have started": "pkill, killall, killall5, fuser -k",
    "changes the machine": (
        "shutdown, reboot, halt, poweroff, fdisk, parted, wipefs, mkswap, mount, umount, "
        "crontab, systemctl, launchctl, iptables, passwd, useradd, userdel, "
        "git config --global, git config --system, docker system prune, docker volume prune"
    ),
}
_RULES = {rule: reason for reason, rules in _DANGERS.items() for rule in rules.split(", ")}

_INTERPRETER = r"(?:(?:ba|z|da|k)?sh|python[\d.]*|node|perl|ruby)"
_READS_ITS_INPUT = r"(?:[ \t]+-s\b|(?:[ \t]+-)?[ \t]*(?:$|[;&|)'\"]))"
_DOWNLOAD_RUN = re.compile(
    # Only a statement's first download starts a match, or a line of many would take quadratic time.
    rf"(?:^|;)(?>[^;\n]*?\b(?:curl|wget)\b)[^;\n]*\|\s*(?:[^\s|]*/)?"
    rf"{_INTERPRETER}{_READS_ITS_INPUT}"
    rf"|\b(?:{_INTERPRETER}|eval|source)\s+(?:-c\s+)?[\"']?[<$]\(\s*(?:curl|wget)\b",
    re.MULTILINE,
)
_FORK_BOMB = re.compile(r"(?<![\w:])([\w:]+)\s*\(\)\s*\{\s*\1\s*\|\s*\1\s*&")

_REMOVERS = {"rm", "rmdir", "unlink", "shred"}
_CHANGE_EVERY_OPERAND = {"touch", "tee", "truncate", "chmod", "chown", "chgrp"}
_COPIERS = {"cp", "mv", "ln", "install", "rsync"}
_HARMLESS_DEVICE = re.compile(r"/dev/(null|stdout|stderr|tty|fd/\d+)")
_CHECKED_FILES = 10_000
# Linux takes 128 KiB in one argument, and a little of that is ours.
_LINE_BYTES = 130_000


class _Target(NamedTuple):
    word: str
    folder: Path
    removed: bool = False


def review_command(line: str, context: ToolContext) -> str | None:
    """Why `line` needs approval, if it does. Raises Refusal if the policy forbids it."""
    if "\0" in line:
        raise ToolError("A command cannot hold a NUL character.")
    if len(line.encode()) > _LINE_BYTES:
        raise ToolError(f"The command is over {_LINE_BYTES:,} bytes. Put its text in a file first.")
    if broken := find_forbidden(
        line,
        context.policy.forbidden_commands,
        Path(context.policy._confinement.inside(context.cwd)),
    ):
        raise Refusal(f"The policy forbids the command `{broken[0]}`.")
    commands = parse_commands(line)
    targets = list(_targets(line, commands, context))
    if context.policy.is_forbidden_file:
        for target in targets:
            for path in islice(_files_of(target), _CHECKED_FILES):
                refuse_if_forbidden(path, context)

    if dangerous := find_forbidden(line, list(_RULES)):
        return f"`{dangerous[0]}` {_RULES[dangerous[0]]}"
    if _DOWNLOAD_RUN.search(line):
        return "it runs a script straight from the network"
    if _FORK_BOMB.search(line):
        return "it starts processes without end"
    reasons = [*map(_danger_in, commands), *(_danger_to(target, context) for target in targets)]
    return next(filter(None, reasons), None)


def _danger_in(words: Sequence[str]) -> str | None:
    program = os.path.basename(words[0])
    if program.startswith("mkfs"):
        return f"`{program}` erases a disk"
    if program == "kill" and (len(words) > 2 and words[-1] == "-1"):
        return "it ends every process of this user"
    return None


def _danger_to(target: _Target, context: ToolContext) -> str | None:
    named = target.folder / target.word
    if _HARMLESS_DEVICE.fullmatch(str(named)):
        return None
    if target.removed and re.match(r"\$\{?\w+\}?/", target.word):
        return f"it deletes {target.word}, which starts at / if the variable is empty"
    # Removing a link does not touch what it leads to.
    keeps_link = target.removed and named.name != ".." and not target.word.endswith("/")
    real = Path(os.path.realpath(named.parent), named.name) if keeps_link else None
    real = real or Path(os.path.realpath(named))
    if target.removed and (real == context.cwd or real == context.cwd / "*"):
        return "it deletes the whole workspace"
    if real.is_relative_to(context.cwd):
        return f"it changes {target.word} directly" if is_internal(real, context) else None
    is_scratch = real.parent in {Path(t).resolve() for t in ("/tmp", tempfile.gettempdir())}
    if (
        is_scratch
        and not os.path.isdir(real)
        and not (target.removed and glob.has_magic(real.name))
    ):
        return None
    return f"it changes {target.word}, which is outside the workspace"


def _targets(
    line: str, commands: Sequence[Sequence[str]], context: ToolContext
) -> Iterator[_Target]:
    """The files that the line visibly changes."""
    env = context._env
    folder, outside = context.cwd, context.policy._confinement.outside
    for command in commands:
        program, *words = (outside(_expand(word, {**env, "PWD": str(folder)})) for word in command)
        program = os.path.basename(program)
        if program in ("cd", "pushd"):
            folder = Path(os.path.normpath(folder / [*_operands(words), _expand("~", env)][0]))
        yield from _targets_of(program, words, folder)
    # A redirection may come before or after a `cd`, so it is checked from both folders.
    for word in redirected_files(line):
        yield _Target(outside(_expand(word, env)), folder)
        if folder != context.cwd and ".." not in word:
            yield _Target(outside(_expand(word, env)), context.cwd)


def _targets_of(program: str, words: list[str], folder: Path) -> Iterator[_Target]:
    operands = _operands(words)
    changed: list[str] = []
    removed: list[str] = []
    if program == "git" and operands[:1] in (["rm"], ["mv"]):
        program, *operands = operands
    if program in _REMOVERS:
        removed = operands
    elif program in _CHANGE_EVERY_OPERAND:
        changed = operands[program.startswith("ch") :]
    elif program in _COPIERS and len(operands) > 1:
        *sources, destination = operands
        into = [os.path.join(destination, os.path.basename(source)) for source in sources]
        changed = into if os.path.isdir(folder / destination) else [destination]
        removed = sources if program == "mv" else []
    elif program in ("sed", "perl") and any(re.match(r"-[a-zA-Z]{0,2}i|--in-p", w) for w in words):
        changed = [word for word in operands[1:] if glob.glob(word, root_dir=folder)]
    elif program == "dd":
        changed = [word.removeprefix("of=") for word in words if word.startswith("of=")]
    elif program == "find" and "-delete" in words and not words[0].startswith("-"):
        changed = words[:1]
    yield from (_Target(word, folder) for word in changed)
    yield from (_Target(word, folder, removed=True) for word in removed)


def _operands(words: list[str]) -> list[str]:
    end = words.index("--") if "--" in words else len(words)
    return [word for word in words[:end] if word and not word.startswith("-")] + words[end + 1 :]


def _expand(word: str, env: Mapping[str, str]) -> str:
    if word == "~" or word.startswith("~/"):
        word = env.get("HOME", os.path.expanduser("~")) + word[1:]
    return string.Template(word).safe_substitute(env)


def _files_of(target: _Target) -> Iterator[Path]:
    for name in glob.glob(target.word, root_dir=target.folder) or [target.word]:
        path = target.folder / name
        if not os.path.isdir(path):
            yield path
        elif target.removed:
            for parent, _, files in os.walk(path):
                yield from (Path(parent, file) for file in files)
