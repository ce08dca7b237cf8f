"""Are the benchmark's statistics honest? A seeded simulation, through the code that it runs.

Coverage: how often the 95% interval holds the true pass rate, with five trials of each task.
False winners: how often one of several identical agents is called better or worse than the first.
"""

import argparse
import random
import sys

from ariadne_kit.benchmark.arms import Arm, Rules, Scored
from ariadne_kit.benchmark.comparison import compare_passes
from ariadne_kit.benchmark.estimates import Tally, pass_rate, wilson

TRIALS = 5
LEAST_COVERAGE = 0.93
MOST_FALSE_WINNERS = 0.05
DIFFICULTIES = ((0.5, 0.5), (1.8, 0.2))
# Tasks, agents, and the share of trials that an outage leaves unscored.
CONTESTS = ((12, 2, 0), (40, 2, 0), (100, 2, 0), (20, 2, 0.02), (20, 4, 0))


def tally(dice, rate, lost=0.0):
    scored = sum(dice.random() >= lost for _ in range(TRIALS)) if lost else TRIALS
    return Tally(sum(dice.random() < rate for _ in range(scored)), scored, TRIALS - scored)


def trials(dice, rate, lost):
    passes, scored, unscored = tally(dice, rate, lost)
    return [Scored(at < passes) for at in range(scored)] + [None] * unscored


def coverage(dice, shape, tasks, suites):
    """Of our interval, and of the one that pools all trials as if they were independent."""
    truth, ours, pooled = shape[0] / sum(shape), 0, 0
    for _ in range(suites):
        rate, (low, high) = pass_rate([tally(dice, dice.betavariate(*shape)) for _ in range(tasks)])
        ours += low <= truth <= high
        low, high = wilson(rate, tasks * TRIALS)
        pooled += low <= truth <= high
    return ours / suites, pooled / suites


def false_winners(dice, shape, tasks, agents, lost, suites):
    wrong = 0
    for _ in range(suites):
        rates = [dice.betavariate(*shape) for _ in range(tasks)]
        first, *others = (
            Arm(str(agent), {str(at): trials(dice, rate, lost) for at, rate in enumerate(rates)})
            for agent in range(agents)
        )
        found = compare_passes([(first, other) for other in others], Rules())
        wrong += any(comparison.verdict != "inconclusive" for comparison in found)
    return wrong / suites


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suites", type=int, default=20_000, help="for each cell of coverage")
    parser.add_argument("--contests", type=int, default=2_000, help="for each row of false winners")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    dice, verdicts = random.Random(options.seed), []

    def report(line, met):
        verdicts.append(met)
        print(f"  {line}: {'met' if met else 'MISSED'}", flush=True)

    print(f"Coverage over {options.suites:,} suites; target at least {LEAST_COVERAGE:.0%}")
    for shape in DIFFICULTIES:
        for tasks in (5, 12, 30):
            ours, pooled = coverage(dice, shape, tasks, options.suites)
            line = f"Beta{shape}, {tasks:>3} tasks  {ours:.1%} (pooled Wilson {pooled:.1%})"
            report(line, ours >= LEAST_COVERAGE)
    print(
        f"False winners in {options.contests:,} contests; target at most {MOST_FALSE_WINNERS:.0%}"
    )
    for shape in DIFFICULTIES:
        for tasks, agents, lost in CONTESTS:
            share = false_winners(dice, shape, tasks, agents, lost, options.contests)
            line = (
                f"Beta{shape}, {tasks:>3} tasks, {agents} agents, {lost:.0%} unscored  {share:.1%}"
            )
            report(line, share <= MOST_FALSE_WINNERS)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
