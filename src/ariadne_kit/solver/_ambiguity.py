"""Decides what to do where a unit can be read in two ways. `_units` and `_dimensions` calculate.

The rule is that the solver never picks in silence. Where the units and the form of the expression
settle the reading, it is taken. Where one reading is merely the usual one, it is a *guess*: it is
taken, and `_guesses` warns in each solution that the other reading would change. Where neither is
usual, the graph or the input is refused.
"""

import math
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from . import _numbers as numbers
from ._errors import InputError, quote
from ._numbers import Exact, Real, show
from ._units import (
    PRESSURE,
    PURE,
    RADIANS,
    RATE,
    TEMPERATURE,
    UNDECLARED,
    Measure,
    convert,
    degree,
    measure,
    words_of,
)

AS_VARIABLE = "declare each number that has a unit as a variable with a default"

_AMBIGUOUS = {
    **dict.fromkeys(("ton", "tons"), "tonne, short_ton or long_ton"),
    **dict.fromkeys(("MBtu", "MBTU", "mBtu"), "kBtu for a thousand, or MMBtu for a million"),
    **dict.fromkeys(("mt", "MT"), "tonne for a metric ton, or megatonne"),
    **dict.fromkeys(("bbl", "barrel", "barrels"), "oil_barrel, beer_barrel or a volume in m3"),
    "mil": "thou for a length, or mrad for an angle",
    "cwt": "short_hundredweight or long_hundredweight",
    "Nm3": "m3, or mol or kg: a normal cubic metre depends on its reference state",
}
_NEVER_MEANT = frozenset({"mt", "MT", "mBtu", "Nm3"})
"""Of those, the ones that pint reads as no trade does, such as `mt` for a millitonne."""
_KIND_OF_POWER = re.compile(r"^[mkMG]?(W|VA|var)h?$")
_PER_DEGREE = re.compile(r"(?<!delta_)(deg|°)[CF]\b")
_NAMES_A_DIFFERENCE = re.compile(r"d_?[TtPp](?![a-z])|(?i:delta)|Δ")
# A smaller conversion factor, such as 12, is as likely to be part of the formula.
_TELLING_FACTOR = 50


def ambiguity(unit: str) -> str | None:
    """Why a unit cannot be converted, if trades or countries mean different things by it."""
    for word, _ in _ambiguous_words(unit):
        return f"the unit {word!r} is ambiguous; write {_AMBIGUOUS[word]}"
    return None


def _ambiguous_words(unit: str) -> list[tuple[str, bool]]:
    return [(word, is_divisor) for word, is_divisor in words_of(unit) if word in _AMBIGUOUS]


def doubt(given: str, declared: str) -> str | None:
    """Why an input's conversion is a guess. From ton/h to ton/day it is not: any ton cancels."""
    ours, theirs = (
        [(_AMBIGUOUS[word], word in _NEVER_MEANT, below) for word, below in _ambiguous_words(unit)]
        for unit in (given, declared)
    )
    if ours != theirs:
        return ambiguity(given) or ambiguity(declared)
    if len({kind for unit in (given, declared) for kind in _KIND_OF_POWER.findall(unit)}) > 1:
        return "it is ambiguous without a power factor, since W, VA and var are different powers"
    if given != declared.strip() and _power_of_turn(measure(given), measure(declared)) is None:
        return "it is ambiguous whether a turn is 1 or 2*pi; use rpm, Hz or rad/s"
    return None


def as_gauge(value: Exact, given: str, declared: str) -> Exact | None:
    """What a pressure would be if `psi` or `bar`, against a gauge unit, meant a gauge's too."""
    source, target = measure(given), measure(declared)
    if source.dimensions != PRESSURE or bool(source.offset) == bool(target.offset):
        return None
    if (target if source.offset else source).name in ("psia", "bara"):
        return None
    return convert(value, source._replace(offset=0), target._replace(offset=0), Fraction(0))


def as_difference(value: Exact, given: str, declared: str) -> Exact | None:
    """What "60 degC" would be as a rise, for a variable in K, which may be that or a reading."""
    source, target = measure(given), measure(declared)
    if source.dimensions != TEMPERATURE or target.offset or target.is_difference:
        return None
    return convert(value, source._replace(offset=0), target, Fraction(0)) if source.offset else None


