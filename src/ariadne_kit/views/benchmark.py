"""An answer in words and tables, the same in a terminal, in Markdown and in HTML."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ariadne_kit.benchmark.answer import Answer, Suspect
from ariadne_kit.benchmark.comparison import Comparison, in_points
from ariadne_kit.benchmark.estimates import Interval
from ariadne_kit.benchmark.gates import Gate
from ariadne_kit.benchmark.identity import facts_of, short_hashes
from ariadne_kit.benchmark.reliability import AgentReliability, Reliability, TaskReliability
from ariadne_kit.benchmark.resources import Ratio
from ariadne_kit.benchmark.trials import Trial
from ariadne_kit.records.batch import BrokenTask
from ariadne_kit.records.spending import dollars
from ariadne_kit.text import counted, duration, listed, short_id, shortened, status_words

from .checks import CAUSES, weak_checks

_MOST_REASONS = 5


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


class Figures(NamedTuple):
    """What is reported of one benchmark, or of two that are compared."""

    reliability: Reliability
    gates: Sequence[Gate]
    remarks: Sequence[str]


def figures_of(answer: Answer) -> Figures:
    return Figures(answer.reliability, answer.gates, remarks(answer))


def percent(rate: float | None) -> str:
    """Never rounded to 0% or 100%, which say something that a near miss does not."""
    if rate is None:
        return "-"
    if 0 < rate <= 0.005 or 0.995 <= rate < 1:
        return "<1%" if rate < 0.5 else ">99%"
    return f"{math.floor(rate * 100 + 0.5 + 1e-9)}%"  # A half goes up, whatever its binary form.


def span(interval: Interval | None) -> str:
    return f"{percent(interval[0])} to {percent(interval[1])}" if interval else "-"


def scope(reliability: Reliability) -> str:
    """How many tasks, agents and trials."""
    tasks, agents = len(reliability.task_ids), reliability.agents
    parts = [counted(tasks, "task"), counted(reliability.trials, "trial")]
    if len(agents) > 1 and all(len(agent.tasks) == tasks for agent in agents):
        parts.insert(1, counted(len(agents), "agent"))
    return " × ".join(parts)


def verdicts(reliability: Reliability) -> list[str]:
    """The answer: the sentences of each comparison, or else one for each agent."""
    found = reliability.comparisons
    on_passing = (each.summary for each in found if not _is_beside_the_point(each))
    sentences = [*on_passing, *(each.conclusion for each in found)]
    return list(filter(None, sentences)) or list(map(_agent_sentence, reliability.agents))


def foremost_verdict(reliability: Reliability) -> str:
    """For where one sentence has room. A conclusion joins a comparison's verdicts."""
    found = reliability.comparisons
    return (found[0].conclusion if found else None) or verdicts(reliability)[0]


def headline(reliability: Reliability) -> str:
    """The answer in a few words, for a title."""
    first = reliability.agents[0]
    if len(reliability.agents) == 1:
        rate = f"passes {percent(first.pass_rate)} of the time"
        return f"{first.name} {rate if first.scored else 'has no scored trial'}"
    if len(reliability.comparisons) != 1:
        return f"The reliability of {len(reliability.agents)} agents"
    only = reliability.comparisons[0]
    if only.no_worse and only.verdict == "inconclusive":
        return f"{only.candidate} is no worse than {only.baseline} on these tasks"
    if only.verdict == "inconclusive":
        kind = "No verdict" if only.withheld else "Inconclusive"
        return f"{kind}: {only.candidate} against {only.baseline}"
    way = "more" if only.verdict == "better" else "less"
    return f"{only.candidate} is {way} reliable than {only.baseline}"


def _is_beside_the_point(comparison: Comparison) -> bool:
    """Whoever gives a margin does not expect a winner, and needs no advice on finding one."""
    return comparison.margin is not None and comparison.verdict == "inconclusive"


def grounds(reliability: Reliability) -> Iterator[str]:
    """For each comparison, what differs between its sides, and what lies behind its verdicts."""
    for each in reliability.comparisons:
        yield what_differs(each)
        yield from evidence(each, reliability)
        yield from (ratio_evidence(each, name, ratio) for name, ratio in each.ratios.items())


def what_a_pass_proves(reliability: Reliability) -> str | None:
    """For beside the pass rates. None if nothing passed."""
    if not any(agent.passes for agent in reliability.agents):
        return None
    return (
        "A pass means that the task's checks passed, not that the change is right: code that rigs "
        "the tests in a disguised way can pass. Before you trust a rate, read a few passing diffs."
    )


def what_differs(comparison: Comparison) -> str:
    pair = f"{comparison.baseline} to {comparison.candidate}"
    if comparison.differences is None:
        return f"What changed from {pair} is unknown: an earlier release recorded no set-ups."
    if not comparison.differences:
        return f"Nothing that Ariadne records differs from {pair}."
    return f"What differs from {pair}: {'; '.join(comparison.differences)}."


