"""Are early stopping, "no worse" and the verdicts on cost honest? A seeded simulation.

Trials are drawn round by round. The functions that `ariadne benchmark` calls then decide when to
stop, and what the answer is. Pass rates follow Beta(0.5, 0.5), so most tasks are easy or hard.
"""

import argparse
import math
import os
import random
import sys
from functools import partial

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # More only spin, on matrices this small.

from ariadne_kit.benchmark.arms import Arm, Rules, Scored
from ariadne_kit.benchmark.comparison import compare
from ariadne_kit.benchmark.stopping import why_stop

LEVEL = 0.05
MARGIN = 0.1


def drawn(dice, tasks):
    return [dice.betavariate(0.5, 0.5) for _ in range(tasks)]


def identical(dice, tasks=30, agents=2):
    return [drawn(dice, tasks)] * agents


def apart(dice, gap, tasks=30):
    """The candidate is better by exactly `gap` on average, most of all on the hard tasks."""
    rates = drawn(dice, tasks)
    share = gap / (1 - sum(rates) / tasks)
    return [rates, [rate + share * (1 - rate) for rate in rates]]


def worse_evenly(dice):
    return apart(dice, MARGIN)[::-1]


def worse_on_a_few(dice, tasks=30, others=None):
    """The candidate always fails a tenth of the tasks, which the baseline always passes."""
    few = round(tasks * MARGIN)
    rest = drawn(dice, tasks - few) if others is None else [others] * (tasks - few)
    return [[1] * few + rest, [0] * few + rest]


def worse_rarely(dice, tasks=10):
    """The baseline never fails, so that a run of ties is at its likeliest."""
    return [[1] * tasks, [1 - MARGIN] * tasks]


def passes_only(dice, rate, size):
    return Scored(dice.random() < rate)


def with_spending(dice, rate, size, *, timed_only=False):
    """A failure takes far more than a pass, so that stopping on passes could bias the costs."""
    passed = dice.random() < rate
    work = size * dice.lognormvariate(0, 0.4) * (1 if passed else 3)
    time, tokens, cost = (work * dice.lognormvariate(0, 0.3) for _ in range(3))
    return Scored(passed, False, time) if timed_only else Scored(passed, False, time, tokens, cost)


def contest(dice, rates, trials, *, margin=None, early=False, lost=0.0, draw=passes_only):
    """Its comparisons, and the share of the trials that it ran."""
    rules, sizes = Rules(margin, trials if early else None), [dice.expovariate(1) for _ in rates[0]]
    seen = [{str(task): [] for task in range(len(sizes))} for _ in rates]
    for done in range(1, trials + 1):
        for rounds, own in zip(seen, rates, strict=True):
            for results, rate, size in zip(rounds.values(), own, sizes, strict=True):
                results.append(None if lost and dice.random() < lost else draw(dice, rate, size))
        if early and done < trials and why_stop(pairs_of(seen), rules):
            break
    return compare(pairs_of(seen), rules), done / trials


def pairs_of(seen):
    first, *others = (Arm(str(agent), rounds) for agent, rounds in enumerate(seen))
    return [(first, other) for other in others]


def has_winner(found):
    return found.verdict != "inconclusive"


def is_no_worse(found):
    return found.no_worse


def has_ratio_verdict(found):
    return any(ratio.verdict != "inconclusive" for ratio in found.ratios.values())


