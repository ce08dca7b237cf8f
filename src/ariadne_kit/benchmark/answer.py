"""A batch of trials with all that follows from it: what every output is made from."""

from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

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
from .suspects import Suspect, doubtful_passes, suspects_among
from .trials import Trial, rivalries, trials_of

_COMMANDS = ("commands.forbidden",)
# An agent that ends like this may not have got as far as reporting anything.
_NO_OUTPUT = ("agent_failed", "timeout")
_NOT_ASKED = "The judge has not been asked."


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
        return suspects_among(self.trials)

    @property
    def doubtful(self) -> list[tuple[Trial, str]]:
        assert self.batch.plan is not None
        return list(doubtful_passes(self.trials, self.batch.plan))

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
