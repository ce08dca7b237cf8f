"""What has become of a result, what can be done with it, and which of several to offer."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ariadne_kit.documents import printable
from ariadne_kit.records.promotions import Promotion, Promotions, PromotionState
from ariadne_kit.repo import InheritedResult
from ariadne_kit.text import listed, short_id

_Result = TypeVar("_Result")
_LOST = "it may have been squashed and rewritten, or dropped"


class NextStep(NamedTuple):
    why: str
    command: str


def shown_state(promotions: Promotions, run_id: str, *, applicable: bool = True) -> str:
    """A result's state, with what plain `applied` or `unapplied` would hide. This blocks."""
    state = promotions.state(run_id, applicable=applicable)
    if state == "applied" and promotions.undone_parts(run_id):
        return "partly-undone"
    return "no-longer-found" if state == "unapplied" and promotions.is_lost(run_id) else state


class ResultView:
    """One attempt's result. Once that has been applied, whatever is asked here reads Git."""

    def __init__(
        self,
        promotions: Promotions,
        result: InheritedResult,
        ancestors: Sequence[InheritedResult],
        *,
        applicable: bool,
        revisable: bool,
        is_flagged: bool,
    ) -> None:
        """The keywords are what the attempt's record says, whatever has been decided since."""
        self._promotions, self._result, self._ancestors = promotions, result, ancestors
        self._applicable, self._revisable, self._is_flagged = applicable, revisable, is_flagged
        self.run_id = result.run_id

    @property
    def state(self) -> PromotionState:
        """What commands and filters go by. To tell the user, take `shown`."""
        return self._promotions.state(self.run_id, applicable=self._applicable)

    @property
    def shown(self) -> str:
        return shown_state(self._promotions, self.run_id, applicable=self._applicable)

    @property
    def can_be_applied(self) -> bool:
        return self._applicable and self.state not in ("applied", "discarded")

    @property
    def can_be_revised(self) -> bool:
        return self._revisable and self.state != "discarded"

    @property
    def can_be_discarded(self) -> bool:
        return bool(self._result.result_revision) and self.state not in ("applied", "discarded")

    @property
    def is_blamed(self) -> bool:
        return self._promotions.is_blamed(self.run_id)

    @property
    def is_lost(self) -> bool:
        return self._promotions.is_lost(self.run_id)

    @property
    def undone_parts(self) -> dict[str, str | None]:
        """Each file in which part of an applied result was undone, and the commit if known."""
        return self._promotions.undone_parts(self.run_id)

    @property
    def since_applied(self) -> str | None:
        """What has become of its last apply, if the branch no longer has all of it. This blocks."""
        if not (applied := self._promotions.last_application(self.run_id)):
            return None
        commit = (applied.commit_of(self.run_id) or "")[:12]
        words = f"It was applied to {applied.target_branch} as {commit}"
        if undoing := self._promotions.undoing(self.run_id):
            if undoing.revert:
                return f"{words}, and reverted by {undoing.revert[:12]}."
            return f"{words}, but is no longer found there: {_LOST}."
        if not (parts := self.undone_parts):
            return None
        culprits = (by[:12] if by else "a rewrite of history" for by in parts.values())
        return (
            f"{words}, but only part of it is left: {listed([*dict.fromkeys(culprits)])} "
            f"undid work in {listed([*map(printable, parts)])}."
        )

    @property
    def decisions(self) -> list[tuple[str | None, str]]:
        """The time of each `apply`, `discard` and `revise` of it, and what happened, in words."""
        records = self._promotions.of(self.run_id)
        return [(p.updated_at or p.created_at, self._describe(p)) for p in records]

    def _describe(self, promotion: Promotion) -> str:
        words = f"apply {promotion.status}" if promotion.kind == "apply" else "discarded"
        if promotion.revised_as:
            return f"revised as {short_id(promotion.revised_as)}"
        if promotion.status == "succeeded":
            commit = promotion.commit_of(self.run_id) or promotion.post_apply_revision or ""
            words = f"applied to {promotion.target_branch} as {commit[:12]}"
        holders = (c.run_id for c in promotion.commits if self.run_id in c.included_run_ids)
        if (named := next(holders, promotion.run_id)) != self.run_id:
            is_ancestor = promotion.status == "succeeded"
            words += f", {'as an ancestor of' if is_ancestor else 'with'} {short_id(named)}"
        if promotion.status == "succeeded" and (other := self._moved_to(promotion)):
            words += f", which is now on {other} and not on {promotion.target_branch}"
        return f"{words}: {promotion.error}" if promotion.error else words

    def _moved_to(self, applied: Promotion) -> str | None:
        commit, branch = applied.commit_of(self.run_id), applied.target_branch
        return self._promotions.branches.moved_to(commit, branch) if commit and branch else None

    @property
    def chain(self) -> list[InheritedResult]:
        """Its ancestors that are not applied, and then its own result."""
        waiting = (a for a in self._ancestors if not self._promotions.application(a.run_id))
        return [*waiting, self._result]

    def hindrance(self, conflicts: Mapping[str, list[str]] | None = None) -> NextStep | None:
        """What to do first, if it is only to be applied by name. The cause may be an ancestor.

        Every offer to apply several results goes by this. `conflicts` has paths by run id.
        """
        promotions = self._promotions
        for result in self.chain:
            task, name = result.task_id, short_id(result.run_id)
            revise = f"ariadne revise {name}"
            if promotions.state(result.run_id, applicable=True) == "reverted":
                return NextStep(f"Send {task} back: it was reverted", f'{revise} "COMMENT"')
            if promotions.is_lost(result.run_id):
                why = f"Check {task}, which was applied and is no longer found: {_LOST}"
                return NextStep(why, f"ariadne status {name}")
            if conflicts and (paths := conflicts.get(result.run_id)):
                why = f"Have the agent resolve {task}'s conflict in {listed(paths)}"
                return NextStep(why, revise)
            if promotions.is_blamed(result.run_id):
                why = f"Have the agent mend {task}, which failed `apply --verify`"
                return NextStep(why, revise)
        return None

    @property
    def next_steps(self) -> list[NextStep]:
        name, state = short_id(self.run_id), self.state
        revise = NextStep("Send it back", f'ariadne revise {name} "COMMENT"')
        discard = NextStep("Let it go", f"ariadne discard {name}")
        if state == "revised" and (later := self._promotions.successor(self.run_id)):
            return [NextStep("See its revision", f"ariadne status {short_id(later)}")]
        if state == "reverted":
            return [revise, discard]
        if state != "unapplied":
            return [revise] if self._is_flagged and state == "not-applicable" else []
        review, apply = NextStep("Review it", f"ariadne diff {name}"), f"ariadne apply {name}"
        if self.is_lost:
            return [review, NextStep("Commit it again, if it was dropped", apply), discard]
        if hindrance := hindrances([self], self._promotions).get(self.run_id):
            return [review, hindrance, discard]
        return [review, NextStep("Commit it", apply), revise, discard]


def beyond_doubt(
    builds_on: Mapping[_Result, Iterable[_Result]], flagged: Iterable[_Result]
) -> list[_Result]:
    """Those that need no attention, and would not take along one that does. Give oldest first."""
    doubtful = set(flagged)
    for result, earlier in builds_on.items():
        if not doubtful.isdisjoint(earlier):
            doubtful.add(result)
    return [result for result in builds_on if result not in doubtful]


def hindrances(landings: Sequence[ResultView], promotions: Promotions) -> dict[str, NextStep]:
    """What to do about each result that an `apply` of these, in this order, could not land.

    This asks Git, and blocks.
    """
    chains = [landing.chain for landing in landings]
    members = {each.run_id for chain in chains for each in chain}
    states = {run_id: promotions.state(run_id, applicable=True) for run_id in members}
    # What builds on a revised result lands on the revision, which only `apply` looks up.
    known = (c for c in chains if all(states[each.run_id] == "unapplied" for each in c))
    conflicts = promotions.branches.conflicts([*dict.fromkeys(e for c in known for e in c)])
    return {each.run_id: step for each in landings if (step := each.hindrance(conflicts))}
