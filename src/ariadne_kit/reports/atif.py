"""An attempt in the Agent Trajectory Interchange Format, which other analysis tools read."""

from collections.abc import Iterable

from ariadne_kit import __version__
from ariadne_kit.agent import (
    AgentEvent,
    MessageCompleted,
    Observation,
    ToolCalled,
    ToolFinished,
    Usage,
    UsageReported,
)
from ariadne_kit.records.run import RunRecord
from ariadne_kit.records.transcript import step_of
from ariadne_kit.views.json_shapes import Json, present

ATIF_VERSION = "ATIF-v1.8"


def trajectory(record: RunRecord, events: list[AgentEvent], prompt: str | None) -> Json:
    """`record` is of a finished attempt whose agent ran. What is not known is left out."""
    result, link = record.result, record.workflow
    assert result and result.agent
    is_builtin = result.agent.kind == "builtin"
    steps, notes = _agent_steps(events, by_turn=is_builtin), []
    if not steps:
        steps = [{"source": "agent", "message": "" if events else result.agent.stdout_preview.text}]
        notes.append("The agent reported no steps, so its message is the output of its command.")
    if prompt is None:
        notes.append("The prompt is left out: this old record lacks it, and the task has changed.")
    else:
        steps.insert(0, {"source": "user", "message": prompt, "timestamp": result.started_at})
    named = (event.model for event in events if isinstance(event, UsageReported) and event.model)
    models = result.models or tuple(dict.fromkeys(named))
    totals = {f"total_{name}": n for name, n in _metrics(result.usage or Usage()).items()}
    return present(
        schema_version=ATIF_VERSION,
        session_id=record.run_id,
        agent=present(
            name=(link and link.agent) or result.agent.executable,
            version=record.ariadne_version if is_builtin else result.agent_version or "unknown",
            model_name=next(iter(models), None),
            extra={"command": result.agent.display_command, "models": models},
        ),
        steps=[{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        notes=" ".join(notes) or None,
        final_metrics=present(
            **totals,
            total_steps=len(steps),
            extra=result.partial_usage and {"at_least": _metrics(result.partial_usage)},
        ),
        extra=present(
            exported_by=f"ariadne {__version__}",
            task_id=record.task_id,
            batch_id=link and link.batch_id,
            trial=link and link.trial,
            outcome=result.outcome,
            failures=[failure.message for failure in result.failures],
        ),
    )


def _agent_steps(events: Iterable[AgentEvent], *, by_turn: bool) -> list[Json]:
    """A step is what the model said in one go, with its calls and their results.

    Only the built-in agent says where its turns end, and what each used. For any other, a step ends
    when the agent speaks again, or makes a call after it has had a result.
    """
    steps: list[Json] = []
    step: Json = {}
    turn = None
    makers: dict[str, tuple[Json, str]] = {}
    for event in events:
        is_thought = isinstance(event, Observation) and event.kind == "reasoning"
        is_spoken = is_thought or isinstance(event, MessageCompleted)
        is_usage = by_turn and isinstance(event, UsageReported)
        if is_spoken or is_usage or isinstance(event, ToolCalled):
            is_over = "observation" in step or (
                is_spoken and (step.get("message") or "tool_calls" in step)
            )
            if not step or (event.turn != turn if by_turn else is_over):
                step, turn = (
                    present(source="agent", message="", timestamp=event.time or None),
                    event.turn,
                )
                steps.append(step)
        match event:
            case MessageCompleted():
                step["message"] = "\n\n".join(filter(None, (step["message"], event.message)))
            case Observation() if is_thought:
                step["reasoning_content"] = step.get("reasoning_content", "") + event.text
            case ToolCalled():
                calls = step.setdefault("tool_calls", [])
                unique = (
                    event.id
                    if event.id and event.id not in makers
                    else f"{event.id}#{len(steps)}.{len(calls)}"
                )
                calls.append(
                    {"tool_call_id": unique, "function_name": event.name, "arguments": event.args}
                )
                makers[event.id] = step, unique
            case ToolFinished() if event.id in makers:
                maker, unique = makers[event.id]
                extra = present(
                    executed=event.executed,
                    failed=event.error is not None,
                    exit_code=event.exit_code,
                )
                results = maker.setdefault("observation", {"results": []})["results"]
                results.append({"source_call_id": unique, "content": event.result, "extra": extra})
            case UsageReported() if is_usage:
                earlier = [step["metrics"]] if "metrics" in step else []
                step["metrics"] = Usage.sum([*earlier, event.usage])
            case Observation() if by_turn:
                pass  # A tool's progress, of which its result tells more.
            case _ if note := step_of(event):
                steps.append(
                    present(source="system", message=note.headline, timestamp=event.time or None)
                )
    return [
        each | {"metrics": _metrics(each["metrics"])} if "metrics" in each else each
        for each in steps
    ]


def _metrics(usage: Usage) -> Json:
    return present(
        prompt_tokens=usage.input_tokens,
        completion_tokens=usage.output_tokens,
        cached_tokens=None if usage.input_tokens is None else usage.cached_tokens,
        cost_usd=usage.cost_usd,
    )
