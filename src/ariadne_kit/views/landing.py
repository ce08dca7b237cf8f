"""Which of several results to offer for `apply`, and what to do about the others."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ariadne_kit.records.promotions import Promotions, PromotionState
from ariadne_kit.repo import InheritedResult
from ariadne_kit.text import listed, short_id

_Result = TypeVar("_Result")
LOST = "it may have been squashed and rewritten, or dropped"


class NextStep(NamedTuple):
    why: str
    command: str


def beyond_doubt(
    builds_on: Mapping[_Result, Iterable[_Result]], flagged: Iterable[_Result]
) -> list[_Result]:
    """Those that need no attention, and would not take along one that does. Give oldest first."""
    doubtful = set(flagged)
    for result, earlier in builds_on.items():
        if not doubtful.isdisjoint(earlier):
            doubtful.add(result)
    return [result for result in builds_on if result not in doubtful]


def shown_state(promotions: Promotions, run_id: str, state: PromotionState) -> str:
    """A result's state for a screen, where `unapplied` would hide that it was once applied."""
    return "lost" if state == "unapplied" and promotions.is_lost(run_id) else state


def hindrances(
    chains: Sequence[Sequence[InheritedResult]], promotions: Promotions
) -> dict[str, NextStep]:
    """What to do about each result that an `apply` of these, in this order, could not land.

    A chain ends with its result, and the cause may lie before that. This asks Git, and blocks.
    """
    members = {each.run_id for chain in chains for each in chain}
    states = {run_id: promotions.state(run_id, applicable=True) for run_id in members}
    # What builds on a revised result lands on the revision, which only `apply` looks up.
    known = (c for c in chains if all(states[each.run_id] == "unapplied" for each in c))
    conflicts = promotions.branches.conflicts([*dict.fromkeys(e for c in known for e in c)])

    def hindrance(result: InheritedResult) -> NextStep | None:
        task, revise = result.task_id, f"ariadne revise {short_id(result.run_id)}"
        if states[result.run_id] == "reverted":
            return NextStep(f"Send {task} back: it was reverted", f'{revise} "COMMENT"')
        if promotions.is_lost(result.run_id):
            why = f"Check {task}, which was applied and is no longer found: {LOST}"
            return NextStep(why, f"ariadne status {short_id(result.run_id)}")
        if paths := conflicts.get(result.run_id):
            return NextStep(f"Have the agent resolve {task}'s conflict in {listed(paths)}", revise)
        if promotions.is_blamed(result.run_id):
            return NextStep(f"Have the agent mend {task}, which failed `apply --verify`", revise)
        return None

    firsts = {c[-1].run_id: next(filter(None, map(hindrance, c)), None) for c in chains}
    return {run_id: step for run_id, step in firsts.items() if step}
