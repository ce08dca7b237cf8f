"""The verdicts on a candidate against a baseline, and the sentences that give them."""

import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import product
from statistics import mean
from typing import Literal

from msgspec.structs import replace

from ariadne_kit.documents import Record
from ariadne_kit.text import counted

from . import paired
from .arms import Arm, Pair, Rules, on_equal_terms
from .estimates import ALPHA, Interval, Tally
from .looks import looks_at_passes
from .margin import MarginTest, margin_tests, pairs_needed
from .resources import RESOURCES, Ratio, compare_resources

Verdict = Literal["better", "worse", "inconclusive"]

# If no gap was seen, the advice on more tasks is worked out for a gap of this size.
_GAP_OF_INTEREST = 0.1
_ONE_LOOK = Rules()


class Comparison(Record, frozen=True, kw_only=True):
    baseline: str
    candidate: str
    difference: float | None
    """The candidate's pass rate minus the baseline's, over the tasks scored for both."""
    interval: Interval | None
    """An approximate interval for the difference, which plays no part in the verdict."""
    p_value: float
    """Adjusted by Holm's method where there are several comparisons."""
    verdict: Verdict
    withheld: bool
    """The unscored trials could change the verdict, so it is `inconclusive`."""
    raw_p_value: float
    exact: bool
    tasks: int
    better_on: int
    worse_on: int
    tied_on: int
    unscored: int
    more_tasks: int | None
    """About how many more tasks would settle an inconclusive verdict."""
    summary: str
    """The verdict on passing, as a sentence."""
    time: Ratio | None
    tokens: Ratio | None
    cost: Ratio | None
    margin: float | None = None
    no_worse: bool | None = None
    """Whether the candidate was shown not to be worse by `margin` or more, on these tasks."""
    no_worse_p_value: float | None = None
    no_worse_withheld: bool = False
    """It was not shown, but the unscored trials could change that."""
    differences: tuple[str, ...] | None = None
    """What differs between the two set-ups. None if one was not recorded."""
    conclusion: str | None = None
    """All verdicts in one sentence, if there is any beside that on passing."""

    @property
    def ratios(self) -> dict[str, Ratio]:
        return {name: ratio for name in RESOURCES if (ratio := getattr(self, name))}


def compare(given: Sequence[Pair], rules: Rules = _ONE_LOOK) -> tuple[Comparison, ...]:
    """One comparison for each pair. Each question is corrected over all pairs as one family."""
    found, pairs = compare_passes(given, rules), [on_equal_terms(*pair) for pair in given]
    tests = [None] * len(pairs) if rules.margin is None else margin_tests(pairs, rules)
    comparisons = []
    for each, ratios, test in zip(found, compare_resources(pairs, rules), tests, strict=True):
        whole = replace(each, **ratios)
        if test:
            whole = replace(
                whole,
                margin=rules.margin,
                no_worse=test.shown,
                no_worse_p_value=test.p_value,
                no_worse_withheld=test.could_be_shown and not test.shown,
            )
        comparisons.append(replace(whole, conclusion=_conclusion(whole, test, len(pairs))))
    return tuple(comparisons)


def compare_passes(given: Sequence[Pair], rules: Rules) -> list[Comparison]:
    """Only the verdicts on passing, which the sign-flip test alone decides."""
    caveats = [_caveat(*pair) for pair in given]
    pairs = [on_equal_terms(*pair) for pair in given]
    differences = [_differences(*pair) for pair in pairs]
    tests = [_test(pair, rules) for pair in pairs]
    adjusted = paired.holm([test.value for test in tests])
    imagined = _imagined_verdicts(pairs, rules)
    comparisons = []
    for index, (baseline, candidate) in enumerate(pairs):
        gaps = differences[index]
        verdict = _verdict(gaps, adjusted[index])
        withheld = any(verdicts[index] != verdict for verdicts in imagined)
        undecided = verdict == "inconclusive" and not withheld
        comparison = Comparison(
            baseline=baseline.name,
            candidate=candidate.name,
            difference=float(mean(gaps)) if gaps else None,
            interval=paired.difference_interval(gaps),
            p_value=adjusted[index],
            verdict="inconclusive" if withheld else verdict,
            withheld=withheld,
            raw_p_value=tests[index].value,
            exact=tests[index].exact,
            tasks=len(gaps),
            better_on=sum(gap > 0 for gap in gaps),
            worse_on=sum(gap < 0 for gap in gaps),
            tied_on=gaps.count(Fraction()),
            unscored=sum(a.unscored + b.unscored for a, b in _shared(baseline, candidate)),
            more_tasks=_more_tasks(gaps, baseline, len(pairs)) if undecided and gaps else None,
            summary="",
            time=None,
            tokens=None,
            cost=None,
        )
        summary = _sentence(comparison, len(pairs)) + caveats[index]
        comparisons.append(replace(comparison, summary=summary))
    return comparisons