def _power_of_turn(source: Measure, target: Measure) -> Fraction | None:
    """The power of 2*pi in an input's conversion; None if the units do not settle it."""
    ratio = source.over(target)
    if ratio.cycles == -ratio.power_of("#angle"):
        return ratio.cycles
    # 1/min stands for rpm, but 1/s is as often an angular speed.
    is_rpm = source.is_per_minute or target.is_per_minute
    is_unclear = ratio.power_of("#angle") if is_rpm else ratio.power_of("#turn") and ratio.cycles
    return None if is_unclear else Fraction(0)


def read_quantity(name: str, value: Exact, given: str, unit: str | None, *, strict: bool) -> Exact:
    """`value`, which is in the unit `given`, in its variable's `unit`. Raises `InputError`.

    Where there is a `doubt`, `strict` refuses; otherwise pint's reading stands.
    """
    if unit is not None and given == unit.strip():
        return value
    if unit is None:
        if given in ("%", "percent"):
            return numbers.tidy(Fraction(value, 100))
        raise InputError(f"{name} has no unit, so give a plain number, without {quote(given)}")
    refusal = f"{name} is in {unit}, and {quote(given)} cannot be converted to that"
    source, target, why = measure(given), measure(unit), doubt(given, unit)
    fits = (source.dimensions, source.labels) == (target.dimensions, target.labels)
    words = dict(_ambiguous_words(f"{given} {unit}"))
    if why and (strict or not _NEVER_MEANT.isdisjoint(words) if fits else words):
        raise InputError(f"{refusal}: {why}")
    if not fits:
        is_temperature = given in ("C", "F") and target.dimensions == TEMPERATURE
        raise InputError(f"{refusal}: write deg{given}" if is_temperature else refusal)
    if source.is_difference and target.offset:
        raise InputError(f"{refusal}: a difference is not a temperature")
    if (turns := _power_of_turn(source, target)) is None:
        turns = source.over(target).power_of("#turn")
    return convert(value, source, target, turns)


def is_near(a: Real, b: Real) -> bool:
    """As near as a handbook's rounded factor is to the true one, as 9550 is to 9549.3."""
    return numbers.close(a, b, 1e-3)


class Term(NamedTuple):
    """One term of a sum."""

    weight: Exact
    """The sign and the constant factors around it."""
    unit: Measure | None
    """None for a bare number."""
    value: Exact | None
    """Of a bare number, unless it depends on a loop index."""


