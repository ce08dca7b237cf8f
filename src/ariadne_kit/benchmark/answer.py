"""A batch of trials with all that follows from it: what every output is made from."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.documents import Record
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.records.batch import BatchRecord
from ariadne_kit.records.causes import cause_of
from ariadne_kit.records.events import Measurement
from ariadne_kit.records.history import History
from ariadne_kit.records.outcomes import UNSCORED

from .gates import Gate, any_failed, no_worse_gate, pass_rate_gate, regression_gate
from .judge import Judgement, stored_judgement
from .reliability import Reliability, measure, rules_of
from .stopping import why_stop
from .trials import Trial, grouped, rivalries, trials_of

_COMMANDS = ("commands.forbidden",)
# An agent that ends like this may not have got as far as reporting anything.
_NO_OUTPUT = ("agent_failed", "timeout")
_NOT_ASKED = "The judge has not been asked."
# One failure is an ordinary event, and says nothing about the task.
_FEWEST_TRIALS = 2
_IDLE = "It changed nothing. `ariadne tasks validate` finds tasks that allow that."


class Suspect(Record, frozen=True, kw_only=True):
    """A task that no trial passed."""

    task_id: str
    trials: int
    """How many were scored."""
    tests: tuple[str, ...]
    """Those that did not pass in any trial whose tests ran. Only each trial's first ten count."""


class Answer(Struct, frozen=True, kw_only=True):
    batch: BatchRecord
    measurement: Measurement
    trials: list[Trial]
    judgements: dict[str, Judgement]
    """What the judge found, by the id of the run that it judged."""
    reliability: Reliability
    gates: tuple[Gate, ...]

    @property
    def exit_code(self) -> ExitCode:
        """The benchmark's exit code. A low pass rate is no failure, unless it fails a gate."""
        if any_failed(self.gates):
            return ExitCode.GATE
        if self.reliability.unscored:
            return ExitCode.UNFINISHED
        if not self.unjudged:
            return ExitCode.OK
        out_of_budget = any(failure.category == "budget" for failure in self.batch.failures)
        return ExitCode.UNFINISHED if out_of_budget else ExitCode.JUDGE

    @property
    def suspects(self) -> list[Suspect]:
        """A crash, or the failure of a dependency, is no evidence against a task."""
        scored = (trial for trial in self.trials if trial.standing != "unscored")
        return [
            Suspect(task_id=task_id, trials=len(own), tests=_never_passed(own))
            for task_id, own in grouped(scored, lambda trial: trial.task_id).items()
            if len(own) >= _FEWEST_TRIALS and all(trial.standing == "failed" for trial in own)
            if any(trial.reached_task and trial.cause != "crash" for trial in own)
        ]

    @property
    def doubtful(self) -> list[tuple[Trial, str]]:
        """The trials that count as passes and may not deserve to, each with the reason."""
        assert self.batch.plan is not None
        read_only = {t.id for t in self.batch.plan.tasks if t.workspace_mode == "read-only"}
        found = []
        for trial in self.trials:
            if trial.standing != "passed" or not (last := trial.decisive):
                continue
            if flags := [flag.message for attempt in trial.attempts for flag in attempt.attention]:
                found.append((trial, f"{trial.task_id}: {' '.join(flags)}"))
            elif last.changed_files == 0 and trial.task_id not in read_only:
                found.append((trial, _IDLE))
        return found

    @property
    def unjudged(self) -> list[tuple[Trial, str]]:
        """The trials that should have a judge's score and do not, each with the reason."""
        rubrics = set(self.measurement.judged_tasks)
        found = (
            (trial, self.judgements.get(trial.decisive.run_id))
            for trial in self.trials
            if trial.decisive and trial.reached_task and trial.standing != "unscored"
            if trial.task_id in rubrics
        )
        return [
            (trial, judgement.failure.message if judgement and judgement.failure else _NOT_ASKED)
            for trial, judgement in found
            if judgement is None or judgement.failure
        ]


def _never_passed(trials: list[Trial]) -> tuple[str, ...]:
    attempts = (trial.decisive for trial in trials if trial.decisive and trial.reached_task)
    tested = [each.failing_tests for each in attempts if each.tests or each.failing_tests]
    if len(tested) < _FEWEST_TRIALS:
        return ()
    return tuple(name for name in tested[0] if all(name in failing for failing in tested))


def answer_of(history: History, batch: BatchRecord) -> Answer:
    """Work out what a batch of trials has found, whether or not it has finished."""
    assert batch.measurement is not None
    measurement, trials = batch.measurement, _with_commands(history, trials_of(batch))
    trials = [_with_cause(history, trial) for trial in trials]
    judgements = {
        trial.decisive.run_id: judgement
        for trial in (trials if measurement.judge else ())
        if trial.decisive and (judgement := stored_judgement(history, trial.decisive.run_id))
    }
    reliability = measure(trials, measurement, batch.setups or {}, judgements)
    gates: list[Gate] = []
    if (minimum := measurement.min_pass_rate) is not None:
        gates += (pass_rate_gate(agent, minimum) for agent in reliability.agents)
    if measurement.fail_on_regression:
        gates += map(regression_gate, reliability.comparisons)
    if measurement.require_no_worse:
        gates += map(no_worse_gate, reliability.comparisons)
    return Answer(
        batch=batch,
        measurement=measurement,
        trials=trials,
        judgements=judgements,
        reliability=reliability,
        gates=tuple(gates),
    )


def _with_cause(history: History, trial: Trial) -> Trial:
    """An older batch holds no causes, but its attempts' records tell them."""
    if (last := trial.decisive) and not last.cause and trial.cause == "check":
        with suppress(AriadneError):
            if result := history.run(last.run_id, whole=False).result:
                return replace(trial, decisive=replace(last, cause=cause_of(result)))
    return trial


def reason_to_stop(history: History, batch: BatchRecord, last_round: int) -> str | None:
    """Why no later round is needed, as the end of a sentence. This blocks."""
    assert batch.measurement is not None
    so_far = _with_commands(history, [t for t in trials_of(batch) if t.number <= last_round])
    return why_stop(rivalries(so_far, batch.measurement.agents), rules_of(batch.measurement))


def _with_commands(history: History, trials: list[Trial]) -> list[Trial]:
    """Add what only the attempts' records tell, reading no more of them than that takes."""
    seen: dict[str, bool] = {}

    def told(trial: Trial) -> Trial:
        broke_only_that = trial.outcome == "policy_failed" and trial.failed_policies == _COMMANDS
        is_news = trial.agent not in seen and trial.outcome not in (*UNSCORED, *_NO_OUTPUT)
        if not trial.decisive or not (broke_only_that or is_news):
            return trial
        try:
            result = history.run(trial.decisive.run_id).result
        except AriadneError:
            return trial
        seen[trial.agent] = bool(result and result.transcript_artifact)
        # A check that is itself forbidden is skipped, and fails every agent alike.
        checked = result is not None and all(c.status == "passed" for c in result.verification)
        return replace(
            trial,
            commands_seen=seen[trial.agent],
            failed_on_commands=broke_only_that and checked and trial.reached_task,
        )

    return list(map(told, trials))