def evidence(comparison: Comparison, reliability: Reliability) -> Iterator[str]:
    """What lies behind a comparison's verdicts on passing."""
    family = len(reliability.comparisons)
    corrected = f", corrected for {family} comparisons" if family > 1 else ""
    looks = " with a look after each round" if reliability.rounds_run else ""
    yield _gap_evidence(comparison, looks, corrected)
    if comparison.margin:
        yield (
            f"{comparison.candidate} within {in_points(comparison.margin)} of "
            f"{comparison.baseline}: betting test on the pairs of trials, "
            f"p = {comparison.no_worse_p_value:.3g}{corrected}."
        )


def ratio_evidence(comparison: Comparison, resource: str, ratio: Ratio) -> str:
    interval = f" (approximate 95% interval {ratio_span(ratio)})" if ratio.interval else ""
    unknown = f", without {ratio.unknown} where a trial's is unknown" if ratio.unknown else ""
    low, high = ratio.interval or (1, 1)
    seems_settled = ratio.verdict == "inconclusive" and not low <= 1 <= high
    why = " by the test, which is stricter than that interval" if seems_settled else ""
    return (
        f"{resource.capitalize()} of {comparison.candidate} over {comparison.baseline}: "
        f"{multiple(ratio.ratio)}{interval} on {counted(ratio.tasks, 'task')}{unknown}; "
        f"{ratio.verdict}{why}, p = {ratio.p_value:.3g}."
    )


def multiple(ratio: float | None) -> str:
    return "∞" if ratio is None else f"{ratio:,.{3 if 0 < ratio < 0.1 else 2}f}×"


def ratio_span(ratio: Ratio) -> str:
    return " to ".join(map(multiple, ratio.interval or ()))


def setups_table(reliability: Reliability) -> TextTable:
    """What each agent was. It has no rows for a benchmark of an earlier release."""
    identities = [agent.identity for agent in reliability.agents]
    columns = [facts_of(each) | short_hashes(each) for each in identities]
    names = [
        name for part in (facts_of, short_hashes) for each in identities for name in part(each)
    ]
    return TextTable(
        ["", *(agent.name for agent in reliability.agents)],
        [[name, *(column.get(name, "-") for column in columns)] for name in dict.fromkeys(names)],
    )


def _gap_evidence(comparison: Comparison, looks: str, corrected: str) -> str:
    pair = f"{comparison.candidate} minus {comparison.baseline}"
    if comparison.difference is None:
        return f"{pair}: no task was scored for both."
    interval = ""
    if comparison.interval:
        low, high = (f"{bound * 100:+.1f}" for bound in comparison.interval)
        interval = f" (approximate 95% interval {low} to {high})"
    test = "exact" if comparison.exact else "sampled"
    return (
        f"{pair}: {comparison.difference * 100:+.1f} points{interval} on "
        f"{counted(comparison.tasks, 'task')}; {test} sign-flip test{looks}, "
        f"p = {comparison.p_value:.3g}{corrected}."
    )


def _flaky_share(agent: AgentReliability) -> str | None:
    """Only a task with two scored trials can show whether it is flaky."""
    repeated = sum(task.scored > 1 for task in agent.tasks)
    return f"{len(agent.flaky_tasks)} of {repeated}" if repeated else None


def agents_table(reliability: Reliability) -> TextTable:
    """A column for each agent. A row that is empty for all of them is left out."""
    k = reliability.trials
    rows: dict[str, Callable[[AgentReliability], str | None]] = {
        "Pass rate": lambda a: percent(a.pass_rate),
        "95% interval": lambda a: span(a.interval),
        "Trials passed": lambda a: f"{a.passes:,} of {a.scored:,}",
        "Unscored trials": lambda a: _tallied(a.unscored_outcomes) or "0",
        "Unscored attempts": lambda a: f"{a.lost_attempts:,}" if a.lost_attempts else None,
        f"pass@{k} (any of {k} passes)": lambda a: (
            _shown(a.pass_at_k[k], percent) if k > 1 else None
        ),
        f"pass^{k} (all {k} pass)": lambda a: _shown(a.pass_hat_k[k], percent) if k > 1 else None,
        "Flaky tasks": _flaky_share,
    }
    for cause, words in CAUSES.items():
        if any(cause in agent.causes for agent in reliability.agents):
            rows[f"Failed: {words}"] = _count_of(cause, lambda a: a.causes)
    for rule in dict.fromkeys(r for agent in reliability.agents for r in agent.policy_violations):
        rows[f"Broke {rule}"] = _count_of(rule, lambda a: a.policy_violations)
    rows |= {
        "Exited 0 on failed work": _false_successes,
        "Agent's time per trial": lambda a: _shown(a.agent_ms_per_trial, duration),
        "Time per success": lambda a: _shown(a.duration_ms_per_success, duration),
        "Cost per success": _cost_per_success,
        "Tokens per success": _tokens_per_success,
        "Cost reported in all": _cost_in_all,
        "Judge's mean score": _judge_score,
    }
    cells = {label: [cell(agent) for agent in reliability.agents] for label, cell in rows.items()}
    return TextTable(
        ["", *(agent.name for agent in reliability.agents)],
        [[label, *(cell or "-" for cell in row)] for label, row in cells.items() if any(row)],
    )


