"""Units, through pint. It is imported only when a value needs converting or a graph is checked."""

import functools
import re
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from . import _numbers as numbers
from ._numbers import Exact, Real, tidy

# pint evaluates arithmetic in a unit, so `m**9**9**9` must never reach it.
_WORD = r"(?:[^\W\d]|[%°$€£¥])[\w°$€£¥]*+"
_POWER = r" ?(?:\*\*|\^) ?-?[0-9](?:\.[0-9])?"
_FACTOR = rf"\(?{_WORD}(?:{_POWER}\)?|\)(?:{_POWER})?)?"
_UNIT = re.compile(rf"(?:1 ?/ ?)?{_FACTOR}(?:(?: ?[*/·] ?| ){_FACTOR}){{0,8}}")
_MAX_UNIT = 80
_MAX_LABELS = 9
_lock = threading.Lock()

_JOINING_WORDS = frozenset({"per", "square", "squared", "sq", "cubic", "cubed"})
_SPELLINGS = {
    **{f"{prefix}Nm": f"({prefix}N*m)" for prefix in ("", "m", "k", "M")},
    "Nmm": "(N*mm)",
    "RPM": "rpm",
    "rev": "turn",
    "MMBtu": "megaBtu",
    "MMBTU": "megaBtu",
    "gpm": "(gallon/min)",
    "GPM": "(gallon/min)",
    "gph": "(gallon/hour)",
    "lpm": "(l/min)",
    "cfm": "(ft**3/min)",
    "CFM": "(ft**3/min)",
    "cfs": "(ft**3/s)",
    "psia": "psi",
    "bara": "bar",
    "psig": "psi",
    "barg": "bar",
    "mbarg": "mbar",
    "kPag": "kPa",
    "MPag": "MPa",
    **{f"{prefix}var": f"{prefix}VA" for prefix in ("k", "M")},
}
_ATMOSPHERE = 101_325
_GAUGES = ("psig", "barg", "mbarg", "kPag", "MPag")
_SIGNS = {"€": "EUR", "£": "GBP"}
_CURRENCY = re.compile(r"([kM]?)([A-Z]{3}|[$€£¥]|cents?|pence)")
_TURNS = re.compile(r"[a-z]*(turn|revolutions_per_[a-z]+)")

TEMPERATURE = {"temperature": Fraction(1)}
RATE = {"time": Fraction(-1)}
PRESSURE = {"mass": Fraction(1), "length": Fraction(-1), "time": Fraction(-2)}


class Measure(NamedTuple):
    """A unit: a number `x` in it is `x*scale + offset` in SI units, with a turn counted as 1."""

    dimensions: Mapping[str, Fraction] | None
    """None stands for unknown."""
    scale: Real = 1
    offset: Exact = 0
    marks: Mapping[str, Fraction] = {}
    """The powers of what SI has no dimension for: `#turn`, `#angle`, `#hertz`, `#torque`, a
    written `#pi`, and labels such as `EUR`."""
    name: str = ""
    """As it was declared. It is empty for a product of units."""
    is_difference: bool = False
    is_vague: bool = False
    """Whether it has a part without a unit, which may stand for any dimension."""
    parts: Sequence[tuple["Measure", Fraction]] = ()
    """The declared units that a product is made of, each with its power."""
    coefficient: Real = 1
    """The product of the numbers that are written among those. It is no part of the scale."""

    @property
    def factors(self) -> Sequence[tuple["Measure", Fraction]]:
        return self.parts or [(self, Fraction(1))]

    @property
    def labels(self) -> dict[str, Fraction]:
        return {mark: power for mark, power in self.marks.items() if mark[0] != "#"}

    @property
    def currencies(self) -> dict[str, Fraction]:
        return {mark: power for mark, power in self.marks.items() if _CURRENCY.fullmatch(mark)}

    @property
    def cycles(self) -> Fraction:
        return self.power_of("#turn") + self.power_of("#hertz")

    @property
    def is_per_minute(self) -> bool:
        """Whether it is `1/min`, which is how many a data sheet writes rpm."""
        return self.dimensions == RATE and self.scale == Fraction(1, 60) and not self.marks

    def power_of(self, mark: str) -> Fraction:
        return Fraction(self.marks.get(mark, 0))

    def over(self, other: "Measure") -> "Measure":
        return product([(self, Fraction(1)), (other, Fraction(-1))])

    def agrees_with(self, other: "Measure") -> bool:
        return None in (self.dimensions, other.dimensions) or self.dimensions == other.dimensions


PURE = Measure({})
UNDECLARED = Measure({}, is_vague=True)
RADIANS = Measure({}, marks={"#angle": Fraction(1)})


