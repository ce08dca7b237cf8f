"""The terminal side of `ariadne agent`: prompts, approvals and Ctrl-C.

The answer goes to stdout, and the work to stderr.
"""

import queue
import signal
import sys
import termios
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

import msgspec
from rich.text import Text

from ariadne_kit import agent as sdk
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.text import counted, plain, shortened, visible
from ariadne_kit.views.progress import call_line, sourced_cost

from .terminal import terminal

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

_PASSING_FAILURES = ("rate_limit", "usage_limit", "outage")
_ANSWERS: dict[str, sdk.Decision] = {
    **dict.fromkeys(("y", "yes", "allow"), "allow"),
    **dict.fromkeys(("a", "always"), "always"),
    **dict.fromkeys(("", "n", "no", "deny"), "deny"),
}
_HELP = """\
Enter sends, and Alt-Enter starts a new line. Ctrl-C stops the agent, and keeps the conversation.
/usage  the tokens used so far
/exit   leave, as does Ctrl-D"""
_LINE_CHARACTERS = 160
_RESULT_LINES = 4
_DIFF_LINES = 8


class Chat:
    def __init__(self, *, approve_all: bool) -> None:
        self._approve_all = approve_all
        self._can_ask = not approve_all and sys.stdin.isatty() and sys.stderr.isatty()
        self._answers: queue.SimpleQueue[sdk.Decision] = queue.SimpleQueue()
        self._is_asking = self._is_stopping = self._is_leaving = False

    def approve(self, request: sdk.ApprovalRequired) -> sdk.Decision:
        """Runs in a thread. The main one asks, once it has shown everything that came before."""
        if self._can_ask:
            return self._answers.get()
        return "allow" if self._approve_all else "deny"

    def answer_once(self, session: sdk.Session, prompt: str) -> int:
        result = self._run(session, prompt)
        terminal.note(f"{_describe_usage(result.usage)}. {_how_to_resume(session)}")
        if terminal.json:
            fields = msgspec.to_builtins(result)
            del fields["failure"]
            terminal.print_json(fields | _error_fields(result))
        if result.failure:
            passes = result.failure.kind in _PASSING_FAILURES
            return ExitCode.INFRASTRUCTURE if passes else ExitCode.AGENT
        return ExitCode.OK if result.status == "completed" else ExitCode.INTERRUPTED

    def converse(self, session: sdk.Session, model: str) -> int:
        terminal.note(f"Chatting with {model}. /help lists the keys; Ctrl-D leaves.")
        if title := session.snapshot()["title"]:
            terminal.note(f"Resumed {session.id}: {title}")
        editor = _line_editor()
        while not self._is_leaving:
            try:
                line = editor.prompt("\n> ").strip()
            except KeyboardInterrupt:
                terminal.note("Ctrl-D leaves.")
                continue
            except EOFError:
                break
            if line in ("/exit", "/quit"):
                break
            if line == "/usage":
                terminal.print(f"{_describe_usage(session.usage)}.")
            elif line.startswith("/") and line[1:].isalpha():
                terminal.print(
                    _HELP if line == "/help" else f"There is no command {line}.\n{_HELP}"
                )
            elif line:
                self._run(session, line)
        if session.snapshot()["messages"]:
            terminal.note(_how_to_resume(session))
        return ExitCode.INTERRUPTED if self._is_leaving else ExitCode.OK

    def _run(self, session: sdk.Session, prompt: str) -> sdk.RunResult:
        view = RunView()
        self._answers = queue.SimpleQueue()
        with self._signals_cancel(session), closing(session.run_sync(prompt)) as events:
            for event in events:
                view.show(event)
                if not isinstance(event, sdk.ApprovalRequired):
                    continue
                if self._can_ask:
                    self._answers.put(self._ask(event))
                elif not self._approve_all:
                    terminal.note("  There is no terminal to ask in. --yes approves such calls.")
        self._answers.put("deny")  # For a handler that a cancelled run left waiting.
        assert session.last_result
        view.finish(session.last_result)
        return session.last_result

    def _ask(self, request: sdk.ApprovalRequired) -> sdk.Decision:
        print(f"  Needs approval: {visible(request.denial or '')}.", file=sys.stderr)
        print("    " + visible(request.command).replace("\n", "\n    "), file=sys.stderr)
        try:
            self._is_asking = True
            # What was typed while the agent worked is not an answer to this.
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
            while not self._is_stopping:
                print("  Allow? [y]es, [a]lways, [N]o: ", end="", file=sys.stderr, flush=True)
                if decision := _ANSWERS.get(input().strip().lower()):
                    return decision
        except (KeyboardInterrupt, EOFError, termios.error):
            print(file=sys.stderr)
        finally:
            self._is_asking = False
        return "deny"

    @contextmanager
    def _signals_cancel(self, session: sdk.Session) -> Iterator[None]:
        def stop(number: int, frame: object) -> None:
            self._is_stopping = True
            self._is_leaving |= number != signal.SIGINT
            session.cancel()
            if self._is_asking:
                raise KeyboardInterrupt

        self._is_stopping = False
        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        # One that is ignored, as under nohup, stays so.
        heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
        before = {number: signal.signal(number, stop) for number in heeded}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


