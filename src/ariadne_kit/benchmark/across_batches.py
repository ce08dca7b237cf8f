"""Compares benchmarks that ran at different times."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.records.events import BatchStarted
from ariadne_kit.records.history import History
from ariadne_kit.text import counted, listed, short_id

from .answer import Answer, answer_of
from .arms import Arm, Rules
from .comparison import compare
from .reliability import AgentReliability, Reliability, rules_of, with_differences
from .trials import arm_of

# Parts of a project, besides its tasks, that decide whether a trial passes.
_RULES = ("verification", "checks", "execution.worktree", "sandbox")


class Side(NamedTuple):
    started: BatchStarted
    answer: Answer
    agents: dict[str, AgentReliability]

    def labelled(self, name: str) -> AgentReliability:
        return replace(self.agents[name], name=f"{name}@{short_id(self.started.batch_id)}")

    def arm(self, name: str) -> Arm:
        trials = [trial for trial in self.answer.trials if trial.agent == name]
        return arm_of(self.labelled(name).name, trials)


class Contrast(NamedTuple):
    reliability: Reliability
    shared_tasks: int
    warnings: list[str]


def read_side(history: History, name: str) -> Side:
    """Read one side of a comparison. `name` is a batch, or `BATCH:AGENT` for one of its agents."""
    batch_name, _, agent = name.partition(":")
    batch = history.batch(history.find("batch", batch_name))
    if not batch.has_trials:
        raise AriadneError(
            "BATCH_NOT_A_BENCHMARK",
            f"Batch {batch.batch_id} has no trials, and a workflow's retries are not trials.",
            correction="Compare batches made by `ariadne benchmark --trials N`.",
        )
    answer = answer_of(history, batch)
    agents = {each.name: each for each in answer.reliability.agents}
    if agent and agent not in agents:
        raise AriadneError(
            "AGENT_NOT_FOUND",
            f"Batch {batch.batch_id} has no agent named {agent!r}.",
            expected=f"one of {', '.join(agents)}",
        )
    chosen = {agent: agents[agent]} if agent else agents
    return Side(history.state(batch.batch_id).started, answer, chosen)


def contrast(baseline: Side, candidate: Side, margin: float | None = None) -> Contrast:
    """Compare the agents of two benchmarks.

    If each side has one agent, those two are compared. Otherwise agents are paired by name.
    """
    names = _pairs(baseline, candidate)
    pairs = [(baseline.labelled(old), candidate.labelled(new)) for old, new in names]
    if any(old.name == new.name for old, new in pairs):
        raise AriadneError(
            "USAGE",
            "That compares a batch with itself.",
            correction="Name two batches, or two agents of one as BATCH:AGENT.",
        )
    arms = [(baseline.arm(old), candidate.arm(new)) for old, new in names]
    common = {task for old, new in arms for task in old.tasks.keys() & new.tasks.keys()}
    if not common:
        raise AriadneError(
            "BENCHMARK_NO_COMMON_TASKS",
            "The two batches have no task in common, and only the same tasks can be compared.",
            exit_code=ExitCode.NOT_FOUND,
        )
    is_one_batch = baseline.started.batch_id == candidate.started.batch_id
    rules = rules_of(baseline.answer.measurement) if is_one_batch else Rules()
    agents = tuple(agent for pair in pairs for agent in pair)
    reliability = Reliability(
        trials=min(side.answer.reliability.trials for side in (baseline, candidate)),
        agents=agents,
        comparisons=with_differences(compare(arms, rules._replace(margin=margin)), agents),
    )
    warnings = _what_else_differs(baseline.started, candidate.started, sorted(common))
    if not is_one_batch:
        warnings += _unequal_terms(baseline, candidate, reliability)
    for side, chosen in zip((baseline, candidate), zip(*names, strict=True), strict=True):
        warnings += _doubts(side, chosen, common)
    if apart := [task for task in reliability.task_ids if task not in common]:
        warnings.append(
            f"The verdict leaves out {counted(len(apart), 'task')} that only one batch has: "
            f"{listed(apart)}."
        )
    return Contrast(reliability, len(common), warnings)


def _pairs(baseline: Side, candidate: Side) -> list[tuple[str, str]]:
    if len(baseline.agents) == len(candidate.agents) == 1:
        return list(zip(baseline.agents, candidate.agents, strict=True))
    if namesakes := [(name, name) for name in baseline.agents if name in candidate.agents]:
        return namesakes
    raise AriadneError(
        "USAGE",
        f"It is not clear which agents to compare: the first batch has "
        f"{', '.join(baseline.agents)}, and the second has {', '.join(candidate.agents)}.",
        correction="Name them, as in `ariadne compare BATCH:AGENT BATCH:AGENT`.",
    )


def _doubts(side: Side, agents: Sequence[str], tasks: set[str]) -> Iterator[str]:
    doubted = Counter(t.agent for t, _ in side.answer.doubtful if t.task_id in tasks)
    for name in filter(doubted.get, agents):
        yield (
            f"{side.labelled(name).name} has {counted(doubted[name], 'trial')} whose pass is "
            f"doubtful: see `ariadne report {short_id(side.started.batch_id)}`."
        )


def _unequal_terms(baseline: Side, candidate: Side, found: Reliability) -> Iterator[str]:
    for batch in (side.answer.batch for side in (baseline, candidate)):
        if batch.stopped_early:
            yield (
                f"Batch {short_id(batch.batch_id)} stopped early on what it saw, so its figures "
                "may lean one way. This comparison does not allow for that."
            )
    if any(each.time and each.time.verdict != "inconclusive" for each in found.comparisons):
        yield (
            "The batches ran at different times, so the load on the machine or the provider may "
            "explain the difference in time."
        )


def _what_else_differs(old: BatchStarted, new: BatchStarted, tasks: list[str]) -> list[str]:
    parts = [*_RULES, *(f"task {task}" for task in tasks)]
    changed = [part for part in parts if old.fingerprints.get(part) != new.fingerprints.get(part)]
    warnings = []
    if changed:
        warnings.append(f"More than the agent changed between the batches: {listed(changed)}.")
    if old.ariadne_version != new.ariadne_version:
        warnings.append(
            f"Ariadne {old.ariadne_version} judged the first batch and {new.ariadne_version} the "
            "second, and their rules for a pass may differ. `ariadne regrade` judges a batch anew."
        )
    if resealed := [task for task in tasks if old.seals.get(task) != new.seals.get(task)]:
        heads = [((side.source and side.source.head) or "")[:12] for side in (old, new)]
        moved = f" HEAD moved from {heads[0]} to {heads[1]}." if heads[0] != heads[1] else ""
        warnings.append(f"The base or the hidden files of {listed(resealed)} changed.{moved}")
    return warnings
