"""One batch as every front end tells it: its status, its tasks, its troubles and what is next."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from ariadne_kit.errors import AriadneError
from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.records.batch import BatchRecord, BatchTask
from ariadne_kit.records.events import NOT_REGRADED, AttemptStarted
from ariadne_kit.records.history import History
from ariadne_kit.records.outcomes import UNSCORED
from ariadne_kit.records.promotions import Promotions, PromotionState
from ariadne_kit.records.spending import describe
from ariadne_kit.text import (
    counted,
    duration,
    listed,
    short_id,
    since,
    status_words,
    tone,
    unit_name,
)

from .attempt import AttemptView, Attention, shown_score
from .checks import weak_checks
from .landing import NextStep, ResultView, beyond_doubt, hindrances, shown_state

if TYPE_CHECKING:
    from ariadne_kit.benchmark.answer import Answer
    from ariadne_kit.benchmark.judge import Judgement

CUT_SHORT = ("interrupted", "incomplete", "abandoned")
_MOST_RESULTS_OFFERED = 3
_MOST_APPLIED_AT_ONCE = 30
_BY_URGENCY = (
    "failed", "incomplete", "interrupted", "running", "retry_wait",
    "blocked", "skipped", "ready", "pending", "succeeded",
)  # fmt: skip


class AttemptSummary:
    """What a batch knows of an attempt without reading the attempt's record."""

    def __init__(self, attempt: AttemptResult | AttemptStarted) -> None:
        self.run_id, self.number = attempt.run_id, attempt.attempt
        self.ended = ended = attempt if isinstance(attempt, AttemptResult) else None
        self.started_at = attempt.started_at if isinstance(attempt, AttemptResult) else attempt.time
        self.duration_ms = ended.duration_ms if ended else round(since(self.started_at))
        self.verdict = task_verdict(ended.status if ended else "running")
        if ended and ended.status not in ("running", "incomplete"):
            self.verdict = ended.outcome
        self.took = time_taken(self.duration_ms, self.verdict)
        self.failure = ended.failure if ended else None
        self.changed_files = ended.changed_files if ended else None
        self.policy_score = ended and shown_score(ended.score, passed=ended.outcome == "passed")
        self.spent = describe(ended.usage, ended.partial_usage) if ended and ended.usage else None
        self.test_counts = ended.tests.counts if ended and ended.tests else None


def task_verdict(state: str, outcome: str | None = None) -> str:
    """A task's state as it is shown, or for a failure its outcome, which says more."""
    if state == "incomplete":
        # The stored word for a task whose process died. Its attempt and batch say "abandoned".
        return "abandoned"
    return outcome if outcome and state == "failed" else state


def time_taken(milliseconds: int, verdict: str) -> str:
    """How long something took. Of work whose process died, only its last event's time is known."""
    took = duration(milliseconds)
    return f"at least {took}" if verdict == "abandoned" else took


class TaskView(Struct, eq=False):
    """One task of a batch; in a benchmark, by one agent and in one trial."""

    task: BatchTask
    anchor: str
    label: str
    attempts: tuple[AttemptSummary, ...]
    """Oldest first, and with the one that is running, if any."""
    promotion: PromotionState | None = None
    """What has become of its result. None if it has none that could be applied."""
    needs: list["TaskView"] = []
    dependents: list["TaskView"] = []

    @property
    def goal(self) -> str:
        """Its task's id, or for a dependency in a benchmark, that of the task being measured."""
        return self.task.serves or self.task.id

    @property
    def last(self) -> AttemptSummary | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def run_name(self) -> str:
        """Its last attempt, as a command takes it."""
        return short_id(self.attempts[-1].run_id)

    @property
    def verdict(self) -> str:
        return task_verdict(self.task.state, self.task.final_outcome)

    @property
    def state(self) -> str:
        """What the batch counts it under: a timeout has `failed`."""
        return task_verdict(self.task.state)

    @property
    def tone(self) -> str:
        return tone(self.task.state) or "idle"

    @property
    def took(self) -> str | None:
        if not self.attempts:
            return None
        return time_taken(sum(each.duration_ms for each in self.attempts), self.verdict)

    @property
    def reason(self) -> str:
        """Why it has not passed, if that is known."""
        task = self.task
        if task.state == "succeeded":
            return ""
        blocked = task.block_reason.message if task.block_reason else None
        return task.reason or blocked or task.skip_reason or (self.last and self.last.failure) or ""

    @property
    def attention(self) -> tuple[Attention, ...]:
        """Why to look at it although it passed."""
        return self.task.attempts[-1].attention if self.task.state == "succeeded" else ()

    @property
    def is_trouble(self) -> bool:
        return self.task.state in ("failed", "incomplete", "interrupted")


