"""What a benchmark's trials add up to. These records are the `reliability` of its JSON."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from msgspec.structs import replace

from ariadne_kit.agent import Usage
from ariadne_kit.documents import Record
from ariadne_kit.records.events import AgentSetup, Measurement
from ariadne_kit.records.spending import at_least

from .arms import Rules
from .comparison import Comparison, compare
from .estimates import Interval, Tally, pass_at_k, pass_hat_k, pass_rate
from .identity import Identity, differences, identity_of
from .judge import Judgement
from .trials import Trial, grouped, rivalries, tally


class TaskReliability(Record, frozen=True, kw_only=True):
    id: str
    passes: int
    scored: int
    unscored: int
    failed_on_commands: int = 0
    """Trials that passed every check, and failed only because the agent ran a forbidden command."""

    @property
    def tally(self) -> Tally:
        return Tally(self.passes, self.scored, self.unscored)


class JudgeScores(Record, frozen=True, kw_only=True):
    """What the judge thought of an agent. It changes neither a pass rate nor a verdict."""

    mean_score: float | None
    """The mean over tasks of their mean effective score."""
    scored: int
    disqualified: int
    failed: int
    """Trials on which the judge itself failed."""


class AgentReliability(Record, frozen=True, kw_only=True):
    name: str
    passes: int
    scored: int
    unscored: int
    pass_rate: float | None
    interval: Interval | None
    pass_at_k: dict[int, float | None]
    pass_hat_k: dict[int, float | None]
    pass_at_k_intervals: dict[int, Interval | None]
    pass_hat_k_intervals: dict[int, Interval | None]
    tasks: tuple[TaskReliability, ...]
    flaky_tasks: tuple[str, ...]
    """The tasks that it both passed and failed."""
    failures: dict[str, int]
    """Scored failures, by outcome."""
    causes: dict[str, int]
    """The same failures, by cause."""
    unscored_outcomes: dict[str, int]
    lost_attempts: int
    """Attempts that said nothing about the agent, whether or not a rerun made up for them."""
    policy_violations: dict[str, int]
    """Trials that broke each rule."""
    false_successes: int
    """Trials in which it exited with 0 on work that failed."""
    duration_ms_per_success: int | None
    """All scored trials' time, divided by the passes. Cost and tokens are counted the same way."""
    cost_usd_per_success: float | None
    tokens_per_success: int | None
    cost_usd_per_success_at_least: float | None = None
    """A lower bound, given where some trial's cost is unknown."""
    tokens_per_success_at_least: int | None = None
    cost_usd: float | None
    """All that it reported spending, on lost attempts too."""
    cost_is_lower_bound: bool = False
    """Whether some attempt's cost is unknown, as after a kill, so that `cost_usd` may lack it."""
    commands_seen: bool = False
    """Whether it reports the commands that it runs, and so can be seen to run a forbidden one."""
    judge: JudgeScores | None = None
    identity: Identity
    agent_ms_per_trial: int | None = None
    """The mean time of its own step, without preparation and checks."""


class Reliability(Record, frozen=True, kw_only=True):
    trials: int
    agents: tuple[AgentReliability, ...]
    comparisons: tuple[Comparison, ...]
    rounds_run: int | None = None
    """Given if the benchmark could stop early."""

    @property
    def unscored(self) -> int:
        return sum(agent.unscored for agent in self.agents)

    @property
    def task_ids(self) -> list[str]:
        return list(dict.fromkeys(task.id for agent in self.agents for task in agent.tasks))


def measure(
    trials: Sequence[Trial],
    measurement: Measurement,
    setups: Mapping[str, AgentSetup],
    judgements: Mapping[str, Judgement],
) -> Reliability:
    """Work out each agent's reliability, and compare them. `judgements` are by run id."""
    count = max(trial.number for trial in trials)
    by_agent = grouped(trials, lambda trial: trial.agent)
    agents = [
        _agent(name, own, count, setups.get(name), judgements) for name, own in by_agent.items()
    ]
    found = compare(rivalries(trials, measurement.agents), rules_of(measurement))
    begun = max((trial.number for trial in trials if trial.attempts), default=0)
    return Reliability(
        trials=count,
        agents=tuple(agents),
        comparisons=with_differences(found, agents),
        rounds_run=begun if measurement.stop_early else None,
    )


def rules_of(measurement: Measurement) -> Rules:
    planned = measurement.trials if measurement.stop_early else None
    return Rules(measurement.margin, planned, measurement.fail_on_regression)


