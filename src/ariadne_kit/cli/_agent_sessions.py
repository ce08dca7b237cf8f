"""The saved sessions of `ariadne agent`: `--list`, and which one `--resume` means."""

import re

from ariadne_kit import agent as sdk
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import run_in_background
from ariadne_kit.text import counted

from ._terminal import terminal


def list_sessions() -> None:
    files = sdk.WorkspaceSessionStore()
    states = []
    for session_id in run_in_background(files.list_sessions):
        try:
            if state := run_in_background(files.load, session_id):
                states.append((session_id, state))
        except AriadneError as error:
            terminal.warn(f"{error.source}: {error.message}")
    rows = [
        {
            "id": name,
            "title": state["title"],
            "updatedAt": state["updatedAt"],
            "turn": state["turn"],
        }
        for name, state in states
    ]
    if terminal.json:
        terminal.print_json({"sessions": rows})
    elif not states:
        terminal.note("There are no sessions in this folder.")
    else:
        for name, state in states:
            terminal.print(f"{name}  {counted(state['turn'], 'turn'):>9}  {state['title']}")


def session_to_resume(
    files: sdk.WorkspaceSessionStore, words: list[str] | None, prompt: str | None
) -> tuple[str | None, str | None]:
    """`--resume` may be followed by an id, a prompt, or both."""
    if words is None:
        return None, prompt
    names_one = len(words) > 1 or (
        words and (prompt or re.fullmatch(r"latest|[\da-f-]+", words[0]))
    )
    known = run_in_background(files.list_sessions)
    name, *rest = words if names_one or (words and words[0] in known) else ["latest", *words]
    if len(rest) + (prompt is not None) > 1:
        raise AriadneError(
            "USAGE", "There is more than one prompt.", correction="Put it in quotes."
        )
    matches = [
        known_id for known_id in known if name in (known_id[: len(name)], known_id[-len(name) :])
    ]
    matches = known[:1] if name == "latest" else [name] if name in known else matches
    if len(matches) == 1:
        return matches[0], rest[0] if rest else prompt
    if matches:
        message = f"{name!r} fits {len(matches)} sessions: {', '.join(matches[:5])}."
        raise AriadneError("SESSION_AMBIGUOUS", message, correction="Give more of the id.")
    raise AriadneError(
        "SESSION_NOT_FOUND",
        f"There is no session {name!r} here." if known else "There is no session to resume here.",
        correction="See `ariadne agent --list`." if known else "Start one without --resume.",
        exit_code=ExitCode.NOT_FOUND,
    )
