"""What a batch's state adds up to: its outcome, its status and its exit code."""

from ariadne_kit.errors import ExitCode

from .outcomes import EXIT_CODES, BatchStatus, Outcome, worst
from .state import BatchState


def batch_outcome(state: BatchState) -> Outcome:
    if state.stopping and state.stopping.reason in ("signal", "user", "abandoned"):
        return "interrupted"
    if state.stopping and state.stopping.reason == "error":
        return "internal_failed"
    outcome = worst(unit.outcome for unit in state.units if unit.outcome)
    return "interrupted" if outcome == "passed" and state.counts["skipped"] else outcome


def batch_status(state: BatchState) -> BatchStatus:
    """The status that the batch has, or would have if it finished now with nothing unfinished."""
    reason = state.stopping.reason if state.stopping else None
    if reason == "abandoned":
        return "abandoned"
    if state.unfinished:
        return "running"
    if reason in ("signal", "user"):
        return "interrupted"
    if reason == "error" or _was_cut_short(state):
        return "incomplete"
    if state.counts["succeeded"] < len(state.units):
        return "partially_failed" if state.counts["succeeded"] else "failed"
    uneventful = all(len(u.attempts) == 1 and not u.attempts[0].warnings for u in state.units)
    return "succeeded" if uneventful and not state.warnings else "succeeded_with_warnings"


def exit_code(state: BatchState) -> ExitCode:
    reason = state.stopping.reason if state.stopping else None
    if reason not in ("signal", "user", "error") and _was_cut_short(state):
        return ExitCode.UNFINISHED
    return EXIT_CODES[batch_outcome(state)]


def _was_cut_short(state: BatchState) -> bool:
    stopped = state.stopping is not None and state.stopping.reason in ("budget", "cluster")
    return stopped or any(agent.stopped for agent in state.agents.values())