def _test(pair: Pair, rules: Rules) -> paired.PValue:
    if not rules.planned_rounds:
        return paired.sign_flip(_differences(*pair))
    return paired.PValue(looks_at_passes(pair, rules).p_value)


def _caveat(baseline: Arm, candidate: Arm) -> str:
    for seen, unseen in ((baseline, candidate), (candidate, baseline)):
        if not unseen.commands_seen and seen.by_checks_alone().tasks != seen.tasks:
            return (
                f" This leaves out the forbidden commands that {seen.name} ran, "
                f"since those of {unseen.name} cannot be seen."
            )
    return ""


def _shared(baseline: Arm, candidate: Arm) -> list[tuple[Tally, Tally]]:
    theirs = candidate.tasks
    return [(tally, theirs[task]) for task, tally in baseline.tasks.items() if task in theirs]


def _differences(baseline: Arm, candidate: Arm) -> list[Fraction]:
    return [b.rate - a.rate for a, b in _shared(baseline, candidate) if a.scored and b.scored]


def _verdict(differences: Sequence[Fraction], p_value: float) -> Verdict:
    if p_value >= ALPHA:
        return "inconclusive"
    return "better" if sum(differences) > 0 else "worse"


def _imagined_verdicts(pairs: Sequence[Pair], rules: Rules) -> list[list[Verdict]]:
    """The verdicts if each side's unscored trials had all passed, or had all failed."""
    if not any(tally.unscored for pair in pairs for arm in pair for tally in arm.tasks.values()):
        return []

    worlds = []
    for first, second in product((True, False), repeat=2):
        filled = [(a.assuming(passed=first), b.assuming(passed=second)) for a, b in pairs]
        differences = [_differences(*pair) for pair in filled]
        p_values = paired.holm([_test(pair, rules).value for pair in filled])
        worlds.append(list(map(_verdict, differences, p_values)))
    return worlds


def _more_tasks(differences: Sequence[Fraction], baseline: Arm, family: int) -> int:
    tasks, differing = len(differences), sum(map(bool, differences))
    gap, deviation = abs(float(mean(differences))), paired.spread(differences)
    if not differing or tasks == 1:
        trials = max(tally.scored for tally in baseline.tasks.values())
        deviation = paired.typical_spread(trials)
    needed = paired.tasks_to_detect(gap or _GAP_OF_INTEREST, deviation, family)
    if gap:  # Ties tell the test nothing, and new tasks will tie as often as these.
        needed = max(needed, math.ceil(paired.fewest_tasks(family) * tasks / differing))
    return max(needed - tasks, 1) if gap or needed > tasks else 0


def _sentence(found: Comparison, family: int) -> str:
    sentence = _finding(found, family)
    if found.unscored and found.tasks and not found.withheld:
        return f"{sentence[:-1]} ({counted(found.unscored, 'unscored trial')} left out)."
    return sentence


