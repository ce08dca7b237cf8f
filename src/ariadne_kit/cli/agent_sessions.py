"""The sessions of `ariadne agent`: listing them, finding the one to resume, and starting one."""

import re
import sys
from typing import Any

from ariadne_kit import agent as sdk
from ariadne_kit.app.agent import Choices, prepare_session
from ariadne_kit.documents import decode_text
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import run_in_background
from ariadne_kit.text import counted, listed

from .chat import Chat
from .terminal import terminal

# Without a digit, hexadecimal is more likely a word, such as "add".
_ID = re.compile(r"latest$|[\da-f-]*\d[\da-f-]*$")


def list_sessions() -> None:
    files = sdk.WorkspaceSessionStore()
    rows: list[dict[str, Any]] = []
    for name in run_in_background(files.list_sessions):
        try:
            if state := run_in_background(files.load, name):
                shown = {key: state.get(key) for key in ("title", "updatedAt", "turn")}
                rows.append({"id": name, **shown})
        except AriadneError as error:
            terminal.warn(f"{error.source}: {error.message}")
    if terminal.json:
        terminal.print_json({"sessions": rows})
    elif not rows:
        terminal.note("There are no sessions in this folder.")
    else:
        for row in rows:
            terminal.print(f"{row['id']}  {counted(row['turn'], 'turn'):>9}  {row['title']}")


def session_to_resume(
    files: sdk.WorkspaceSessionStore, words: list[str] | None, prompt: str | None
) -> tuple[str | None, str | None]:
    """`--resume` may be followed by an id, a prompt, or both."""
    if words is None:
        return None, prompt
    known = run_in_background(files.list_sessions)
    is_named = len(words) > 1 or (words and (prompt or words[0] in known or _ID.match(words[0])))
    name, *prompts = words if is_named else ["latest", *words]
    if prompts and prompt is not None:
        raise AriadneError(
            "USAGE", "There is more than one prompt.", correction="Put it in quotes."
        )
    matches = known[:1] if name == "latest" else _matching(name, known)
    if len(matches) == 1:
        return matches[0], prompts[0] if prompts else prompt
    if matches:
        message = f"{name!r} fits {len(matches)} sessions: {listed(matches)}."
        raise AriadneError("SESSION_AMBIGUOUS", message, correction="Give more of the id.")
    raise AriadneError(
        "SESSION_NOT_FOUND",
        f"There is no session {name!r} here." if known else "There is no session to resume here.",
        correction="See `ariadne agent --list`." if known else "Start one without --resume.",
        exit_code=ExitCode.NOT_FOUND,
    )


def _matching(name: str, known: list[str]) -> list[str]:
    if name in known:
        return [name]
    return [other for other in known if other.startswith(name) or other.endswith(name)]


def start(
    prompt: str | None, resume: list[str] | None, choices: Choices, *, approve_all: bool
) -> int:
    """Answer one prompt, or with none, chat."""
    files, chat = sdk.WorkspaceSessionStore(), Chat(approve_all=approve_all)
    session_id, prompt = session_to_resume(files, resume, prompt)
    opening, model = prepare_session(choices, files, session_id, chat.approve)
    prompt = _read_prompt(prompt)
    with opening as session:
        return (
            chat.converse(session, model) if prompt is None else chat.answer_once(session, prompt)
        )


def _read_prompt(prompt: str | None) -> str | None:
    """The prompt, from stdin if need be. None stands for a chat."""
    if prompt == "-" or (prompt is None and not sys.stdin.isatty()):
        prompt = decode_text(sys.stdin.buffer.read())
    if (prompt is None and terminal.json) or (prompt is not None and not prompt.strip()):
        raise AriadneError(
            "AGENT_PROMPT_EMPTY",
            "There is no prompt.",
            correction='Run `ariadne agent "PROMPT"`, or `ariadne agent` in a terminal to chat.',
        )
    return prompt