def with_differences(
    comparisons: Iterable[Comparison], agents: Iterable[AgentReliability]
) -> tuple[Comparison, ...]:
    known = {agent.name: agent.identity for agent in agents}
    return tuple(
        replace(each, differences=differences(known[each.baseline], known[each.candidate]))
        for each in comparisons
    )


def _agent(
    name: str,
    trials: list[Trial],
    count: int,
    setup: AgentSetup | None,
    judgements: Mapping[str, Judgement],
) -> AgentReliability:
    by_task = grouped(trials, lambda trial: trial.task_id)
    tallies = {task: tally(own) for task, own in by_task.items()}
    counts, total = list(tallies.values()), tally(trials)
    at_k = {k: pass_at_k(counts, k) for k in range(1, count + 1)}
    hat_k = {k: pass_hat_k(counts, k) for k in range(1, count + 1)}
    rate = pass_rate(counts)
    scored = [trial for trial in trials if trial.standing != "unscored"]
    usage = Usage.sum(trial.usage for trial in scored)
    attempts = [attempt for trial in trials for attempt in trial.attempts]
    spent = at_least(attempt.partial_usage or attempt.usage for attempt in attempts) or Usage()
    lacks_a_cost = any(attempt.usage and attempt.usage.cost_usd is None for attempt in attempts)
    known = at_least(trial.known_usage for trial in scored) or Usage()
    times = [each.time for trial in scored if (each := trial.scored) and each.time]

    def per_success(amount: float | None) -> float | None:
        return amount / total.passes if total.passes and amount is not None else None

    def whole_per_success(amount: int | None) -> int | None:
        return None if (share := per_success(amount)) is None else round(share)

    return AgentReliability(
        name=name,
        passes=total.passes,
        scored=total.scored,
        unscored=total.unscored,
        pass_rate=rate.value,
        interval=rate.interval,
        pass_at_k={k: estimate.value for k, estimate in at_k.items()},
        pass_hat_k={k: estimate.value for k, estimate in hat_k.items()},
        pass_at_k_intervals={k: estimate.interval for k, estimate in at_k.items()},
        pass_hat_k_intervals={k: estimate.interval for k, estimate in hat_k.items()},
        tasks=tuple(
            TaskReliability(
                id=task,
                failed_on_commands=sum(trial.failed_on_commands for trial in by_task[task]),
                **own._asdict(),
            )
            for task, own in tallies.items()
        ),
        flaky_tasks=tuple(task for task, own in tallies.items() if 0 < own.passes < own.scored),
        failures=_by_count(t.outcome for t in trials if t.standing == "failed"),
        causes=_by_count(cause for trial in trials if (cause := trial.cause)),
        unscored_outcomes=_by_count(t.outcome for t in trials if t.standing == "unscored"),
        lost_attempts=sum(trial.lost_attempts for trial in trials),
        policy_violations=_by_count(rule for trial in trials for rule in trial.failed_policies),
        false_successes=sum(trial.false_success for trial in trials),
        duration_ms_per_success=whole_per_success(sum(trial.duration_ms for trial in scored)),
        cost_usd_per_success=per_success(usage.cost_usd),
        tokens_per_success=whole_per_success(usage.total_tokens),
        cost_usd_per_success_at_least=per_success(
            known.cost_usd if usage.cost_usd is None else None
        ),
        tokens_per_success_at_least=whole_per_success(
            known.total_tokens if usage.total_tokens is None else None
        ),
        cost_usd=spent.cost_usd,
        cost_is_lower_bound=lacks_a_cost and spent.cost_usd is not None,
        commands_seen=any(trial.commands_seen for trial in trials),
        judge=_judge_scores(by_task.values(), judgements) if judgements else None,
        agent_ms_per_trial=round(fmean(times)) if times else None,
        identity=identity_of(setup, attempts),
    )


def _judge_scores(tasks: Iterable[list[Trial]], judgements: Mapping[str, Judgement]) -> JudgeScores:
    judged = [
        [found for t in trials if t.decisive and (found := judgements.get(t.decisive.run_id))]
        for trials in tasks
    ]
    scores = [[j.score for j in task if j.score is not None] for task in judged]
    means = [fmean(task) for task in scores if task]
    return JudgeScores(
        mean_score=fmean(means) if means else None,
        scored=sum(map(len, scores)),
        disqualified=sum(j.qualification == "disqualified" for task in judged for j in task),
        failed=sum(j.status == "failed" for task in judged for j in task),
    )


def _by_count(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())