def _finding(found: Comparison, family: int) -> str:
    candidate, baseline = found.candidate, found.baseline
    if found.withheld:
        return (
            f"No verdict on {candidate} against {baseline}: "
            f"{counted(found.unscored, 'unscored trial')} could change it."
        )
    if found.difference is None:
        return f"No verdict on {candidate} against {baseline}: no task was scored for both."
    size = f"{counted_points(found.difference)} {'more' if found.difference > 0 else 'less'} often"
    if found.verdict != "inconclusive":
        return (
            f"{candidate} is {'more' if found.verdict == 'better' else 'less'} reliable than "
            f"{baseline}: it passes {size}{_range(found)}, better on "
            f"{counted(found.better_on, 'task')}, worse on {found.worse_on}, "
            f"tied on {found.tied_on}."
        )
    more = counted(found.more_tasks or 0, "more task")
    if found.difference == 0:
        same = f"Inconclusive: {candidate} passed as often as {baseline}"
        gap = f"a gap of {counted_points(_GAP_OF_INTEREST)}"
        if not found.more_tasks:
            return f"{same}, on enough tasks that {gap} would probably have shown."
        return f"{same}, which does not show them equal; about {more} would reveal {gap}."
    differing, fewest = found.better_on + found.worse_on, paired.fewest_tasks(family)
    doubt = "that could be chance"
    if differing < fewest:
        doubt = f"they differ on only {counted(differing, 'task')} and a verdict takes {fewest}"
    return (
        f"Inconclusive: {candidate} passed {size} than {baseline}, but {doubt}; "
        f"about {more} would settle a gap of that size."
    )


def _range(found: Comparison) -> str:
    if found.interval is None:
        return ""
    low, high = sorted(bound if found.verdict == "better" else -bound for bound in found.interval)
    return f" (approximately {round(low * 100)} to {round(high * 100)})"


def _conclusion(found: Comparison, test: MarginTest | None, family: int) -> str | None:
    verdicts = {
        name: ratio for name, ratio in found.ratios.items() if ratio.verdict != "inconclusive"
    }
    if not verdicts and not test:
        return None
    *most, last = (_standing(found), *(ratio.in_words(name) for name, ratio in verdicts.items()))
    sentence = f"{', '.join(most)}, and {last}." if most else f"{last}."
    return (
        f"{sentence} {_why_not_shown(found, test, family)}" if test and not test.shown else sentence
    )


def _standing(found: Comparison) -> str:
    candidate, baseline = found.candidate, found.baseline
    if found.margin is None:
        if found.verdict == "inconclusive":
            return f"{candidate} was not shown to be more or less reliable than {baseline}"
        way = "more" if found.verdict == "better" else "less"
        return f"{candidate} is {way} reliable than {baseline}"
    margin = in_points(found.margin)
    if found.verdict == "worse":
        size = f"but by under {margin}" if found.no_worse else f"perhaps by {margin} or more"
        return f"{candidate} is less reliable than {baseline}, {size} on these tasks"
    if not found.no_worse:
        return f"{candidate} may be worse than {baseline} by {margin} or more on these tasks"
    how = "indeed more reliable" if found.verdict == "better" else f"within a margin of {margin}"
    return f"{candidate} is no worse than {baseline} on these tasks, {how}"


def _why_not_shown(found: Comparison, test: MarginTest, family: int) -> str:
    assert found.margin is not None
    if found.no_worse_withheld:
        return f"{counted(found.unscored, 'unscored trial')} could rule out such a loss."
    if found.difference is not None and found.difference <= -found.margin + 1e-9:
        return f"It passed {counted_points(found.difference)} less often."
    needed = None if found.unscored else pairs_needed(test.counts, found.margin, ALPHA / family)
    if needed is None:
        return "These trials cannot rule out such a loss."
    trials = math.ceil(max(needed, sum(test.counts) + 1) / found.tasks)
    return f"Ruling out such a loss would take about {counted(trials, 'trial')} of each task."


def in_points(margin: float) -> str:
    """A margin as it was given, such as `2.5 points`."""
    points = round(margin * 100, 6)
    return f"{points:g} point{'' if points == 1 else 's'}"


def counted_points(difference: float) -> str:
    """The size of a difference between two rates, such as `15 points`."""
    points = round(abs(difference) * 100)
    return counted(points, "point") if points else "under 1 point"