class Doubts:
    """The choices between readings in one relation, whose variables have these `units`.

    With `rival`, every guess goes the other way.
    """

    def __init__(self, units: Mapping[str, Measure], *, rival: bool) -> None:
        self._units, self._rival = units, rival
        self.refusals: list[str] = [why for unit in units.values() if (why := ambiguity(unit.name))]
        self.guesses: dict[str, None] = {}
        """What was assumed and how to settle it, each to follow the relation's name."""

    def unit_of_numbers(
        self, terms: Sequence[Term], target: Measure, *, has_pi: bool, balanced: bool
    ) -> Measure:
        """In `1 - discount` the 1 is not one percent, and in `angle + pi` the pi is not degrees.

        `target` is the unit of the variables beside them.
        """
        bare = [term.value for term in terms if term.unit is None and term.value != 0]
        if target.dimensions == RATE and not (target.marks or balanced) and 1 in bare:
            self.refusals.append(
                f"1 is added to a rate in {target.name or 'a unit of time'}; multiply the rate by "
                "a period, or declare it in %"
            )
        if target.dimensions != {} or target.scale == 1 or target.labels or not bare:
            return target
        if target.marks.keys() - {"#pi"}:
            return RADIANS if has_pi else target
        units = [term.unit for term in terms if term.unit is not None]
        if balanced and len(units) == 1:
            return target
        is_unclear = target.name and any(value not in (1, -1) for value in bare)
        is_unclear = is_unclear or 1 / Fraction(target.scale) in bare
        if is_unclear or (balanced and all(unit.name for unit in units)):
            self.refusals.append(f"a number may be in {target.name} or a fraction; {AS_VARIABLE}")
        return PURE

    def scale_of_numbers(self, values: Sequence[Exact | None], target: Measure) -> Real:
        """The factor for numbers that are compared with a percentage, or may stand in for one."""
        is_share = target.name and target.dimensions == {} and target.scale < 1 and not target.marks
        largest = max((numbers.magnitude(value) for value in values if value), default=0)
        if is_share and 0 < largest <= 1:
            guess = f"takes {show(largest)} to be in {target.name}, not a fraction"
            self.guesses[f"{guess}: to settle it, {AS_VARIABLE}"] = None
            return numbers.divide(1, target.scale) if self._rival else 1
        return 1

    def raises_in_si(self, names: Sequence[str]) -> bool:
        """Whether a value is in SI units under an exponent that varies, as in `p*V**k`."""
        remedy = "divide it by a value in the unit that is meant, or set 'convert: false'"
        self.guesses[f"raises {', '.join(names)} to a power in SI units: {remedy}"] = None
        return not self._rival

    def read_sum(
        self,
        terms: Sequence[Term],
        names: Sequence[str],
        target: Measure,
        wanted: Measure | None,
        *,
        balanced: bool,
    ) -> tuple[Exact, Measure]:
        """For a sum with readings in degC, psig or the like: how many of them keep the zero of
        their unit, and the unit of the sum. The others count from the true zero.

        `wanted` is the unit that the sum is used in. A `balanced` sum is a whole equation.
        """
        count = sum(weight for weight, unit, _ in terms if unit and unit.offset)
        others = [(w, u) for w, u, _ in terms if u and not (u.offset or u.is_difference)]
        # A variable in K or in bar may be a reading or a difference.
        either = [weight for weight, unit in others if unit.name]
        bare = any(unit is None and (value != 0 or not either) for _, unit, value in terms)
        goes_to_either = bool(
            wanted
            and wanted.name
            and not (wanted.offset or wanted.is_difference)
            and wanted.agrees_with(target)
        )
        if count and ((either or goes_to_either) if bare else balanced and not others):
            self.refusals.append(
                f"it is unclear which of {', '.join(names)} and its numbers are differences; "
                "declare a difference in a unit without an offset, such as delta_degC, and "
                f"{AS_VARIABLE}"
            )
            return count, target
        # `T - 20` is a difference, and so is `T + 273.15`. But `T + 5` is a warmer reading.
        added = sum(weight * (value or 0) for weight, unit, value in terms if unit is None)
        is_raised = added > 0 and not numbers.close(added * target.scale, target.offset, 0.02)
        is_reading = count == 1 and (not bare or is_raised or bool(wanted and wanted.offset))
        # One reading against one variable in K or in bar is a plain conversion.
        is_conversion = either == [-count]
        is_reading = is_reading and not (is_conversion and wanted is None)
        # A bare number is a reading too, and takes up the offset that is left.
        keeps_zero = bare or (is_reading and not balanced)
        if count and not (keeps_zero or is_conversion):
            # In `p_abs = p + p_atm` the atmosphere would count twice.
            is_usual = target.dimensions != PRESSURE or not either or sum(either) != 0
            keeps_zero = not self.counts_from_true_zero(names, target, is_usual=is_usual)
        if not is_reading:
            is_difference = bare or not (count or others)
            # A sum of products must not pass for a variable that is declared in K or in bar.
            name = target.name if is_difference or either else ""
            target = target._replace(offset=0, is_difference=is_difference, name=name)
        return count if keeps_zero else 0, target

    def beside_reading(self, unit: Measure, reading: Measure, names: Sequence[str]) -> Measure:
        """The unit of a value that is compared with a reading, or may stand in for one."""
        if unit.offset or (unit.name and not unit.is_difference) or not unit.agrees_with(reading):
            return unit
        is_usual = not unit.is_difference
        if self.counts_from_true_zero(names, reading, is_usual=is_usual):
            return unit
        return unit._replace(offset=reading.offset)

    def counts_from_true_zero(
        self, names: Sequence[str], unit: Measure, *, is_usual: bool = True
    ) -> bool:
        """Whether readings in degC, psig or the like count from absolute zero or from vacuum.

        They do in a gas law, and not in `m*c*rise` or a piston's `p*A`. No analysis of dimensions
        tells those apart, so this is always a guess, and is refused where it is a poor one.
        """
        readings = [name for name, each in self._units.items() if each.offset]
        readings = [name for name in readings if self._units[name].agrees_with(unit)] or readings
        names = [name for name in readings if name in names] or readings
        name, listed, units = names[0], ", ".join(names), self._units.values()
        is_alone = sum(each.dimensions == unit.dimensions for each in units) == 1
        if unit.dimensions == PRESSURE:
            zero, remedy = "vacuum", f"write relative({name}) for the pressure above the atmosphere"
            is_gas = any(each.dimensions == TEMPERATURE for each in units)
            is_usual = is_usual and (is_gas or not is_alone)
        else:
            zero = "absolute zero"
            remedy = f"declare a difference in delta_degC, or write relative({name}) to count "
            remedy += f"from 0 {unit.name}".rstrip()
            per_degree = any(_PER_DEGREE.search(u.name) for u in units if not u.offset)
            is_usual = is_usual and not (is_alone and per_degree)
        remedy = f"if that is meant, write absolute({name}); if not, {remedy}"
        if not is_usual or any(map(_NAMES_A_DIFFERENCE.match, names)):
            self.refusals.append(f"it is unclear whether {listed} counts from {zero}: {remedy}")
        self.guesses[f"counts {listed} from {zero}: {remedy}"] = None
        return not self._rival

    def radians_per_turn(self, ratio: Measure, names: Sequence[str]) -> Fraction:
        """The power of 2*pi in converting a term that holds these `names`.

        `ratio` is its unit over the one that it must have.
        """
        turning = [name for name, unit in self._units.items() if unit.cycles]
        names = sorted(turning, key=lambda name: name not in names)
        turns, cycles = ratio.power_of("#turn"), ratio.cycles
        per_minute = sum(power for unit, power in ratio.factors if unit.is_per_minute)
        # With a torque, an angle or a radius, 1/min is a shaft's speed and not just a rate.
        is_shaft = bool(ratio.power_of("#torque") or ratio.power_of("#angle"))
        is_shaft = is_shaft or abs(sum(_lengths(ratio))) == 1
        if per_minute and is_shaft and not (cycles or ratio.power_of("#pi")):
            self.refusals.append("it is ambiguous whether 1/min counts turns; write rpm or Hz")
        if cycles and cycles == -ratio.power_of("#angle"):
            # Turns or cycles stand against radians, so 2*pi is due unless it is written.
            if ratio.power_of("#pi") == cycles:
                return self._with_pi(ratio, names, Fraction(0), cycles)
            return self._guess(names, cycles, Fraction(0)) if ratio.power_of("#pi") else cycles
        if turns:
            return self._of_turns(ratio, names, turns)
        pi, torque = ratio.power_of("#pi"), ratio.power_of("#torque")
        speeds = [unit for unit, _ in ratio.factors if unit.power_of("#turn") > 0]
        # In `M*n1 = p*V*n2` the turns cancel, though one speed is angular and the other is not.
        if (len(speeds) > 1 and (pi or torque)) or (cycles and torque and not pi):
            self._refuse_turn(names)
        return Fraction(0)

    def _of_turns(self, ratio: Measure, names: Sequence[str], turns: Fraction) -> Fraction:
        pi, none = ratio.power_of("#pi"), Fraction(0)
        if pi == turns:  # As in `2*pi*n*M` and `pi*d*n`.
            return self._with_pi(ratio, names, none, turns)
        if pi == -turns:  # As in `2*pi/omega`.
            return self._with_pi(ratio, names, turns, none)
        if not pi and not ratio.cycles:  # Turns stand against Hz.
            return none
        if not pi and ratio.power_of("#torque"):
            # With a length it may be a propeller's `K*rho*n**2*D**5`, which counts turns.
            is_shaft = abs(turns) == 1 and not _lengths(ratio)
            return turns if is_shaft else self._guess(names, turns, none)
        if _is_counted(ratio):
            return self._guess(names, none, turns)
        self._refuse_turn(names)
        return none

    def _with_pi(
        self, ratio: Measure, names: Sequence[str], power: Fraction, other: Fraction
    ) -> Fraction:
        """`power` is right if the term's pi is that of a turn, and `other` if it is an area's."""
        pi = ratio.power_of("#pi")
        lengths = sum(each / pi for each in _lengths(ratio) if each / pi > 0)
        is_two_pi = is_near(ratio.coefficient, math.tau ** float(pi))
        if lengths == 1 or (not lengths and is_two_pi):
            return power
        if lengths > 1 and not _is_counted(ratio):
            self._refuse_turn(names)
        return self._guess(names, power, other)

    def _guess(self, names: Sequence[str], power: Fraction, other: Fraction) -> Fraction:
        size = "2*pi radians" if power else "1, not as 2*pi radians"
        self.guesses[f"counts a turn of {', '.join(names)} as {size}: {_say_which(names)}"] = None
        return other if self._rival else power

    def _refuse_turn(self, names: Sequence[str]) -> None:
        self.refusals.append(
            f"it is ambiguous whether a turn of {', '.join(names)} is 1 or 2*pi: "
            f"{_say_which(names)}"
        )

    def converts_despite(self, by_hand: Exact, names: str) -> bool:
        """Whether a term is converted although its own constant may do that already.

        A rule of thumb such as `Q*dp/540` or `72/r` has the conversion folded into its number.
        The large numbers of pure formulas, such as a beam's 5/384, come from halving.
        """
        if not by_hand or (size := Fraction(_upright(by_hand))) <= _TELLING_FACTOR:
            return True
        if all(whole // (whole & -whole) in (1, 3, 5) for whole in size.as_integer_ratio()):
            return True
        remedy = "set 'convert: false' if so, or else make that number a variable with a default"
        guess = (
            f"converts {names}, though its factor {float(size):.6g} may do that already: {remedy}"
        )
        self.guesses[guess] = None
        return not self._rival

    def cancels_units(self, ratio: Measure, names: str, unitless: Sequence[str]) -> bool:
        """Whether a ratio for which no unit is declared becomes a pure number.

        An efficiency does. But a trade may quote a ratio in its own units, such as Btu/h per W or
        g per kg. A group such as Reynolds' number is in doubt only if it mixes systems of units,
        and a coefficient in a long product, as in `eta*rho*g*Q*H`, never is.
        """
        units = [unit for unit, _ in ratio.factors]
        kinds = [unit.dimensions for unit in units if unit.dimensions]
        is_pair = len(kinds) == 2 and kinds[0] == kinds[1]
        is_mixed = len(kinds) > 2 and UNDECLARED not in units and not _is_metric(ratio.scale)
        if not (is_pair or is_mixed) or any(unit.cycles for unit in units):
            return True
        subject = " or ".join(unitless) or "a variable for the ratio"
        guess = (
            f"takes a ratio to be a pure number, and so converts {names} by a factor of "
            f"{float(ratio.scale):.6g}: declare {subject} with the unit 'dimensionless' if that "
            "is meant, or else with the ratio's own unit, such as 'Btu/h/W' or 'g/kg'"
        )
        self.guesses[guess] = None
        return not self._rival

    def refuse_double_factor(
        self, names: str, factor: Exact, by_hand: Exact, literals: set[Exact], ratio: Measure
    ) -> None:
        """Refuses a term that needs `factor` and seems to hold it, or a part of it, already.

        `by_hand` is the term's own constant, and `literals` are the relation's constant factors.
        """
        held = [factor] if {factor, 1 / Fraction(factor)} & literals else []
        held += [factor] if _holds_factor(by_hand, factor) else []
        for unit, _ in ratio.factors if by_hand != 1 else ():
            sizes = (360, 180) if unit.scale == degree() else (_upright(unit.scale),)
            written = {size for size in sizes if size > _TELLING_FACTOR}
            held += written.intersection(map(_upright, literals))
        if held:
            self.refusals.append(
                f"it already holds the factor {show(_upright(held[0]))} that converts {names}, "
                "which would then count twice; leave the factor out"
            )


def _say_which(names: Sequence[str]) -> str:
    return (
        f"write cycles({names[0]}) to count turns or radians({names[0]}) for an angle, or declare "
        "what goes with each turn in a unit such as cm3/rev"
    )


def _lengths(ratio: Measure) -> list[Fraction]:
    """The power of length that each length, area or volume brings to a term."""
    return [
        unit.dimensions["length"] * power
        for unit, power in ratio.factors
        if unit.dimensions and unit.dimensions.keys() == {"length"} and not unit.cycles
    ]


def _is_counted(ratio: Measure) -> bool:
    """Whether a term holds only times and at most a volume, as a count or a pump's flow does."""
    kinds = {name for unit, _ in ratio.factors for name in unit.dimensions or ()}
    return kinds <= {"time"} or (kinds <= {"time", "length"} and abs(sum(_lengths(ratio))) == 3)


def _is_metric(scale: Real) -> bool:
    """Whether prefixes, minutes and hours make up a factor, so that it has no prime above 5."""
    return all(30**64 % whole == 0 for whole in numbers.rational(scale).as_integer_ratio())


def _upright(factor: Real) -> Exact:
    exact = Fraction(numbers.rational(factor))
    return numbers.tidy(max(exact, 1 / exact))


def _holds_factor(by_hand: Exact, factor: Exact) -> bool:
    """Whether a term's constant is its conversion factor, rounded or with another folded in.

    So it is in `M*n/9550`, in `n*pi/30` and in `percent/1200`.
    """
    if not by_hand:
        return False
    rest = Fraction(by_hand, factor) if factor > 1 else Fraction(factor, by_hand)
    is_multiple = _upright(factor) > _TELLING_FACTOR and 1 < rest < 400
    others = (1, math.tau, 1 / math.tau) if by_hand != 1 else ()
    return any(is_near(rest, other) for other in others) or (
        is_multiple and numbers.close(rest, round(rest), 1e-12)
    )
