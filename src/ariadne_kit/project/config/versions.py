"""Which keys each version has, and how older files become current ones."""

from typing import Literal

from ariadne_kit.documents import Document

from .schema import CURRENT_VERSION

SourceVersion = int | Literal["versionless"]
_Since = dict[tuple[str, ...], int]

CONFIG_KEYS: _Since = {
    ("execution",): 2,
    ("execution", "concurrency"): 3,
    ("execution", "failure_mode"): 3,
    ("execution", "isolation"): 4,
    ("execution", "worktree"): 4,
    ("execution", "worktree", "lfs"): 5,
    ("execution", "worktree", "private"): 5,
    ("execution", "worktree", "preparation", "cache"): 5,
    ("execution", "worktree", "preparation", "inputs"): 5,
    ("execution", "worktree", "preparation", "warm_up"): 5,
    ("execution", "max_log_bytes"): 5,
    ("execution", "max_pause_ms"): 5,
    ("agent", "model_label"): 5,
    ("agent", "builtin"): 5,
    ("agent", "output"): 5,
    ("agent", "price"): 5,
    ("agent", "program"): 5,
    ("agent", "model"): 5,
    ("agent", "args"): 5,
    ("agent", "gateway"): 5,
    ("agent", "extends"): 5,
    ("agent", "env"): 5,
    ("agent", "files"): 5,
    ("agents",): 5,
    ("default_agent",): 5,
    ("checks", "protected_files"): 5,
    ("benchmarking",): 5,
    ("sandbox",): 5,
}
TASK_KEYS: _Since = {
    ("depends_on",): 3,
    ("parallel_safe",): 3,
    ("retry",): 3,
    ("verify",): 3,
    ("workspace_mode",): 4,
    ("retry", "feedback"): 5,
    ("agent",): 5,
    ("timeout_ms",): 5,
    ("benchmark",): 5,
    ("base",): 5,
    ("hidden_files",): 5,
    ("solution",): 5,
    ("required_tests",): 5,
    ("test_side",): 5,
}


def read_version(document: Document) -> SourceVersion:
    if not document.has("version"):
        return "versionless"
    version = document.get("version")
    if isinstance(version, float) and version.is_integer():
        version = int(version)
    correction = f"Write `version: {CURRENT_VERSION}`."
    if type(version) is not int:
        code, message = "VERSION_MALFORMED", "The version is not a whole number."
    elif version > CURRENT_VERSION:
        code, message = "VERSION_FUTURE", "The configuration is for a newer Ariadne."
        correction = "Upgrade Ariadne."
    elif version < 1:
        code, message = "VERSION_UNSUPPORTED", "There is no such configuration version."
    else:
        return version
    raise document.error(
        ("version",),
        message,
        code=code,
        expected=f"a whole number from 1 to {CURRENT_VERSION}",
        correction=correction,
    )


def refuse_newer_keys(document: Document, since: _Since, version: SourceVersion) -> None:
    for path, needed in since.items():
        if needed > _number(version) and document.has(*path):
            raise document.error(
                path,
                f"This key needs configuration version {needed}, and {_described(version)}.",
                correction=f"Set `version: {CURRENT_VERSION}` in the configuration, "
                "or remove the key.",
            )


def adapt_commands(document: Document, version: SourceVersion) -> None:
    """Turn the plain shell lines of a configuration older than version 2 into commands."""
    if _number(version) >= 2:
        return
    if document.has("agent", "command"):
        document.data["agent"]["command"] = _shell_spec(document, version, "agent", "command")
    commands = document.get("verification", "commands")
    if isinstance(commands, list):
        document.data["verification"]["commands"] = [
            _shell_spec(document, version, "verification", "commands", index)
            for index in range(len(commands))
        ]


def deprecations(source: str, version: SourceVersion) -> list[str]:
    if _number(version) >= 4:
        return []
    label = "versionless" if version == "versionless" else f"version {version}"
    steps = [f"set `version: {CURRENT_VERSION}`"]
    if _number(version) == 1:
        steps.append("write each command as {kind: shell, command: …}")
    if version == 3:
        steps.append("replace `parallelSafe: true` in tasks with `workspaceMode: read-only`")
    return [f"{source} is a {label} configuration, which is deprecated: {' and '.join(steps)}."]


def _shell_spec(document: Document, version: SourceVersion, *path: str | int) -> dict[str, str]:
    line = document.get(*path)
    if isinstance(line, str) and line.strip():
        return {"kind": "shell", "command": line}
    raise document.error(
        path,
        f"A command is one line of text before version 2, and {_described(version)}.",
        expected="non-empty text",
        correction=f"Set `version: {CURRENT_VERSION}` to use {{kind: …}} commands."
        if isinstance(line, dict)
        else "Write the command in quotes.",
    )


def _number(version: SourceVersion) -> int:
    return 1 if version == "versionless" else version


def _described(version: SourceVersion) -> str:
    return "this project's " + ("has no version" if version == "versionless" else f"is {version}")
