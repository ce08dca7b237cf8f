"""The stream of `codex exec --json`."""

import re
import shlex
from contextlib import suppress
from typing import final

from .._events import AgentFailed, AgentWarning, Observation, ToolCalled, Usage
from ._fields import Fields
from ._notices import failure_of
from ._reader import Reader

_WRAPPED = re.compile(r"(?:\S*/)?(?:ba|z|da)?sh -l?c ")
_RECONNECTING = re.compile(r"Reconnecting\.\.\. \d+/\d+ \((.*)\)", re.S)
# shlex takes a step for each character.
_LONGEST_UNWRAPPED = 32 * 1024


@final
class CodexReader(Reader):
    """Codex reports tokens only when its turn completes, and never a cost."""

    def _read(self, line: Fields) -> bool:
        match line.text("type"):
            case "thread.started":
                self._session_id = line.text("thread_id")
            case "turn.started":
                self._turn += 1
                self.ended = False
            case "item.started" | "item.updated":
                self._item(line.part("item"), completed=False)
            case "item.completed":
                self._item(line.part("item"), completed=True)
            case "error":
                self._error(line.text("message"))
            case "turn.completed":
                self._report_usage(_usage(line.part("usage")))
                self._complete_turn(final=True)
                self.ended, self.failure = True, None
            case "turn.failed":
                self._fail(_failure(line.part("error").text("message")))
                self.ended, self._is_counted = True, False
            case _:
                return False
        return True

    def _error(self, message: str) -> None:
        if not (notice := _RECONNECTING.fullmatch(message)):
            self._emit(AgentWarning(message=message))
            failure = _failure(message)
            self._trouble = None if failure.kind == "other" else failure
        elif "status 403" in notice[1]:  # A proxy may refuse WebSockets, and Codex then falls back.
            self._retry(AgentFailed(message=notice[1]))
        else:
            self._retry(_failure(notice[1]))

    def _item(self, item: Fields, *, completed: bool) -> None:
        kind = item.text("type")
        if kind == "error":
            self._emit(AgentWarning(message=item.text("message")))
            return
        self._note_progress()
        if kind == "collab_tool_call":
            self.leaves_out_usage = "Codex does not report what its sub-agents use."
            self._warn(
                "Codex started a sub-agent, whose commands it does not report, so they were not "
                "checked. Its options `-c agents.enabled=false` turn sub-agents off."
            )
        if call := _call_of(item):
            self._call(call)
            if completed:
                self._finish(call.id, item)
        elif kind == "agent_message" and completed:
            self._say(item.text("text"))
        elif kind == "reasoning" and completed:
            self._think(item.text("text"))
        elif kind == "todo_list" and not completed:
            steps = item.parts("items")
            plan = (f"[{'x' if s.flag('completed') else ' '}] {s.text('text')}" for s in steps)
            self._emit(Observation(kind="plan", text="\n".join(plan)))

    def _finish(self, call_id: str, item: Fields) -> None:
        status, exit_code = item.text("status"), item.integer("exit_code")
        changes = (f"{c.text('kind')} {c.text('path')}" for c in item.parts("changes"))
        result = (
            item.text("aggregated_output")
            or item.part("error").text("message")
            or item.part("result").content("content")
            or "\n".join(changes)
        )
        if status == "declined":
            self._warn("Codex was denied permission for a command or an edit.")
        self._finish_call(
            call_id,
            result,
            failed=status in ("failed", "declined") or bool(exit_code),
            executed=status != "declined",
            exit_code=exit_code,
        )


def _call_of(item: Fields) -> ToolCalled | None:
    call_id, name = item.text("id"), item.text("type")
    match name:
        case "command_execution":
            line = item.text("command") or shlex.join(item.texts("command"))
            return ToolCalled(id=call_id, name=name, args={"command": line}, command=_bare(line))
        case "file_change":
            paths = [change.text("path") for change in item.parts("changes")]
            return ToolCalled(id=call_id, name=name, args={"paths": paths})
        case "mcp_tool_call":
            name = f"{item.text('server')}.{item.text('tool')}"
            return ToolCalled(id=call_id, name=name, args=item.part("arguments").raw)
        case "collab_tool_call":
            task = {"description": item.text("prompt") or "(a sub-agent)"}
            return ToolCalled(id=call_id, name=item.text("tool") or name, args=task)
        case "web_search":
            return ToolCalled(id=call_id, name=name, args={"query": item.text("query")})
    return None


def _bare(line: str) -> str:
    """What the model asked for, without the shell that Codex wraps around it."""
    if len(line) <= _LONGEST_UNWRAPPED and _WRAPPED.match(line):
        with suppress(ValueError):
            _, _, script = shlex.split(line)
            return script
    return line


def _failure(message: str) -> AgentFailed:
    return failure_of(message or "Codex failed, and did not say why.")


def _usage(usage: Fields) -> Usage:
    return usage.usage(
        ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens"),
        reasoning=usage.count("reasoning_output_tokens"),
        cache_is_apart=False,
    )
