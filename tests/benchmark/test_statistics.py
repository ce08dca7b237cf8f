from fractions import Fraction
from itertools import product
from math import comb
from random import Random

import pytest
from hypothesis import given, settings, strategies as st

from ariadne_kit.benchmark import paired
from ariadne_kit.benchmark.arms import Arm, Scored
from ariadne_kit.benchmark.comparison import compare
from ariadne_kit.benchmark.estimates import Tally, pass_at_k, pass_hat_k, pass_rate, t_quantile
from ariadne_kit.views.benchmark import percent

A = [5, 5, 4, 4, 3, 2, 1, 0, 0, 0, 5, 1]
B = [5, 5, 5, 5, 4, 4, 2, 1, 0, 0, 5, 3]


def tallies(passes, scored=5):
    return [each if isinstance(each, Tally) else Tally(each, scored) for each in passes]


def arm(name, passes, scored=5):
    rows = ([Scored(at < c) for at in range(n)] + [None] * u for c, n, u in tallies(passes, scored))
    return Arm(name, {f"t{task}": row for task, row in enumerate(rows)})


def contest(first, second, scored=5):
    [comparison] = compare([(arm("A", first, scored), arm("B", second, scored))])
    return comparison


def digits(values, places=4):
    return [round(value, places) for value in values]


def test_one_task_with_seven_passes_in_ten():
    task = [Tally(7, 10)]
    assert digits((pass_at_k(task, k).value for k in (1, 3, 5)), 6) == [0.7, 0.991667, 1.0]
    assert digits((pass_hat_k(task, k).value for k in (1, 3, 5)), 6) == [0.7, 0.291667, 0.083333]
    assert digits(pass_rate(task).interval) == [0.3968, 0.8922]
    assert digits(pass_rate([Tally(5, 5)]).interval) == [0.5655, 1]


def test_pass_hat_k_is_unbiased():
    chances = (comb(10, c) * 0.7**c * 0.3 ** (10 - c) for c in range(11))
    expected = sum(chance * pass_hat_k([Tally(c, 10)], 3).value for c, chance in enumerate(chances))
    assert expected == pytest.approx(0.343)


@pytest.mark.parametrize(
    ("passes", "figures"),
    [(A, [0.5, 0.2675, 0.7325, 0.675, 0.325]), (B, [0.65, 0.3894, 0.8439, 0.7917, 0.4917])],
)
def test_twelve_tasks_with_five_trials(passes, figures):
    tasks = tallies(passes)
    rate, interval = pass_rate(tasks)
    assert (
        digits([rate, *interval, pass_at_k(tasks, 3).value, pass_hat_k(tasks, 3).value]) == figures
    )


def test_pairing_finds_what_overlapping_intervals_hide():
    found = contest(A, B)
    assert (found.difference, digits(found.interval)) == (0.15, [0.0542, 0.2458])
    assert (found.p_value, found.verdict) == (0.015625, "better")
    assert found.summary == (
        "B is more reliable than A: it passes 15 points more often (approximately 5 to 25), "
        "better on 7 tasks, worse on 0, tied on 5."
    )
    assert contest(B, A).summary == (
        "B is less reliable than A: it passes 15 points less often (approximately 5 to 25), "
        "better on 0 tasks, worse on 7, tied on 5."
    )


def test_k_counts_only_the_tasks_with_that_many_scored_trials():
    tasks = [Tally(3, 3), Tally(0, 2, 1), Tally(0, 0, 3)]
    assert [pass_hat_k(tasks, k).value for k in (1, 2, 3, 4)] == [0.5, 0.5, 1.0, None]
    assert pass_at_k(tasks, 4) == pass_rate([Tally(0, 0, 3)]) == (None, None)


def test_tasks_that_all_agree_count_as_one_trial_each():
    assert pass_rate(tallies([5] * 10)).interval == pass_rate(tallies([1] * 10, 1)).interval
    assert digits(pass_rate(tallies([5] * 10)).interval) == [0.6615, 1]
    found = contest([0] * 6, [5] * 6)
    assert (found.verdict, found.p_value, found.interval) == ("better", 0.03125, None)