def product(parts: Sequence[tuple[Measure, Fraction]]) -> Measure:
    """The product of units, each raised to a power."""
    dimensions: dict[str, Fraction] = {}
    marks: dict[str, Fraction] = {}
    for unit, exponent in parts:
        for total, powers in ((dimensions, unit.dimensions or {}), (marks, unit.marks)):
            for name, power in powers.items():
                total[name] = total.get(name, 0) + power * exponent
    is_known = all(unit.dimensions is not None for unit, _ in parts)
    return Measure(
        {name: power for name, power in dimensions.items() if power} if is_known else None,
        numbers.multiply(numbers.power(unit.scale, exponent) for unit, exponent in parts),
        marks={mark: power for mark, power in marks.items() if power},
        is_vague=any(unit.is_vague for unit, _ in parts),
        parts=[
            (each, power * exponent) for unit, exponent in parts for each, power in unit.factors
        ],
        coefficient=numbers.multiply(numbers.power(u.coefficient, n) for u, n in parts),
    )


@functools.cache
def _registry() -> Any:
    import pint

    registry: Any = pint.UnitRegistry(non_int_type=Fraction)
    for number in range(_MAX_LABELS):
        registry.define(f"label_{number} = [label_{number}]")
    return registry


def _is_known(word: str) -> bool:
    if re.search("[$€£¥]", word):  # pint would skip the sign, and take `k€` for Boltzmann's `k`.
        return False
    try:
        _registry().parse_units(word)
    except Exception:  # pint reports bad text through many unrelated types
        return False
    return True


def _parse(text: str) -> tuple[Any, list[str]]:
    """pint's unit, and the words that it lacks, each of which has become a dimension of its own."""
    labels: list[str] = []

    def spelled(match: re.Match[str]) -> str:
        word = match[0]
        if word in _SPELLINGS or word in _JOINING_WORDS or _is_known(word):
            return _SPELLINGS.get(word, word)
        if word[-1] in "234" and _is_known(word[:-1]):
            return f"({word[:-1]}**{word[-1]})"
        money = _CURRENCY.fullmatch(word)
        prefix, label = money.groups() if money else ("", word)
        labels.append(_SIGNS.get(label, label))
        return f"{prefix}label_{labels.index(labels[-1])}"

    return _registry().parse_units(re.sub(_WORD, spelled, text)), labels


@functools.lru_cache(maxsize=1024)
def measure(text: str) -> Measure:
    """What a unit stands for. Text that is no unit, or not a linear one, is a label."""
    text = text.strip()
    label = Measure({}, marks={text: Fraction(1)}, name=text, is_vague=True)
    if len(text) > _MAX_UNIT or not _UNIT.fullmatch(text) or re.search("[⁰¹²³⁴-⁹]{2}", text):
        return label
    with _lock:
        try:
            return _measure(text) or label
        except Exception:
            return label


def _measure(text: str) -> Measure | None:
    unit, labels = _parse(text)
    zero, one, two = (
        Fraction(_registry().Quantity(Fraction(n), unit).to_base_units().magnitude)
        for n in range(3)
    )
    if two - one != one - zero:
        return None
    marks: Counter[str] = Counter()
    dimensions, scale = {}, one - zero
    for name, power in unit.dimensionality.items():
        if name.startswith("[label_"):
            marks[labels[int(name[7:-1])]] += power
        else:
            dimensions[name.strip("[]")] = Fraction(power)
    parts = dict(unit._units)
    for name, power in parts.items():
        if _TURNS.fullmatch(name):
            marks["#turn"] += power
            scale /= full_turn() ** power
        elif name.endswith("hertz"):
            marks["#hertz"] += power
        elif name.endswith(("radian", "degree", "arcminute", "arcsecond", "grade")):
            marks["#angle"] += power
    is_energy = dimensions == {"mass": 1, "length": 2, "time": -2}
    marks["#torque"] = is_energy and any("newton" in n or "force_" in n for n in parts)
    return Measure(
        dimensions,
        tidy(Fraction(scale)),
        _ATMOSPHERE if text in _GAUGES else tidy(zero),
        {mark: Fraction(power) for mark, power in marks.items() if power},
        text,
        is_difference=len(parts) == 1 and next(iter(parts)).startswith("delta_"),
        is_vague=bool(labels),
    )


@functools.cache
def full_turn() -> Fraction:
    """In radians, to the 50 digits that pint has, so that it cancels against pint's own."""
    return Fraction(_registry().Quantity(Fraction(1), "turn").to("radian").magnitude)


def degree() -> Fraction:
    """In radians."""
    return full_turn() / 360


def words_of(unit: str) -> list[tuple[str, bool]]:
    """Each word in a unit, with whether it is a divisor."""
    return [(word[0], "/" in unit[: word.start()]) for word in re.finditer(_WORD, unit)]


def convert(value: Exact, source: Measure, target: Measure, turns: Fraction) -> Exact:
    """`turns` is the power of 2*pi that the conversion takes."""
    # "10 degC" for a difference can only mean ten degrees.
    shift = 0 if target.is_difference else source.offset - target.offset
    return tidy(Fraction((value * source.scale + shift) * full_turn() ** turns / target.scale))
