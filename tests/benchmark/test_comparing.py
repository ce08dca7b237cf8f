"""Early stopping, the margin, and the verdicts on time, tokens and cost."""

import itertools
import math
import random
from fractions import Fraction

import pytest

from ariadne_kit.benchmark import paired
from ariadne_kit.benchmark.arms import Arm, Rules, Scored
from ariadne_kit.benchmark.comparison import compare
from ariadne_kit.benchmark.gates import no_worse_gate
from ariadne_kit.benchmark.looks import Looks
from ariadne_kit.benchmark.margin import PairCounts, margin_p_value
from ariadne_kit.benchmark.stopping import why_stop
from ariadne_kit.views.benchmark import ratio_evidence

PASS, FAIL = Scored(True), Scored(False)


def arm(name, rows):
    return Arm(name, {str(task): row for task, row in enumerate(rows)})


def pair(old, new):
    return [(arm("A", old), arm("B", new))]


def costing(*costs):
    return [[Scored(True, cost=cost)] for cost in costs]


def test_one_look_is_the_exact_sign_flip_test():
    differences = [0, 0, 1, 1, 1, 2, 1, 1, 0, 0, -1, 2, 3]
    exact = paired.sign_flip([Fraction(each) for each in differences]).value
    assert Looks([[each / 7 for each in differences]], [1]).p_value == exact


def test_over_all_signs_the_looks_together_reject_no_more_often_than_their_level():
    dice = random.Random(0)
    tasks = [list(itertools.accumulate(dice.gauss(0, 1) for _ in range(4))) for _ in range(8)]

    def is_ever_rejected(signs):
        flipped = [[sign * each for each in task] for sign, task in zip(signs, tasks, strict=True)]
        rounds, spent = list(zip(*flipped, strict=True)), [0.25, 0.5, 0.75, 1]
        return any(Looks(rounds[:n], spent[:n]).rejects(0.1) for n in (1, 2, 3, 4))

    assert sum(map(is_ever_rejected, itertools.product([1], *[(1, -1)] * 7))) == int(0.1 * 128)


@pytest.mark.parametrize(("win", "loss"), [(0, 0.1), (0.02, 0.12), (0.2, 0.3)])
def test_the_exact_chance_of_a_false_no_worse_is_within_the_level(win, loss):
    pairs, chance = 60, 0
    for wins in range(pairs + 1):
        for losses in range(pairs + 1 - wins):
            ties = pairs - wins - losses
            if margin_p_value(PairCounts(wins, ties, losses), 0.1, pairs) < 0.05:
                ways = math.comb(pairs, wins) * math.comb(pairs - wins, losses)
                chance += ways * win**wins * loss**losses * (1 - win - loss) ** ties
    assert 0 < chance < 0.05


@pytest.mark.parametrize(("tasks", "trials", "shown"), [(10, 10, True), (4, 7, False)])
def test_a_hundred_ties_satisfy_ten_points_and_no_valid_test_takes_28(tasks, trials, shown):
    rows = [[PASS] * trials] * tasks
    [found] = compare(pair(rows, rows), Rules(margin=0.1))
    assert (found.no_worse, no_worse_gate(found).status) == (shown, "passed" if shown else "failed")
    assert found.conclusion == (
        "B is no worse than A on these tasks, within a margin of 10 points."
        if shown
        else "B may be worse than A by 10 points or more on these tasks. "
        "Ruling out such a loss would take about 8 trials of each task."
    )


def test_tasks_that_the_candidate_cannot_be_scored_on_do_not_count_as_ties():
    rows = [[PASS] * 10] * 10
    [found] = compare(pair(rows, [[None] * 10] * 2 + rows[2:]), Rules(margin=0.1))
    assert (found.no_worse, no_worse_gate(found).status) == (False, "undecided")
    assert found.conclusion.endswith("20 unscored trials could rule out such a loss.")


def test_the_closing_sentence_joins_the_verdicts():
    old = [[Scored(True, False, 100 + task, 50, 1.0)] * 10 for task in range(10)]
    new = [[Scored(True, False, 105, 150, 0.6)] * 10] * 10
    [found] = compare(pair(old, new), Rules(margin=0.1))
    assert found.conclusion == (
        "B is no worse than A on these tasks, within a margin of 10 points, costs 40% less, "
        "and uses 3.0 times as many tokens."
    )
    assert (found.cost.interval, found.cost.p_value) == (None, 3 * 2 / 2**10)
    assert found.time.interval[0] < 1 < found.time.interval[1]