def test_quantiles_agree_with_scipy():
    from scipy.special import stdtrit

    for degrees, level in product((1, 2, 3, 4, 11, 29, 250, 2001), (0.8, 0.975, 0.9999)):
        assert t_quantile(level, degrees) == pytest.approx(stdtrit(degrees, level), rel=1e-9)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.fractions(-1, 1, max_denominator=12), max_size=8))
def test_the_sign_flip_test_counts_every_flip(differences):
    flips = [sum(flip) for flip in product(*((d, -d) for d in differences))]
    as_far = sum(abs(total) >= abs(sum(differences)) for total in flips)
    assert paired.sign_flip(differences) == (as_far / len(flips), True)


def test_halves_and_samples_agree_with_the_whole_count(monkeypatch):
    dice = Random(1)
    differences = [Fraction(dice.randint(-4, 6), dice.choice((7, 11, 13, 17))) for _ in range(14)]
    whole = paired.sign_flip(differences)
    monkeypatch.setattr(paired, "_MOST_SUMS", 200)
    assert paired.sign_flip(differences) == whole
    monkeypatch.setattr(paired, "_MOST_SUMS", 2)
    assert paired.sign_flip(differences) == (pytest.approx(whole.value, abs=0.01), False)


def test_holm_makes_each_of_several_comparisons_harder_to_win():
    assert paired.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    baseline = arm("A", [0] * 6)
    found = compare([(baseline, arm("B", [5] * 6)), (baseline, arm("C", [0] * 6))])
    assert (found[0].raw_p_value, found[0].p_value) == (0.03125, 0.0625)
    assert (found[0].verdict, found[0].more_tasks) == ("inconclusive", 1)
    assert [paired.fewest_tasks(family) for family in (1, 2, 3, 4)] == [6, 7, 7, 8]


def test_what_a_number_of_tasks_can_detect():
    assert paired.typical_spread(5) == pytest.approx(0.3)
    gaps = [paired.detectable_gap(tasks, 0.3) for tasks in (10, 20, 50, 100)]
    assert digits(gaps, 2) == [0.3, 0.2, 0.12, 0.08]
    assert [paired.tasks_to_detect(gap, 0.3) for gap in (0.9, 0.3, 0.1)] == [6, 10, 73]
    assert paired.tasks_to_detect(0.001, 0.3) == pytest.approx((2.8 * 300) ** 2, rel=0.002)


def test_an_inconclusive_verdict_says_what_would_settle_it():
    assert contest([0] * 5, [5] * 5).summary == (
        "Inconclusive: B passed 100 points more often than A, but they differ on only 5 tasks and "
        "a verdict takes 6; about 1 more task would settle a gap of that size."
    )
    noisy = contest([2] * 8, [5, 4, 1, 3, 0, 4, 3, 1])
    # (2.80 * 0.354 / 0.125) ** 2 is 63, two more for so few, less the 8 that there are.
    assert (noisy.verdict, noisy.more_tasks) == ("inconclusive", 57)
    assert "does not show them equal; about 61 more tasks" in contest(A, A).summary
    assert "would probably have shown" in contest(A * 10, A * 10).summary


def test_a_verdict_is_withheld_only_if_unscored_trials_could_change_it():
    fragile = contest([0] * 5 + [Tally(0, 1, 4)], [5] * 5 + [1])
    assert (fragile.p_value, fragile.verdict, fragile.withheld) == (0.03125, "inconclusive", True)
    assert fragile.summary == "No verdict on B against A: 4 unscored trials could change it."
    sturdy = contest([0] * 5 + [Tally(0, 4, 1)], [5] * 6)
    assert (sturdy.verdict, sturdy.withheld, sturdy.unscored) == ("better", False, 1)
    assert sturdy.summary.endswith("tied on 0 (1 unscored trial left out).")
    absent = contest([5] * 6, [Tally(0, 0, 5)] * 6)
    assert (absent.difference, absent.withheld, absent.more_tasks) == (None, True, None)


def test_a_near_miss_is_never_shown_as_all_or_nothing():
    rates = (0, 0.001, 0.325, 0.675, 0.999, 1, None)
    assert [percent(rate) for rate in rates] == ["0%", "<1%", "33%", "68%", ">99%", "100%", "-"]