class Trouble(NamedTuple):
    """Tasks that went wrong in the same way, and the tasks that this blocked."""

    tasks: list[TaskView]
    blocked: list[TaskView]


class BatchView:
    """A list makes one for every batch, so whatever grows with a batch waits until it is used."""

    def __init__(
        self,
        history: History,
        record: BatchRecord,
        promotions: Promotions,
        running: Mapping[int, AttemptStarted] | None = None,
    ) -> None:
        """`running` has the attempts that are under way, by their task's position."""
        self.history, self.record, self.promotions = history, record, promotions
        self.store, self._running = history.store, running or {}
        summary, plan = record.summary, record.plan
        self.batch_id, self.started_at = record.batch_id, record.started_at
        self.manifest, self.report = record.artifacts.manifest, record.artifacts.report
        lasted = record.duration_ms
        self.took = None if lasted is None else time_taken(lasted, record.batch_status)
        self.relation, self.failures, self.summary = record.relation, record.failures, summary
        self.is_benchmark, self.has_trials = record.measurement is not None, record.has_trials
        self.roots = plan.selected_roots if plan else ()
        self.plan_id = plan.plan_id if plan else None
        self.concurrency = plan.concurrency if plan else None
        self.isolation = "sealed" if self.has_trials else plan.isolation if plan else None
        self.spent = describe(summary.usage, summary.partial_usage) if summary.usage else None
        self.policy_score = shown_score(summary.score, passed=summary.succeeded == summary.total)
        """The mean of its tasks' last attempts."""

    @property
    def status(self) -> str:
        """Its one status. Trials that failed are a benchmark's findings, and not its failure."""
        status = self.record.batch_status
        if not self.has_trials or status in ("running", *CUT_SHORT):
            return status
        return "incomplete" if self.record.outcome in UNSCORED else "measured"

    @property
    def headline(self) -> str:
        """Its status as a sentence, with how many tasks passed, failed or need attention."""
        return "; ".join(filter(None, (self._outcome_words, self.attention_words)))

    @property
    def attention_words(self) -> str | None:
        if not (count := len(self.flagged)):
            return None
        return f"{count:,} {'needs' if count == 1 else 'need'} attention"

    @cached_property
    def flagged(self) -> list[TaskView]:
        """The tasks that need attention, and whose work nobody has yet decided on."""
        return [
            view
            for view in self.tasks
            if view.attention and not self.has_trials
            if self.promotions.state(view.attempts[-1].run_id, applicable=True) == "unapplied"
        ]

    def last_words(self, view: TaskView) -> str | None:
        """What the agent last said in a task. This blocks."""
        with suppress(AriadneError):
            return self.attempt(view.attempts[-1].run_id).last_words
        return None

    @property
    def _outcome_words(self) -> str:
        status, total = self.status, len(self.tasks)
        passed, failed = self.counts["succeeded"], self.counts["failed"]
        if not total:
            return "No task ran"
        if total == 1 and status not in ("running", *CUT_SHORT):
            verdict = status if passed else self.tasks[0].verdict
            return f"{self.tasks[0].label}: {status_words(verdict)}"
        if passed == total and status.startswith("succeeded"):
            return f"{'Both' if total == 2 else f'All {total:,}'} tasks {status_words(status)}"
        if failed and status == "failed":
            return f"{failed:,} of {total:,} tasks failed"
        return f"{status_words(status).capitalize()}: {passed:,} of {counted(total, 'task')} passed"

    @cached_property
    def counts(self) -> Counter[str]:
        """How many tasks are in each state, with those that passed first."""
        states = [task.state for task in self.record.tasks]
        states.sort(key=lambda state: (state != "succeeded", _BY_URGENCY.index(state)))
        return Counter(map(task_verdict, states))

    @property
    def passes(self) -> str:
        """Such as `2/3`, or `7/10 trials`, which leaves out the trials' dependencies."""
        own = [task for task in self.record.tasks if not task.serves]
        passed = sum(task.state == "succeeded" for task in own)
        return f"{passed}/{len(own)}{' trials' if self.has_trials else ''}"

    @cached_property
    def tasks(self) -> list[TaskView]:
        """In the plan's order."""
        views: list[TaskView] = []
        newest: dict[str, TaskView] = {}
        for index, task in enumerate(self.record.tasks):
            under_way = (self._running[index],) if index in self._running else ()
            attempts = [*map(AttemptSummary, task.attempts), *map(AttemptSummary, under_way)]
            label = unit_name(task.id, task.agent, task.trial, task.serves)
            view = TaskView(task, f"task-{index + 1}", label, tuple(attempts))
            if task.attempts and (last := task.attempts[-1]).applicable and last.result_revision:
                view.promotion = self.promotions.state(last.run_id, applicable=True)
            # Only earlier tasks, so that even a damaged record has no cycle.
            view.needs = [newest[name] for name in task.dependencies if name in newest]
            for needed in view.needs:
                needed.dependents.append(view)
            newest[task.id] = view
            views.append(view)
        return views

    def result_of(self, view: TaskView) -> str | None:
        """A task's `promotion` as it is shown, which takes a closer look at Git. This blocks."""
        return view.promotion and shown_state(self.promotions, view.attempts[-1].run_id)

    @cached_property
    def by_urgency(self) -> list[TaskView]:
        def urgency(view: TaskView) -> tuple[int, bool]:
            is_uneventful = len(view.attempts) < 2 and not (view.task.warnings or view.attention)
            return _BY_URGENCY.index(view.task.state), is_uneventful

        return sorted(self.tasks, key=urgency)

    @cached_property
    def troubles(self) -> list[Trouble]:
        troubles: dict[tuple[str, str], Trouble] = {}
        causes: dict[TaskView, Trouble] = {}
        for view in self.by_urgency:  # A blocked task comes after whatever blocked it.
            if view.is_trouble:
                causes[view] = troubles.setdefault((view.verdict, view.reason), Trouble([], []))
                causes[view].tasks.append(view)
            elif view.task.state == "blocked" and (
                by := next(filter(causes.get, view.needs), None)
            ):
                causes[view] = causes[by]
                causes[view].blocked.append(view)
        return list(troubles.values())

    @property
    def late_passes(self) -> dict[str, list[TaskView]]:
        """The tasks that took more than one attempt to pass, under the words for what happened."""
        groups: dict[str, list[TaskView]] = {}
        for view in self.tasks:
            if view.task.state == "succeeded" and view.attempts[1:]:
                has_failed = any(tone(each.verdict) == "bad" for each in view.attempts)
                how = "Failed" if has_failed else "Cut short"
                groups.setdefault(f"{how} at first, and passed on a retry", []).append(view)
        return groups

    @property
    def warnings(self) -> list[tuple[TaskView | None, str]]:
        """Each with the task that it is about, if any."""
        of_tasks = ((view, warning) for view in self.tasks for warning in view.task.warnings)
        return [*((None, warning) for warning in self.record.warnings), *of_tasks]

    @property
    def weak_checks(self) -> list[str]:
        return weak_checks(self.record.tasks)

    def attempt(self, run_id: str) -> AttemptView:
        """Read one of its attempts. Raises AriadneError if the record is missing or damaged."""
        if not run_id.replace("-", "").replace("_", "").isalnum():  # It must not be a path.
            raise AriadneError("RECORD_MISSING", "The record does not exist.")
        return AttemptView(self.history, self.history.run(run_id), self.promotions)

    def read_cluster(self) -> str | None:
        """The cluster that its trials ran on, if any. Only its journal says."""
        return self.history.state(self.batch_id).started.cluster if self.has_trials else None

    @cached_property
    def answer(self) -> "Answer | None":
        """What a benchmark's trials add up to."""
        if not self.has_trials:
            return None
        from ariadne_kit.benchmark.answer import answer_of

        return answer_of(self.history, self.record)

    @cached_property
    def judgement(self) -> "Judgement | None":
        """The judge's result, for a benchmark of a single run."""
        if not self.record.benchmark:
            return None
        from ariadne_kit.benchmark.judge import read_judgement

        return read_judgement(self.record.benchmark)

    @cached_property
    def continued_as(self) -> str | None:
        """The batch that has resumed this one, if it left work undone and one has."""
        return self.history.resumed_as(self.batch_id) if self._has_work_left else None

    @property
    def is_worth_resuming(self) -> bool:
        return self._has_work_left and not self.continued_as

    @property
    def _has_work_left(self) -> bool:
        if self.answer and self.answer.measurement.regrade and self.status != "running":
            unscored = (t.reason or "" for t in self.answer.trials if t.standing == "unscored")
            return any(NOT_REGRADED not in reason for reason in unscored)
        if self.status in ("running", *CUT_SHORT):
            return self.status != "running"
        if self.answer:
            return bool(self.answer.reliability.unscored or self.answer.unjudged)
        unjudged = self.judgement and self.judgement.failure
        return bool(unjudged or self.counts["interrupted"] or self.counts["skipped"])

    @property
    def next_steps(self) -> list[NextStep]:
        """The commands that someone is most likely to want now."""
        name = short_id(self.batch_id)
        if self.status == "running":
            again = NextStep("Bring this report up to date", f"ariadne report -b {name}")
            return [NextStep("Watch it", "ariadne ps"), again]
        steps = []
        # From the record and not from `tasks`, which is large for thousands of trials.
        tried = [task for task in self.record.tasks if task.attempts]
        if failed := next((task for task in tried if task.state == "failed"), None):
            label = unit_name(failed.id, failed.agent, failed.trial, failed.serves)
            command = f"ariadne report --run {short_id(failed.attempts[-1].run_id)}"
            steps.append(NextStep(f"See why {label} did not pass", command))
        passes = (t.attempts[-1].run_id for t in tried if t.state == "succeeded" and not t.serves)
        if self.has_trials and (passed := next(passes, None)):
            steps.append(NextStep("Read a diff that passed", f"ariadne diff {short_id(passed)}"))
        if later := self.continued_as:
            steps.append(NextStep("See how it went on", f"ariadne report -b {short_id(later)}"))
        elif self.is_worth_resuming:
            steps.append(NextStep("Go on from here", f"ariadne resume {name}"))
        if self.counts["failed"] and not (later or self.is_benchmark or self.status in CUT_SHORT):
            steps.append(NextStep("Try what failed again", f"ariadne rerun {name} --failed"))
            if self.counts["blocked"]:
                why = "Or run what was blocked, with all that it needs"
                steps.append(NextStep(why, f"ariadne rerun {name} --blocked"))
        return steps if self.has_trials else steps + self._review_steps

    @cached_property
    def ready_to_apply(self) -> list[TaskView]:
        """Those with an unapplied result that needs no attention, and builds on none that does."""
        flagged = (view for view in self.flagged if view.promotion)
        clear = beyond_doubt({view: view.needs for view in self.tasks}, flagged)
        return [view for view in clear if view.promotion == "unapplied"]

    @property
    def new_to_apply(self) -> list[TaskView]:
        """Those of `ready_to_apply` that nothing hinders, short of a conflict. This blocks."""
        ready = self.ready_to_apply
        hindered = {each.run_id for each in self._landings(ready) if each.hindrance()}
        return [view for view in ready if view.attempts[-1].run_id not in hindered]

    def _landings(self, views: list[TaskView]) -> list[ResultView]:
        landings = []
        for view in views:
            with suppress(AriadneError):  # Then `apply` says what is wrong with its record.
                landings.append(self.attempt(view.attempts[-1].run_id).landing)
        return landings

    @property
    def _review_steps(self) -> list[NextStep]:
        steps = []
        for view in self.flagged[:_MOST_RESULTS_OFFERED]:
            if view.promotion:
                steps.append(NextStep(f"Look into {view.label}", f"ariadne diff {view.run_name}"))
            command = f'ariadne revise {view.run_name} "COMMENT"'
            steps.append(NextStep(f"Send {view.label} back", command))
        ready, tips = self.ready_to_apply, _tips(self.ready_to_apply)
        for view in tips[:_MOST_RESULTS_OFFERED]:
            steps.append(NextStep(f"Review {view.label}", f"ariadne diff {view.run_name}"))
        if len(tips) > _MOST_RESULTS_OFFERED or len(self.flagged) > _MOST_RESULTS_OFFERED:
            steps.append(NextStep("See all the results to review", "ariadne list --unapplied"))
        if len(ready) > _MOST_APPLIED_AT_ONCE:
            ready = [] if tips[1:] else tips  # The end of one chain names all of it.
        return steps + self._apply_steps(ready)

    def _apply_steps(self, ready: list[TaskView]) -> list[NextStep]:
        """The `apply` of those that can land together, and then what to do about the others."""
        landings = self._landings(ready)
        hindered = hindrances(landings, self.promotions) if landings else {}
        remedies = [*dict.fromkeys(hindered.values())][:_MOST_RESULTS_OFFERED]
        clear = [view for view in ready if view.attempts[-1].run_id not in hindered]
        if not clear:
            return remedies
        # An agent meets a conflict only once the other side has landed.
        remedies = [NextStep(f"Then {why[0].lower()}{why[1:]}", line) for why, line in remedies]
        if len(tips := _tips(clear)) == 1:
            is_built_on = any(each.promotion == "unapplied" for each in tips[0].needs)
            why = f"Commit {tips[0].label}{' and what it builds on' if is_built_on else ''}"
            return [NextStep(why, f"ariadne apply {tips[0].run_name}"), *remedies]
        # Each is named, so that each task has a commit of its own.
        runs, plan = " ".join(view.run_name for view in clear), self.record.plan
        verify = " --verify" if plan and any(task.verification for task in plan.tasks) else ""
        every = "both" if len(clear) == 2 else f"all {len(clear)}"
        which = "those that need no attention" if self.flagged else every
        if hindered:
            which = listed([view.label for view in clear], _MOST_RESULTS_OFFERED)
        return [NextStep(f"Commit {which}", f"ariadne apply {runs}{verify}"), *remedies]


def _tips(views: list[TaskView]) -> list[TaskView]:
    """The ends of their chains: applying a result takes along those that it builds on."""
    among = set(views)
    return [view for view in views if among.isdisjoint(view.dependents)]
