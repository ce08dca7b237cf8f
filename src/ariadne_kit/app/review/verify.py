"""`apply --verify`: runs the checks on what is about to land, as an attempt without an agent.

If they fail, it runs them on fewer of the results, to find the one to blame.
"""

import shlex
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager

import trio
from msgspec.structs import replace

from ariadne_kit.attempt import run_attempt
from ariadne_kit.attempt.feedback import evidence_of
from ariadne_kit.project.config import ProcessSpec, Task
from ariadne_kit.records.outcomes import UNSCORED
from ariadne_kit.records.paths import HOME
from ariadne_kit.records.promotions import Promotion, Promotions, PromotionVerification
from ariadne_kit.repo.target import Target
from ariadne_kit.runtime import open_actor
from ariadne_kit.text import short_id, without_middle

from ..run.requests import check_request
from ..run.sandboxes import require_sandbox
from .management import advance, forget_verification, refusal
from .plan import PlannedChecks
from .preview import ApplyPreview

Runtime = Callable[[], AbstractAsyncContextManager[object]]
"""Opens the actor tree that the checks run in, through which a front end follows or stops them."""

_NAME = "apply-verify"
# Every listing reads every promotion.
_EVIDENCE_CHARACTERS = 6_000


class Checker:
    """Checks one apply. If it is killed, the next command settles the record that it saved."""

    def __init__(
        self,
        preview: ApplyPreview,
        record: Promotion,
        promotions: Promotions,
        runtime: Runtime,
        tell: Callable[[str], None],
    ) -> None:
        assert preview.checks is not None
        self.preview, self.promotions = preview, promotions
        self.record = advance(record, "validating")
        """Its `verification` is that of the run that is under way, or else of the telling one."""
        self._project, self._runtime, self._tell = preview.checks.project, runtime, tell
        self._branch = preview.source.branch or "HEAD"

    async def require_pass(self) -> None:
        """Raises AriadneError if the checks fail, having looked for the result to blame."""
        await require_sandbox(self._project)
        whole = await self._run(len(self.preview.commits))
        if whole.outcome == "passed":
            return
        found, blame, advice = whole, "", ""
        if whole.outcome not in UNSCORED:
            found, blame, advice = await self._find_blame(whole)
        self.record = replace(self.record, verification=found)
        ending = "could not be run" if whole.outcome in UNSCORED else "fail"
        raise refusal(
            "PROMOTION_VERIFICATION_FAILED",
            f"The checks {ending} on {self._describe(len(self.preview.commits))}. "
            f"Nothing was changed. {blame}{found.failure}",
            f"The logs are in {found.logs}.{advice}",
        )

    async def _find_blame(
        self, found: PromotionVerification
    ) -> tuple[PromotionVerification, str, str]:
        """Bisects the commits. Gives the run that tells most, what is known, and what to do."""
        commits = self.preview.commits
        passing, failing = -1, len(commits)  # Counts of commits. The bare branch is not yet tried.
        while failing - passing > 1:
            # The bare branch comes last, since it is seldom at fault.
            count = (passing + failing + 1) // 2
            if not self._checks(count):
                passing = count
                continue
            self._tell(f"To find why the combination fails, trying {self._describe(count)}.")
            probe = await self._run(count)
            if probe.outcome in UNSCORED:
                return found, *self._undecided(count, probe)
            if probe.outcome == "passed":
                passing = count
            else:
                found, failing = probe, count
        # A flaky check would lead the search anywhere, so the two deciding steps must repeat.
        for count in (failing, passing):
            if count < 0 or not self._checks(count):
                continue
            self._tell(f"To be sure of that, trying {self._describe(count)} again.")
            probe = await self._run(count)
            if probe.outcome in UNSCORED:
                return found, *self._undecided(count, probe)
            if (probe.outcome == "passed") != (count == passing):
                return probe if count == passing else found, *self._unsteady(count)
        if not failing:
            blame = (
                f"They fail on {self._branch} alone too, in both of two runs, "
                "so no result is known to be to blame. "
            )
            return found, blame, f" Mend {self._branch} first, or apply without --verify."
        culprit = commits[failing - 1]
        self.record = culprit.own_record(self.record)
        before = self._describe(passing)
        without = f"passed twice on {before}" if self._checks(passing) else f"none runs on {before}"
        blame = (
            f"They failed twice once {culprit.label} was added, and {without}. "
            f"That points to {culprit.result.task_id}, unless a check is flaky. "
        )
        revise = f"the agent mend it: `ariadne revise {short_id(culprit.result.run_id)}`."
        advice = f" Have {revise}"
        if others := self.preview.without(culprit.included[-1]):
            advice = f" Try the others with `{self._command(others)}`. Then have {revise}"
        return replace(found, blamed_run_id=culprit.result.run_id), blame, advice

    def _unsteady(self, count: int) -> tuple[str, str]:
        return (
            f"A check is unsteady: on {self._describe(count)} the checks both passed and failed, "
            "so no result is known to be to blame. ",
            " Mend that check, or try again.",
        )

    def _undecided(self, count: int, probe: PromotionVerification) -> tuple[str, str]:
        ending = "were stopped" if probe.outcome == "interrupted" else "could not be run"
        blame = f"What is to blame is not known: on {self._describe(count)} the checks {ending}. "
        if len(self.preview.commits) == 1:
            return blame, " To try the branch alone, run `ariadne doctor --verify`."
        return blame, " To find out, apply the results one at a time, each with --verify."

    def _describe(self, count: int) -> str:
        tasks = ", ".join(commit.result.task_id for commit in self.preview.commits[:count])
        return f"{self._branch} with {tasks}" if count else f"{self._branch} alone"

    def _command(self, run_ids: Sequence[str]) -> str:
        branch = self.preview.order.branch
        flags = f"--verify --branch {shlex.quote(branch)}" if branch else "--verify"
        return f"ariadne apply {' '.join(map(short_id, run_ids))} {flags}"

    def _checks(self, count: int) -> tuple[ProcessSpec, ...]:
        """A task's own checks cannot pass without its result, so fewer results have fewer."""
        named = [commit.result for commit in self.preview.commits[:count]]
        return PlannedChecks.of(self._project, named).commands

    async def _run(self, count: int) -> PromotionVerification:
        """Run the checks on the branch with the first `count` of the commits."""
        preview, root = self.preview, self._project.root
        included = [each for commit in preview.commits[:count] for each in commit.included]
        task = Task(id=_NAME, name=_NAME, file="", prompt="", verify=self._checks(count))
        request = check_request(self._project, task, "worktree", preview.source, included)
        trees = (await (await Target.open(root)).tree_of(preview.head), *preview.preflight.trees)
        found = PromotionVerification(run_id=request.run_id, tree=trees[len(included)])
        self.record = replace(self.record, verification=found)
        self.promotions.save(self.record)
        result = None
        async with self._runtime(), open_actor(_NAME, winds_down=True):
            result = (await run_attempt(request)).result
        assert result is not None
        # Beside a result, so that they go when it is pruned.
        logs = f"{HOME}/runs/{self.record.run_id}/verify-{request.run_id}"
        await trio.to_thread.run_sync(request.keep_only_logs, root / logs)
        await forget_verification(root, self.record)
        found = replace(
            found,
            outcome=result.outcome,
            checks=tuple(check.display_command for check in result.verification),
            tests=result.test_counts,
            failure=" ".join(failure.message for failure in result.failures) or None,
            evidence=without_middle(evidence_of(result), _EVIDENCE_CHARACTERS) or None,
            logs=logs,
        )
        self.record = replace(self.record, verification=found)
        return found
