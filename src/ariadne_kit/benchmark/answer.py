"""A batch of trials with all that follows from it: what every output is made from."""

from msgspec import Struct

from ariadne_kit.errors import ExitCode
from ariadne_kit.harness.batch_record import BatchRecord
from ariadne_kit.harness.events import Measurement
from ariadne_kit.harness.history import History

from .gates import Gate, any_failed, pass_rate_gate, regression_gate
from .judge import Judgement, stored_judgement
from .reliability import Reliability, measure
from .trials import Trial, trials_of


class Answer(Struct, frozen=True, kw_only=True):
    batch: BatchRecord
    measurement: Measurement
    trials: list[Trial]
    judgements: dict[str, Judgement]
    """By run id."""
    reliability: Reliability
    gates: tuple[Gate, ...]

    @property
    def exit_code(self) -> ExitCode:
        """A low pass rate is a complete measurement, and so a success, unless a gate says not."""
        if any_failed(self.gates):
            return ExitCode.GATE
        if self.reliability.unscored:
            return ExitCode.UNFINISHED
        if any(judgement.status == "failed" for judgement in self.judgements.values()):
            return ExitCode.JUDGE
        return ExitCode.OK

    def judgement_of(self, trial: Trial) -> Judgement | None:
        return self.judgements.get(trial.decisive.run_id) if trial.decisive else None


def answer_of(history: History, batch: BatchRecord) -> Answer:
    """`batch` is one of trials, finished or not."""
    assert batch.measurement is not None
    measurement, trials = batch.measurement, trials_of(batch)
    judgements = {
        trial.decisive.run_id: judgement
        for trial in (trials if measurement.judge else ())
        if trial.decisive and (judgement := stored_judgement(history, trial.decisive.run_id))
    }
    reliability = measure(trials, measurement.agents, judgements)
    gates: list[Gate] = []
    if (minimum := measurement.min_pass_rate) is not None:
        gates += (pass_rate_gate(agent, minimum) for agent in reliability.agents)
    if measurement.fail_on_regression:
        gates += map(regression_gate, reliability.comparisons)
    return Answer(
        batch=batch,
        measurement=measurement,
        trials=trials,
        judgements=judgements,
        reliability=reliability,
        gates=tuple(gates),
    )
