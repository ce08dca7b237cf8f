"""Works out where the marks of a benchmark's charts go. The template draws them."""

import math
from collections.abc import Callable, Iterable, Mapping
from statistics import fmean
from typing import NamedTuple

from ariadne_kit.agent import Usage
from ariadne_kit.benchmark.answer import Answer
from ariadne_kit.benchmark.comparison import Comparison
from ariadne_kit.benchmark.estimates import Interval
from ariadne_kit.benchmark.reliability import AgentReliability, Reliability
from ariadne_kit.records.spending import dollars
from ariadne_kit.text import duration
from ariadne_kit.views.benchmark import multiple, percent, ratio_span, span

COLOURS = 6
_MOST_TICKS = 10
_RATIO_TONES = {"lower": "good", "higher": "bad", "inconclusive": "idle"}


class Range(NamedTuple):
    """A point and its interval on a line."""

    label: str
    colour: str
    at: float | None
    ends: Interval | None
    figure: str
    detail: str


class Plot(NamedTuple):
    """The area inside a chart's axes, in the units of its view box."""

    trials: int
    left: int = 44
    right: int = 516
    top: int = 10
    bottom: int = 210

    def x(self, k: float) -> float:
        return round(self.left + (self.right - self.left) * (k - 1) / (self.trials - 1), 1)

    def y(self, rate: float) -> float:
        return round(self.bottom - (self.bottom - self.top) * rate, 1)

    @property
    def ticks(self) -> list[int]:
        step = next(s for s in (1, 2, 5, 10, 20, 50, 100) if self.trials <= s * _MOST_TICKS)
        return sorted({1, *range(step, self.trials + 1, step)})

    def points(self, *sides: Iterable[tuple[int, float]]) -> str:
        """Rates by k, as the points of an SVG line."""
        return " ".join(f"{self.x(k)},{self.y(rate)}" for side in sides for k, rate in side)

    def band(self, intervals: Mapping[int, Interval | None]) -> str:
        """Their outline: along the upper ends, and back along the lower."""
        known = [(k, interval) for k, interval in intervals.items() if interval]
        uppers, lowers = ([(k, interval[end]) for k, interval in known] for end in (1, 0))
        return self.points(uppers, reversed(lowers))


def colour(place: int) -> str:
    return f"series-{place % COLOURS}"


class Ranges(NamedTuple):
    rows: list[Range]
    labels: list[str]
    """Of the axis, at each quarter."""
    along: Callable[[float], float]
    """How far along the line a value is, from 0 to 1."""


def rate_ranges(reliability: Reliability) -> Ranges:
    rows = [
        Range(
            label=agent.name,
            colour=colour(place),
            at=agent.pass_rate,
            ends=agent.interval,
            figure=percent(agent.pass_rate),
            detail=span(agent.interval) if agent.interval else "none scored",
        )
        for place, agent in enumerate(reliability.agents)
    ]
    return Ranges(rows, ["0%", "25%", "50%", "75%", "100%"], lambda rate: rate)


def difference_ranges(reliability: Reliability) -> Ranges:
    rows = [
        Range(
            label=f"{each.candidate} − {each.baseline}",
            colour=tone(each),
            at=each.difference,
            ends=each.interval,
            figure="-" if each.difference is None else f"{each.difference * 100:+.0f}",
            detail=" to ".join(f"{bound * 100:+.0f}" for bound in each.interval or ()),
        )
        for each in reliability.comparisons
    ]
    bounds = [abs(bound) * 100 for row in rows for bound in row.ends or [row.at or 0]]
    reach = next(reach for reach in (20, 40, 60, 100) if reach >= max(bounds, default=0))
    labels = [f"−{reach}", f"−{reach // 2}", "0", f"+{reach // 2}", f"+{reach}"]
    return Ranges(rows, labels, lambda difference: (difference / (reach / 100) + 1) / 2)


def ratio_ranges(reliability: Reliability) -> Ranges:
    """On a logarithmic scale."""
    rows = [
        Range(
            label=f"{name.capitalize()}, {each.candidate} ÷ {each.baseline}",
            colour=_RATIO_TONES[ratio.verdict],
            at=math.inf if ratio.ratio is None else ratio.ratio,
            ends=ratio.interval,
            figure=multiple(ratio.ratio),
            detail=", ".join(filter(None, (ratio_span(ratio), ratio.verdict))),
        )
        for each in reliability.comparisons
        for name, ratio in each.ratios.items()
    ]
    bounds = [max(b, 1 / b) for row in rows for b in row.ends or [row.at] if b and b != math.inf]
    reach = next((reach for reach in (4, 16) if reach >= max(bounds, default=1)), 100)
    half = math.isqrt(reach)
    labels = [f"1/{reach}", f"1/{half}", "1×", f"{half}×", f"{reach}×"]
    return Ranges(rows, labels, lambda r: (math.log(min(max(r, 1 / reach), reach), reach) + 1) / 2)


class Marker(NamedTuple):
    """One agent in the plot of pass rate against cost. `share` is of the axis's length."""

    agent: AgentReliability
    colour: str
    share: float
    figure: str
    is_lower_bound: bool


class Scatter(NamedTuple):
    resource: str
    ticks: list[str]
    markers: list[Marker]
    left_out: list[str]


def scatter(answer: Answer) -> Scatter | None:
    """For three or more agents. Where under two costs are known, it plots tokens, or else time."""
    agents = answer.reliability.agents
    shows: dict[str, Callable[[float], str]] = {
        "cost": dollars,
        "tokens": "{:,.0f}".format,
        "time": duration,
    }
    for resource, show in shows.items() if len(agents) > 2 else ():
        means = {agent.name: _mean_per_trial(answer, agent.name, resource) for agent in agents}
        known = {name: mean for name, mean in means.items() if mean}
        if len(known) < 2 or not (most := max(mean for mean, _ in known.values())):
            continue
        unit = 10 ** math.floor(math.log10(most))
        end = next(unit * step for step in (1.2, 2, 4, 6, 8, 12) if unit * step > most)
        markers = [
            Marker(agent, colour(place), mean[0] / end, mean[1] + show(mean[0]), bool(mean[1]))
            for place, agent in enumerate(agents)
            if (mean := known.get(agent.name))
        ]
        ticks = [show(round(end * quarter / 4, 10)) for quarter in range(5)]
        return Scatter(resource, ticks, markers, [name for name in means if name not in known])
    return None


def _mean_per_trial(answer: Answer, agent: str, resource: str) -> tuple[float, str] | None:
    """The mean, and the words to put before it if it is only a lower bound."""
    trials = [trial for trial in answer.trials if trial.agent == agent and trial.scored]
    figures = [getattr(trial.scored, resource) for trial in trials]
    if trials and None not in figures:
        return fmean(figures), ""
    field = {"cost": "cost_usd", "tokens": "total_tokens"}.get(resource, "")
    bounds = [getattr(trial.known_usage or Usage(), field, 0) or 0 for trial in trials]
    return (fmean(bounds), "at least ") if any(bounds) else None


def tone(comparison: Comparison) -> str:
    if comparison.withheld:
        return "warn"
    if comparison.no_worse and comparison.verdict == "inconclusive":
        return "good"
    return {"better": "good", "worse": "bad", "inconclusive": "idle"}[comparison.verdict]
