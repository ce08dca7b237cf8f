"""The stream of `claude -p --output-format stream-json --verbose`."""

import re
from typing import final

from msgspec.structs import asdict, replace

from ariadne_kit.text import listed

from .._events import (
    AgentFailed,
    AgentWarning,
    FailureKind,
    MessageDelta,
    StatusChanged,
    ToolCalled,
    Usage,
    kind_of_status,
)
from .._resets import moment_of
from ._fields import Fields
from ._notices import failure_of
from ._reader import Reader

_SHELLS = ("Bash", "PowerShell", "Monitor")
_EXIT_CODE = re.compile(r"Exit code (\d{1,3})\b")
_KIND_OF_ERROR: dict[str, FailureKind] = {
    "authentication_failed": "bad_key",
    "billing_error": "usage_limit",
    "rate_limit": "rate_limit",
    "overloaded": "outage",
    "server_error": "outage",
    "unknown": "outage",
}
_RECENT_MESSAGES = 256


@final
class ClaudeReader(Reader):
    """Only the `result` line has the totals. The usage on a message is unfinished, and repeated."""

    def __init__(self) -> None:
        super().__init__()
        self._model: str | None = None
        self._message_ids: dict[str, None] = {}
        self._unreported: Usage | None = None
        self._totals: Usage | None = None
        self._api_error = ""
        self._limit: AgentFailed | None = None

    @property
    def usage_so_far(self) -> Usage | None:
        if not (self._reported and self._unreported):
            return self._reported or self._unreported
        both = Usage.sum([self._reported, self._unreported])
        return replace(both, cost_usd=self._reported.cost_usd)

    def _read(self, line: Fields) -> bool:
        self._session_id = line.text("session_id") or self._session_id
        match line.text("type"):
            case "system":
                self._system(line)
            case "assistant":
                self._assistant(line)
            case "user":
                self._tool_results(line)
            case "stream_event":
                if text := line.part("event").part("delta").text("text"):
                    self._streams_text = True
                    self._emit(MessageDelta(delta=text))
            case "rate_limit_event":
                self._rate_limit(line.part("rate_limit_info") or line)
            case "result":
                self._result(line)
            case _:
                return False
        return True

    def _system(self, line: Fields) -> None:
        match line.text("subtype"):
            case "init":
                self._model, self.ended = line.text("model") or None, False
                self.version = line.text("claude_code_version") or None
            case "model_fallback" | "model_refusal_fallback":
                first, self._model = line.text("original_model"), line.text("fallback_model")
                self._warn(
                    f"Claude Code went on with {self._model} in place of {first} "
                    f"({line.text('trigger').replace('_', ' ') or 'no reason given'})."
                )
            case "api_retry":
                status, error = line.count("error_status"), line.text("error")
                answer = f"answered {status}" if status else "did not answer"
                message = f"Claude Code's provider {answer} ({error or 'no reason given'})."
                self._retry(self._failure(message, status, error or "unknown"))
            case "permission_denied":
                self._deny(line.text("tool_use_id"), line.text("tool_name"), line.text("message"))
            case "compact_boundary":
                self._emit(StatusChanged(status="compacting"))

    def _assistant(self, line: Fields) -> None:
        if error := line.text("error"):  # Not the model's words: the `result` line repeats them.
            self._api_error = error
            return
        message = line.part("message")
        self._note_progress()
        self._api_error, self._limit = "", None
        self._begin_turn(message)
        if not message.text("model").startswith("<"):  # Its own notices are by `<synthetic>`.
            self._note_model(message.text("model"))
        for block in message.parts("content"):
            match block.text("type"):
                case "text":
                    self._say(block.text("text"))
                case "thinking":
                    self._think(block.text("thinking"))
                case "tool_use":
                    name, args = block.text("name"), block.part("input")
                    command = args.text("command") if name in _SHELLS else ""
                    call_id = block.text("id")
                    self._call(
                        ToolCalled(id=call_id, name=name, args=args.raw, command=command or None)
                    )

    def _begin_turn(self, message: Fields) -> None:
        if (message_id := message.text("id")) in self._message_ids:
            return
        if self._message_ids:
            self._complete_turn(final=False)
        if len(self._message_ids) >= _RECENT_MESSAGES:
            del self._message_ids[next(iter(self._message_ids))]
        self._message_ids[message_id] = None
        self._turn += 1
        if (usage := _usage(message.part("usage"))).total_tokens is not None:
            self._unreported = Usage.sum([self._unreported, usage]) if self._unreported else usage

    def _tool_results(self, line: Fields) -> None:
        metadata = {meta.text("id"): meta for meta in line.parts("tool_result_meta")}
        for block in line.part("message").parts("content"):
            if block.text("type") != "tool_result":
                continue
            call_id, text = block.text("tool_use_id"), block.content("content")
            meta, failed = metadata.get(call_id, Fields(None)), block.flag("is_error")
            name = self._open_calls.get(call_id, "")
            if meta.part("permission_decision").text("decision") == "reject":
                self._deny(call_id, name, text)
                continue
            code = _EXIT_CODE.match(text) if failed and name in _SHELLS else None
            self._finish_call(
                call_id,
                text,
                failed=failed,
                executed=not meta.text("non_execution_kind"),
                exit_code=int(code[1]) if code else None,
            )

    def _deny(self, call_id: str, tool: str, reason: str) -> None:
        self._finish_call(call_id, reason or "Permission denied.", failed=True, executed=False)
        if tool:
            self._warn(
                f"Claude Code was denied permission to use {tool}, so its work may be missing. "
                "Check --permission-mode and --allowedTools."
            )

    def _rate_limit(self, info: Fields) -> None:
        """Most of these say that all is well, and give the time of the next reset all the same."""
        if info.text("status") != "rejected" or info.flag("isUsingOverage"):
            return
        window = info.text("rateLimitType").replace("_", "-") or "usage"
        self._trouble = self._limit = AgentFailed(
            message=f"Claude Code reached its {window} limit.",
            kind="usage_limit",
            reset_at=moment_of(info.amount("resetsAt")),
        )

    def _result(self, line: Fields) -> None:
        # Older releases tell of a denial only here, after a result that looked like a failure.
        denials = {d.text("tool_use_id"): d for d in line.parts("permission_denials")}
        for call_id, denial in denials.items():
            self._deny(call_id, denial.text("tool_name"), "")
        self.denied_calls = set(denials)
        self._count(line)
        if line.flag("is_error") or line.text("subtype").startswith("error"):
            self._fail(self._final_failure(line))
        else:
            if self._message is None:
                self._say(line.text("result"))
            self._complete_turn(final=True)
            self.failure = None
        self._message_ids.clear()
        self.ended = True

    def _final_failure(self, line: Fields) -> AgentFailed:
        subtype, status = line.text("subtype"), line.count("api_error_status")
        message = line.text("result") or " ".join(line.texts("errors")) or subtype or "It failed."
        if subtype == "error_max_turns":
            return AgentFailed(message=message, kind="turn_limit")
        if subtype == "error_max_budget_usd":
            return AgentFailed(message=message, kind="token_limit")
        by_api = line.text("terminal_reason") == "api_error"
        return self._failure(message, status, self._api_error or ("unknown" if by_api else ""))

    def _failure(self, message: str, status: int | None, error: str) -> AgentFailed:
        failure = failure_of(message)
        if self._limit:
            reset_at = self._limit.reset_at or failure.reset_at
            return replace(failure, kind="usage_limit", reset_at=reset_at)
        if failure.kind == "usage_limit":
            return failure
        kind = _KIND_OF_ERROR.get(error, failure.kind)
        return replace(failure, kind=kind_of_status(status) if status and status >= 400 else kind)

    def _count(self, line: Fields) -> None:
        models = {name: Fields(usage) for name, usage in line.part("modelUsage").raw.items()}
        for name in models:
            self._note_model(name.partition("[")[0])  # `[1m]` names a context window.
        # `usage` leaves out sub-agents and is for this result alone; the rest is for the process.
        earlier = self._totals if line.count("result_index") else None
        by_models = _since(earlier, Usage.sum(map(_model_usage, models.values())))
        usage = max(_usage(line.part("usage")), by_models, key=lambda u: u.total_tokens or -1)
        cost = line.amount("total_cost_usd")
        if guessed := [name for name, m in models.items() if m.text("costBasis") == "unknown"]:
            notice = f"Claude Code has no price for {listed(guessed)}, so its guess is left out."
            self._emit(AgentWarning(message=notice))
        if guessed or (cost == 0 and usage.total_tokens):
            cost = None
        cost = _since(earlier, Usage(cost_usd=cost)).cost_usd
        usage = replace(usage, cost_usd=cost)
        self._totals = Usage.sum([earlier, usage]) if earlier else usage
        if usage.total_tokens is not None:
            self._unreported = None
        self._report_usage(usage, self._model)


def _usage(usage: Fields) -> Usage:
    return usage.usage(
        ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
        reasoning=usage.part("output_tokens_details").count("thinking_tokens"),
        cache_is_apart=True,
    )


def _model_usage(usage: Fields) -> Usage:
    return usage.usage(
        ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"),
        reasoning=usage.count("thinkingTokens"),
        cache_is_apart=True,
    )


def _since(earlier: Usage | None, total: Usage) -> Usage:
    if earlier is None:
        return total
    known = {name: value for name, value in asdict(total).items() if value is not None}
    added = {name: max(n - (getattr(earlier, name) or 0), 0) for name, n in known.items()}
    return replace(total, **added)