def _line_editor() -> "PromptSession[str]":
    from prompt_toolkit import PromptSession
    from prompt_toolkit.key_binding import KeyBindings

    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    return PromptSession(key_bindings=keys)


def _how_to_resume(session: sdk.Session) -> str:
    return f"Continue with: ariadne agent --resume {session.id}"


def _error_fields(result: sdk.RunResult) -> dict[str, object]:
    if not (failure := result.failure):
        return {}
    error = AriadneError(f"AGENT_{failure.kind.upper()}", failure.message).to_json()
    return {"error": {**error, "kind": failure.kind, "resetAt": failure.reset_at}}


class RunView:
    def __init__(self) -> None:
        # In a pipe only the final answer is wanted, and a retried turn must not appear twice.
        self._streams = sys.stdout.isatty() and not (terminal.json or terminal.quiet)
        self._mid_line = False
        self._calls: dict[str, sdk.ToolCalled] = {}

    def show(self, event: sdk.AgentEvent) -> None:
        with suppress(OSError):  # A terminal that has hung up must not stop the session's saving.
            self._show(event)

    def finish(self, result: sdk.RunResult) -> None:
        if result.text and not (self._streams or terminal.json):
            terminal.print(result.text)

    def _show(self, event: sdk.AgentEvent) -> None:
        if isinstance(event, sdk.MessageDelta):
            if self._streams:
                print(plain(event.delta), end="", flush=True)
                self._mid_line = not event.delta.endswith("\n")
            return
        if self._mid_line:
            print(flush=True)
            self._mid_line = False
        match event:
            case sdk.MessageCompleted(final=False) if not self._streams:
                terminal.note(event.message)
            case sdk.ToolCalled():
                self._calls[event.id] = event
                _say(visible(shortened(call_line(event), _LINE_CHARACTERS)), "cyan")
            case sdk.ToolFinished():
                _show_result(self._calls.pop(event.id), event)
            case sdk.Observation() if terminal.verbose:
                _say(f"  {event.kind}: {event.text}", "dim")
            case sdk.StatusChanged(status="retrying"):
                _say(event.detail or "Retrying.", "yellow")
            case sdk.StatusChanged(status="compacting"):
                _say("Summarizing the older part of the conversation, to make room.", "dim")
            case sdk.StatusChanged(status="cancelled"):
                _say("Cancelled.", "yellow")
            case sdk.AgentWarning():
                terminal.warn(event.message)
            case sdk.AgentFailed():
                reset = f" The limit lifts at {event.reset_at}." if event.reset_at else ""
                _say(f"Error: {event.message}{reset}", "red", always=True)


def _describe_usage(usage: sdk.Usage) -> str:
    if usage.total_tokens is None:
        return "Tokens: unknown"
    cached = f" ({usage.cached_tokens:,} cached)" if usage.cached_tokens else ""
    counts = f"Tokens: {usage.input_tokens:,} in{cached}, {usage.output_tokens:,} out"
    return counts if usage.cost_usd is None else f"{counts}. Cost: {sourced_cost(usage)}"


def _show_result(call: sdk.ToolCalled, result: sdk.ToolFinished) -> None:
    if call.name == "edit_file" and not result.error:
        for key, sign, style in (("old_string", "-", "red"), ("new_string", "+", "green")):
            lines = str(call.args.get(key, "")).splitlines()
            for line in lines[:_DIFF_LINES]:
                _say(f"  {sign} {line[:_LINE_CHARACTERS]}", style)
            if len(lines) > _DIFF_LINES:
                _say(f"  {sign} … {counted(len(lines) - _DIFF_LINES, 'more line')}", style)
    elif result.error or call.command or terminal.verbose:
        lines = result.result.splitlines()
        hidden = 0 if terminal.verbose else max(len(lines) - _RESULT_LINES, 0)
        if hidden:
            _say(f"  … {counted(hidden, 'line')} (--verbose shows them)", "dim")
        for line in lines[hidden:]:
            _say(f"  {line[: 4 * _LINE_CHARACTERS]}", "red" if result.error else "dim")


def _say(text: str, style: str, *, always: bool = False) -> None:
    if always or not terminal.quiet:
        terminal.err.print(Text(plain(text), style), soft_wrap=True)