def by_k_table(reliability: Reliability) -> TextTable:
    """Past the first ten, only round values of k and the last."""
    last, agents = reliability.trials, reliability.agents
    shown = [k for k in (*range(1, 11), 20, 50, 100, 200, 500) if k < last]
    return TextTable(
        ["k", *(f"{agent.name} pass{sign}k" for sign in "^@" for agent in agents)],
        [
            [
                str(k),
                *(percent(agent.pass_hat_k[k]) for agent in agents),
                *(percent(agent.pass_at_k[k]) for agent in agents),
            ]
            for k in (*shown, last)
        ],
    )


def worst_first(reliability: Reliability) -> list[str]:
    """The ids of its tasks, by the share of their trials that passed."""
    passes: Counter[str] = Counter()
    trials: Counter[str] = Counter()
    for task in (task for agent in reliability.agents for task in agent.tasks):
        passes[task.id] += task.passes
        trials[task.id] += task.scored + task.unscored
    return sorted(trials, key=lambda task_id: passes[task_id] / trials[task_id])


def tasks_table(reliability: Reliability) -> TextTable:
    by_agent = [{task.id: task for task in agent.tasks} for agent in reliability.agents]
    return TextTable(
        ["Task", *(agent.name for agent in reliability.agents)],
        [
            [task_id, *(task_cell(tasks.get(task_id)) for tasks in by_agent)]
            for task_id in worst_first(reliability)
        ],
    )


def task_cell(task: TaskReliability | None) -> str:
    if task is None:
        return "-"
    flaky = " flaky" if 0 < task.passes < task.scored else ""
    unscored = f" ({task.unscored} unscored)" if task.unscored else ""
    return f"{task.passes}/{task.scored}{flaky}{unscored}"


def remarks(answer: Answer) -> list[str]:
    """What someone must know before they trust the figures."""
    trials = answer.trials
    told = ("not_run", "interrupted") if answer.batch.failures else ()  # By why the batch stopped.
    unscored = [
        t for t in trials if t.standing == "unscored" and t.outcome not in (*told, "task_broken")
    ]
    return [
        *_regrading(answer),
        *(failure.message for failure in answer.batch.failures),
        *_early_stop(answer),
        *map(_broken, answer.batch.broken_tasks),
        *_suspicions(answer.suspects),
        *_reasons("Unscored", [(t, t.reason) for t in unscored]),
        *_reasons("Never finished", [(t, t.reason) for t in _never_finished(trials)]),
        *_reasons("Broke a policy", [(t, _violation(t)) for t in trials if t.failed_policies]),
        *_reasons("Doubtful pass", answer.doubtful),
        *_reasons("Not judged", answer.unjudged),
        *weak_checks(answer.batch.tasks),
        *answer.batch.warnings,
    ]


def gate_line(gate: Gate) -> str:
    return f"Gate --{gate.name} {gate.status}: {gate.message}"


def _early_stop(answer: Answer) -> Iterator[str]:
    if why := answer.batch.stopped_early:
        if answer.batch.broken_tasks:  # That is found only once the trials are over.
            why += ", as it seemed before a task proved broken"
        caution = " A gap that is measured at an early stop tends to be overstated."
        yield (
            f"Stopped after round {answer.reliability.trials} of {answer.measurement.trials}: "
            f"{why}.{caution if 'settled' in why else ''}"
        )


def _broken(task: BrokenTask) -> str:
    logs = f" Its output is in {task.logs}." if task.logs else ""
    return (
        f"The task {task.task_id} is unscored: nobody passed it, and its reference solution fails "
        f"here too. {task.failure}{logs} Mend the task or this machine before you run it again."
    )


