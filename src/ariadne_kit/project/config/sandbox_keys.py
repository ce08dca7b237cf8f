"""Checks the `sandbox` section, and fills in what it implies."""

import re

from msgspec.structs import replace

from ariadne_kit.documents import Document

from .hosts import entries_for, is_local, parse_entry
from .schema import Execution, SandboxSettings

_FIRST_OPEN_PORT = 1024


def execution_with(
    document: Document, sandbox: SandboxSettings | None, execution: Execution
) -> Execution:
    """A sandbox implies private worktrees, and a cached preparation unless that is turned off."""
    if sandbox is None:
        if "sandbox" in document.data:  # As when every key under it is commented out.
            raise document.error(
                ("sandbox",),
                "This is empty, so it does not say whether there is a sandbox.",
                correction="Write `sandbox: {}` for the defaults, or remove it for none.",
            )
        return execution
    for key in ("network", "preparation_network"):
        for index, entry in enumerate(getattr(sandbox, key)):
            _check_entry(document, ("sandbox", key, index), entry)
    for index, name in enumerate(sandbox.env):
        if not re.fullmatch(r"[\w*.-]+", name):
            raise document.error(
                ("sandbox", "env", index),
                "This is not the name of an environment variable.",
                correction="Write a name such as DATABASE_URL, without `$` or a value.",
                is_secret=True,
            )
    worktree, preparation = execution.worktree, execution.worktree.preparation
    if not worktree.private and document.has("execution", "worktree", "private"):
        raise document.error(
            ("execution", "worktree", "private"),
            "With a sandbox, every worktree is private.",
            correction="Remove this key, or `sandbox`.",
        )
    preparation = replace(preparation, cache=preparation.cache is not False)
    return replace(
        execution,
        isolation=execution.isolation if document.has("execution", "isolation") else "worktree",
        worktree=replace(worktree, private=True, preparation=preparation),
    )


def _check_entry(document: Document, path: tuple[str | int, ...], entry: str) -> None:
    if not (found := parse_entry(entry)):
        meant = next(entries_for(entry), None)
        raise document.error(
            path,
            "This is not a host.",
            expected="a name such as api.example.com, *.example.org or 127.0.0.1:11434",
            correction=f"Write {meant}." if meant else "Write it without a scheme or a path.",
        )
    if is_local(found[0]) and (found[1] or 0) < _FIRST_OPEN_PORT:
        raise document.error(
            path,
            "A server on this machine is forwarded by its port, which must be above 1023.",
            correction="Write it as 127.0.0.1:PORT.",
        )