class Simulation:
    def __init__(self, seed, contests):
        self.seed, self.contests, self.missed = seed, contests, False

    def run(self, world, says, trials=10, **options):
        """How often some comparison says so, and the mean share of the trials that were run."""
        said = ran = 0
        for number in range(self.contests):
            # A seed for each, so that two rules are tried on the very same trials.
            dice = random.Random(f"{self.seed} {number}")
            found, share = contest(dice, world(dice), trials, **options)
            said, ran = said + any(map(says, found)), ran + share
        return said / self.contests, ran / self.contests

    def report(self, line, met=None):
        self.missed |= met is False
        print(f"  {line}{'' if met is None else ': met' if met else ': MISSED'}", flush=True)

    def bounded(self, name, world, says, **options):
        share, ran = self.run(world, says, **options)
        early = f", early stopping ({ran:.0%} of the trials)" if options.get("early") else ""
        # An exact test is wrong just 5% of the time, so half of all samples show a little more.
        error = math.sqrt(LEVEL * (1 - LEVEL) / self.contests)
        if LEVEL < share <= LEVEL + 2 * error:
            self.report(f"{name}{early}  {share:.1%}: over, by less than two standard errors")
        else:
            self.report(f"{name}{early}  {share:.1%}", share <= LEVEL)


def winners(simulation):
    print(f"A winner among identical agents; target at most {LEVEL:.0%}")
    bounded = partial(simulation.bounded, says=has_winner, early=True)
    bounded("2 agents", identical)
    bounded("4 agents", partial(identical, agents=4))
    bounded("2 agents, 12 tasks of 20 trials", partial(identical, tasks=12), trials=20)
    bounded("2 agents, 2% unscored", identical, lost=0.02)


def savings(simulation):
    print("Early stopping; targets at most 35% of the trials, and at most 5 points of power lost")
    found, ran = simulation.run(partial(apart, gap=0.2), has_winner, early=True)
    simulation.report(
        f"A gap of 20 points  found {found:.1%}, {ran:.1%} of the trials", ran <= 0.35
    )
    once, _ = simulation.run(partial(apart, gap=0.1), has_winner)
    found, ran = simulation.run(partial(apart, gap=0.1), has_winner, early=True)
    line = f"A gap of 10 points  found {found:.1%} (one look {once:.1%}), {ran:.1%} of the trials"
    simulation.report(line, once - found <= 0.05)


def margins(simulation):
    print(f"No worse, though worse by exactly the margin of 10 points; target at most {LEVEL:.0%}")
    worlds = {
        "On all tasks": worse_evenly,
        "On 3 tasks of 30": worse_on_a_few,
        "On 3 tasks of 30, the rest always passed": partial(worse_on_a_few, others=1),
        "Than a baseline that never fails, 10 tasks": worse_rarely,
    }
    for name, world in worlds.items():
        for early in (False, True):
            simulation.bounded(name, world, is_no_worse, margin=MARGIN, early=early)
    print("No worse, when it is as good")
    for tasks, trials in ((100, 1), (10, 10), (1, 100)):
        (found,), _ = contest(random.Random(0), [[1] * tasks] * 2, trials, margin=MARGIN)
        simulation.report(f"100 tied pairs, as {tasks} × {trials}", found.no_worse)
    for early in (False, True):
        shown, ran = simulation.run(identical, is_no_worse, margin=MARGIN, early=early)
        simulation.report(f"Identical agents  {shown:.1%}, {ran:.0%} of the trials")


def spending(simulation):
    print(f"A verdict on time, tokens or cost between equal set-ups; target at most {LEVEL:.0%}")
    bounded = partial(simulation.bounded, says=has_ratio_verdict, draw=with_spending)
    bounded("2 agents", identical)
    bounded("2 agents", identical, early=True)
    bounded("2 agents, with a margin", identical, early=True, margin=MARGIN)
    bounded("4 agents, 5 trials", partial(identical, agents=4), trials=5)
    timed = partial(with_spending, timed_only=True)
    bounded("2 agents, only time known", identical, draw=timed)
    bounded("2 agents, only time known", identical, draw=timed, early=True)


def main():
    parts = {part.__name__: part for part in (winners, savings, margins, spending)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts, action="append", help="repeatable")
    parser.add_argument("--contests", type=int, default=1_000, help="for each row")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    simulation = Simulation(options.seed, options.contests)
    print(
        f"{options.contests:,} contests a row, of 30 tasks and 10 trials unless it says otherwise"
    )
    for name in options.only or parts:
        parts[name](simulation)
    return int(simulation.missed)


if __name__ == "__main__":
    sys.exit(main())