def _regrading(answer: Answer) -> list[str]:
    """What a regrade changed, and whose time and cost it reports."""
    if not (origin := answer.measurement.regrade):
        return []
    scored = [t.decisive for t in answer.trials if t.decisive and t.standing != "unscored"]
    pairs = [(a.regraded.outcome == "passed", a.outcome == "passed") for a in scored if a.regraded]
    sentences = [
        f"This regrades batch {short_id(origin.batch_id)}, and no agent ran. "
        f"Of {counted(len(pairs), 'trial')} checked again, {pairs.count((False, True)):,} went "
        f"from failed to passed, and {pairs.count((True, False)):,} from passed to failed."
    ]
    if kept := len(scored) - len(pairs):
        sentences.append(
            f"No check can undo a crash, a timeout or a broken policy, so {counted(kept, 'trial')} "
            "stayed failed."
        )
    sentences.append(
        "The agents' time, tokens and cost are that batch's, and were not spent again."
    )
    return [" ".join(sentences)]


def _suspicions(suspects: Sequence[Suspect]) -> list[str]:
    lines = []
    for suspect in suspects[:_MOST_REASONS]:
        tests = listed([shortened(name, 120) for name in suspect.tests], 3)
        lines.append(
            f"Suspect: nobody passed {suspect.task_id} in {counted(suspect.trials, 'trial')}"
            + (f", and {tests} never passed." if tests else ".")
        )
    if rest := [suspect.task_id for suspect in suspects[_MOST_REASONS:]]:
        lines.append(f"Suspect too: {listed(rest, 10)}.")
    if lines:
        lines[-1] += " Check that the prompt asks for all that the checks require."
        lines[-1] += " If you mend a check, `ariadne regrade` tries the same patches again."
    return lines


def _reasons(title: str, trials: Sequence[tuple[Trial, str | None]]) -> list[str]:
    """A line for each of the commonest reasons, by agent."""
    counts = Counter(
        (trial.agent, shortened(why or status_words(trial.outcome), 240)) for trial, why in trials
    )
    lines = [
        f"{title} ({agent}, {counted(count, 'trial')}): {why}"
        for (agent, why), count in counts.most_common(_MOST_REASONS)
    ]
    if rest := len(counts) - len(lines):
        lines.append(f"{title}: {counted(rest, 'other reason')}; see the HTML report.")
    return lines


def _never_finished(trials: Sequence[Trial]) -> list[Trial]:
    """Of agents that only ever crashed or timed out, which may be the fault of their set-up."""
    scored = [trial for trial in trials if trial.standing != "unscored"]
    working = {t.agent for t in scored if t.outcome not in ("agent_failed", "timeout")}
    return [trial for trial in scored if trial.agent not in working]


def _violation(trial: Trial) -> str | None:
    if trial.outcome == "policy_failed":
        return trial.reason
    return f"{', '.join(trial.failed_policies)}, besides this: {trial.reason}"


def _agent_sentence(agent: AgentReliability) -> str:
    tasks = [task for task in agent.tasks if task.scored]
    if not tasks:
        return f"No pass rate for {agent.name}: none of its trials was scored."
    rate = f"{percent(agent.pass_rate)} of the time (95% interval {span(agent.interval)})"
    gap = f", leaving out {counted(agent.unscored, 'unscored trial')}" if agent.unscored else ""
    if len(tasks) == 1:
        return f"{agent.name} passes {tasks[0].id} {rate}{gap}; that says nothing of other tasks."
    return f"{agent.name} passes {rate} over {counted(len(tasks), 'task')}{gap}."


def _count_of(
    name: str, counts: Callable[[AgentReliability], Mapping[str, int]]
) -> Callable[[AgentReliability], str]:
    return lambda agent: f"{counts(agent).get(name, 0):,}"


def _tallied(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {status_words(name)}" for name, count in counts.items())


def _shown(value: float | None, show: Callable[[float], str]) -> str | None:
    return None if value is None else show(value)


def _cost_in_all(agent: AgentReliability) -> str | None:
    cost = _shown(agent.cost_usd, dollars)
    return f"at least {cost}" if agent.cost_is_lower_bound else cost


def _cost_per_success(agent: AgentReliability) -> str | None:
    if agent.cost_usd_per_success_at_least:
        return f"at least {dollars(agent.cost_usd_per_success_at_least)}"
    return _shown(agent.cost_usd_per_success, dollars) or ("unknown" if agent.passes else None)


def _tokens_per_success(agent: AgentReliability) -> str | None:
    if agent.tokens_per_success_at_least:
        return f"at least {agent.tokens_per_success_at_least:,}"
    return _shown(agent.tokens_per_success, "{:,}".format)


def _false_successes(agent: AgentReliability) -> str | None:
    failures = agent.scored - agent.passes
    return f"{agent.false_successes:,} of {counted(failures, 'failure')}" if failures else None


def _judge_score(agent: AgentReliability) -> str | None:
    if (judge := agent.judge) is None:
        return None
    counts = {
        "scored": judge.scored,
        "disqualified": judge.disqualified,
        "not judged": judge.failed,
    }
    detail = _tallied({name: count for name, count in counts.items() if count})
    return f"{_shown(judge.mean_score, '{:.1f}'.format) or '-'} ({detail})" if detail else None