def test_with_a_margin_the_closing_sentence_still_gives_a_verdict_on_passing():
    good, bad = [[PASS] * 2] * 8, [[FAIL] * 2] * 8
    better, worse = (compare(pair(*sides), Rules(0.1))[0] for sides in ((bad, good), (good, bad)))
    assert better.conclusion == "B is no worse than A on these tasks, indeed more reliable."
    assert worse.conclusion.startswith("B is less reliable than A, perhaps by 10 points or more")


def test_the_three_are_corrected_as_one_family():
    old, new = ([[Scored(True, False, size, size, size)]] * 6 for size in (2, 1))
    [found] = compare(pair(old, new))
    assert (found.cost.verdict, found.conclusion) == ("inconclusive", None)
    [found] = compare(pair(costing(9, 10, 11), costing(1, 1, 1)))
    assert "inconclusive by the test, which is stricter" in ratio_evidence(
        found, "cost", found.cost
    )
    [found] = compare(pair(costing(*[2] * 6), costing(*[1] * 6)))
    assert (found.cost.verdict, found.time, found.tokens) == ("lower", None, None)


def test_a_cost_that_is_unknown_never_helps_the_side_that_looks_cheaper():
    dear, cheap = costing(*[2] * 10), costing(*[1] * 7, None, None, None)
    for old, new in ((dear, cheap), (cheap, dear)):
        [found] = compare(pair(old, new))
        assert (found.cost.verdict, found.cost.tasks, found.cost.unknown) == ("inconclusive", 7, 3)
    [found] = compare(pair(costing(*[2] * 7, None, None, None), costing(*[1] * 10)))
    assert found.cost.verdict == "lower"


def test_the_closing_sentence_says_when_the_bill_goes_the_other_way():
    old, new = costing(*[1] * 11, 100), costing(*[0.5] * 11, 120)
    assert compare(pair(old, new))[0].conclusion.endswith(
        "costs 46% less on a typical task but more in all."
    )
    assert compare(pair(new, old))[0].conclusion.endswith("more on a typical task but less in all.")


def test_what_is_free_has_a_ratio_of_nothing_or_none():
    free, paid = costing(*[0] * 7), costing(*[1] * 7)
    found = [compare(pair(*sides))[0] for sides in ((paid, free), (free, paid), (free, free))]
    assert [each.cost.ratio for each in found] == [0, None, 1]
    assert [each.cost.in_words("cost") for each in found[:2]] == ["costs 100% less", "costs more"]
    assert found[2].conclusion is None


def stops(old, *others, margin=None, gate=False):
    """The round after which it stops, and why. Every round of ten goes as the lists say."""
    for done in range(1, 10):
        first, *rest = (
            arm(name, [[trial] * done for trial in side])
            for name, side in zip("ABC", (old, *others), strict=False)
        )
        if why := why_stop([(first, other) for other in rest], Rules(margin, 10, gate)):
            return done, why
    return None


def test_it_stops_once_every_comparison_is_settled_or_out_of_reach():
    good, bad = [PASS] * 8, [FAIL] * 8
    # The best that 8 tasks can give is 1 in 128, and each round may spend a tenth of 5%.
    assert stops(bad, good) == (2, "the answer was settled")
    assert stops(bad, good, good) == (4, "the answer was settled")
    assert stops(good, good) == (3, "a verdict was out of reach")
    assert stops(bad[:5], good[:5]) == (1, "a verdict was out of reach")
    assert stops(bad, good, bad) == (
        4,
        "a verdict was out of reach for C, and the rest was settled",
    )
    assert stops([*bad[:6], None, None], [*good[:6], None, None]) is None


def test_a_margin_does_not_stop_it_before_the_regression_gate_could_fire():
    good, bad = [PASS] * 8, [FAIL] * 8
    assert stops(good, bad, margin=0.1, gate=True)[0] == stops(good, bad)[0] == 2
    assert stops(good, good, margin=0.3, gate=True) == stops(good, good, margin=0.3)


def test_with_a_margin_only_that_question_stops_it():
    good, bad = [PASS] * 8, [FAIL] * 8
    assert stops(good, good, margin=0.1) == (5, "the answer was settled")
    assert stops(good, bad, margin=0.1) == (1, "'no worse' was out of reach")
    many, one_in_three = [PASS] * 30, [FAIL] * 10 + [PASS] * 20
    assert stops(many, one_in_three)[0] == 1
    assert stops(many, one_in_three, margin=0.45)[0] > 1
