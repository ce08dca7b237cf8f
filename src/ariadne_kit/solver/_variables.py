"""Variables: what values they may take, and how a caller's value is read."""

import copy
import math
import numbers
import re
from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import Literal, get_args

import msgspec

from ariadne_kit.errors import closest

from ._errors import GraphError, InputError, quote
from ._evaluate import MAX_STRING, compare
from ._numbers import Exact, Number, Scalar, Stored, TooLarge, decimal, public, show, store, tidy
from ._parser import KEYWORDS, NUMBER, read_number

VariableType = Literal["number", "integer", "boolean", "string"]
DomainName = Literal["real", "positive", "nonnegative", "negative", "nonpositive", "nonzero"]

MAX_NAME = 100
MAX_ELEMENTS = 250_000
"""In all the arrays of a graph."""
_MAX_AXES = 4
_TYPES, _DOMAINS = get_args(VariableType), get_args(DomainName)
_NAME = re.compile(r"[^\W\d]\w*")
_QUANTITY = re.compile(rf"([-+]?{NUMBER})(?:/([0-9]+))?\s*(.*)", re.DOTALL)
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
# How far a computed value may lie from a whole number or a bound and still be tried as that.
_NEAR = 1e-6


class Domain(msgspec.Struct, frozen=True, gc=False):
    """The numbers that a variable may take, and where a search for it starts."""

    low: Exact | None = None
    high: Exact | None = None
    nonzero: bool = False
    integer: bool = False
    choices: frozenset[Exact] | None = None
    guess: float | None = None

    @property
    def span(self) -> tuple[float, float]:
        low = -math.inf if self.low is None else float(self.low)
        return low, math.inf if self.high is None else float(self.high)

    def options(self, most: int) -> Sequence[Exact] | None:
        """Every allowed value, if there are no more than `most`."""
        low, high = self.low, self.high
        if self.choices is not None:
            listed = [value for value in sorted(self.choices) if value in self]
            return listed if len(listed) <= most else None
        if low is None or high is None:
            return None
        if not self.integer:
            if low < high:
                return None
            return [low] if low in self else []
        if high - low > most:
            return None
        return [value for value in range(math.ceil(low), math.floor(high) + 1) if value in self]

    def narrowed(self, low: Exact | None, high: Exact | None) -> "Domain":
        """The part within these bounds. If there is none, its `low` is above its `high`."""
        lows, highs = (
            [b for b in pair if b is not None] for pair in ((low, self.low), (high, self.high))
        )
        return msgspec.structs.replace(
            self, low=max(lows, default=None), high=min(highs, default=None)
        )

    def __contains__(self, value: Number) -> bool:
        return not (
            (self.nonzero and not value)
            or (self.low is not None and value < self.low)
            or (self.high is not None and value > self.high)
            or (self.integer and not isinstance(value, int))
            or (self.choices is not None and value not in self.choices)
        )

    def admit(self, value: Number) -> Number | None:
        """`value`, or the allowed value that rounding may have moved it from, or None."""
        if value in self:
            return value
        if self.integer and -_NEAR <= value - round(value) <= _NEAR and round(value) in self:
            return round(value)
        if (
            type(value) is float
            and value
            and value in self.span
            and not (self.integer or self.choices)
        ):
            # A bound such as 6.283185307179586 stands for this very float.
            return value
        for allowed in self.choices or (self.low, self.high):
            if allowed and allowed in self and compare(value, "==", allowed, 1e-12):
                return allowed
        return None


_PLAIN = (int, float, type(None))
_domains: dict[tuple[object, ...], Domain] = {}


def check_name(name: str) -> None:
    if not isinstance(name, str) or len(name) > MAX_NAME or not _NAME.fullmatch(name):
        raise GraphError(
            f"{quote(name)} cannot name a variable",
            correction=f"Use up to {MAX_NAME} letters, digits and _, with no digit first.",
        )
    if name in KEYWORDS:
        raise GraphError(f"{name!r} is a keyword, so it cannot name a variable")


@dataclass(frozen=True)
class Variable:
    """One named quantity, or an array. Raises `GraphError` if its settings are at odds."""

    name: str
    _: KW_ONLY
    type: VariableType = "number"
    unit: str | None = None
    """Inputs in another unit are converted to this one. An unknown unit is only a label."""
    description: str = ""
    domain: DomainName = "real"
    min: float | None = None
    max: float | None = None
    choices: Sequence[Scalar] | None = None
    default: Scalar | Sequence[object] | None = None
    """Used when the variable is neither given nor derivable from what is."""
    guess: float | None = None
    """Where a numerical search starts. It never chooses between roots."""
    askable: bool = True
    """Whether `missing_for` may suggest asking for it."""
    shape: int | Sequence[int] | None = None
    """Makes it an array of this length, or with these extents. The rest applies to each element."""
    allowed: Domain = field(init=False, repr=False, compare=False, default=Domain())
    _is_strict = False
    """Whether it refuses a conversion that is a guess, as under `units: convert`."""

    def __post_init__(self) -> None:
        check_name(name := self.name)
        if self.type not in _TYPES or self.domain not in _DOMAINS:
            key, options = ("domain", _DOMAINS) if self.type in _TYPES else ("type", _TYPES)
            raise GraphError(f"the {key} of {name} must be one of {', '.join(options)}")
        try:
            self._settle_limits()
            if self.shape is not None:
                self._settle_shape()
            # A list of defaults is read with the graph, which knows the elements.
            is_list = self.shape is not None and isinstance(self.default, list | tuple)
            if self.default is not None and not is_list:
                self.read(self.default)
        except InputError as error:
            raise GraphError(f"in the declaration of {name}: {error.message}") from None

    def _twin(self, name: str) -> "Variable":
        """The same under another name, with nothing checked."""
        twin = object.__new__(Variable)
        twin.__dict__.update(self.__dict__, name=name)
        return twin

    def _strict(self) -> "Variable":
        """A copy that refuses ambiguous units. Raises `GraphError` if it is declared with one."""
        variable = copy.copy(self)
        object.__setattr__(variable, "_is_strict", True)
        variable.__post_init__()
        return variable

    def _warning(self, given: object) -> str | None:
        """Of a value that it has read: what was guessed in converting it."""
        if not (isinstance(given, str) and self.unit and self.is_numeric):
            return None
        match = _QUANTITY.fullmatch(given.strip().replace("−", "-"))
        if not (match and match[3]):
            return None
        from ._ambiguity import as_difference, as_gauge, doubt

        why = doubt(match[3], self.unit)
        why = why and f"{why}. With 'units: convert' in the settings it is refused"
        number = self._read_text(match.string[: match.start(3)])
        if (gauge := as_gauge(number, match[3], self.unit)) is not None:
            why = f"it would be {float(gauge):.6g} {self.unit} if both are gauge pressures; "
            why += "write psig or barg for those, and psia or bara for an absolute one"
        if self._is_strict:
            rise = as_difference(number, match[3], self.unit)
            # Bounds that rule the difference out have settled which is meant.
            if rise is not None and rise in self.allowed:
                why = f"a difference would be {float(rise):.6g} {self.unit}; give it in {self.unit}"
        if not why:
            return None
        taken = f"{float(self.read_type(given)):.6g} {self.unit}"
        return f"{self.name} = {quote(given)} was taken as {taken}, but {why}"

    def _settle_shape(self) -> None:
        is_list = isinstance(self.shape, list | tuple)
        extents = self._extents if is_list else (self.shape,)
        if not 0 < len(extents) <= _MAX_AXES or not all(type(n) is int and n > 0 for n in extents):
            raise InputError(
                f"a shape is a whole number above 0, or a list of up to {_MAX_AXES} of them"
            )
        if math.prod(self._extents) > MAX_ELEMENTS:
            raise InputError(f"its shape has more than the limit of {MAX_ELEMENTS:,} elements")
        object.__setattr__(self, "shape", extents if is_list else self.shape)

    @property
    def _extents(self) -> tuple[int, ...]:
        """The length along each axis; empty if it is not an array."""
        return (self.shape,) if isinstance(self.shape, int) else tuple(self.shape or ())

    def _settle_limits(self) -> None:
        if self.is_numeric:
            object.__setattr__(self, "allowed", self._shared_bounds())
        elif (self.min, self.max, self.guess, self.domain) != (None, None, None, "real"):
            raise InputError(f"a {self.type} has no domain, min, max or guess")
        if self.choices is None:
            return
        if isinstance(self.choices, str) or not self.choices:
            raise InputError("choices must be a list of at least one value")
        choices = tuple(self.read_type(choice) for choice in self.choices)
        object.__setattr__(self, "choices", tuple(map(public, choices)))
        if self.is_numeric:
            object.__setattr__(
                self, "allowed", msgspec.structs.replace(self.allowed, choices=frozenset(choices))
            )

    def _shared_bounds(self) -> Domain:
        """A large model declares thousands of variables alike."""
        low, high, guess = self.min, self.max, self.guess
        if type(low) not in _PLAIN or type(high) not in _PLAIN or type(guess) not in _PLAIN:
            return self._bounds()
        key = (low, high, guess, type(low), type(high), self.type, self.domain)
        if (domain := _domains.get(key)) is None:
            if len(_domains) > 1_000:
                _domains.clear()
            domain = _domains[key] = self._bounds()
        return domain

    def _bounds(self) -> Domain:
        low, high, guess = (
            None if limit is None or limit == endless else self._read_number(limit)
            for limit, endless in ((self.min, -math.inf), (self.max, math.inf), (self.guess, None))
        )
        if self.domain in ("positive", "nonnegative"):
            low = max(low or 0, 0)
        if self.domain in ("negative", "nonpositive"):
            high = min(high or 0, 0)
        nonzero = self.domain in ("positive", "negative", "nonzero")
        if low is not None and high is not None and (low > high or (nonzero and low == high == 0)):
            raise InputError("its domain, min and max allow no value")
        start = None if guess is None else float(guess)
        return Domain(low, high, nonzero, self.type == "integer", None, start)

    @property
    def is_numeric(self) -> bool:
        return self.type in ("number", "integer")

    @property
    def _is_discrete(self) -> bool:
        return self.type != "number" or self.choices is not None

    def limits(self) -> str:
        """The allowed values in words, such as "positive, at most 16"; empty if any will do."""
        if self.choices is not None:
            return "one of " + ", ".join(map(show, self.choices))
        words = ["a whole number"] if self.type == "integer" else []
        words += [] if self.domain == "real" else [self.domain]
        words += [] if self.min is None else [f"at least {self.min}"]
        words += [] if self.max is None else [f"at most {self.max}"]
        return ", ".join(words)

    def admit(self, value: Stored) -> Stored | None:
        """A computed value as this variable would hold it, or None if it is not allowed."""
        if self.is_numeric:
            return None if isinstance(value, str) else self.allowed.admit(value + 0)
        if not isinstance(value, str if self.type == "string" else bool):
            return None
        return value if self.choices is None or value in self.choices else None

    def read(self, given: object) -> Stored:
        """A caller's value, exactly and in this variable's unit. Raises `InputError`."""
        value = self.read_type(given)
        numeric = self.is_numeric and not isinstance(value, str)
        if (value in self.allowed) if numeric else (self.admit(value) is not None):  # type: ignore[operator]
            return value
        raise InputError(f"{self.name} must be {self.limits()}, not {quote(public(value))}")

    def read_type(self, given: object) -> Stored:
        """Like `read`, without the limits."""
        if isinstance(given, str) and len(given) > MAX_STRING:
            raise InputError(f"the value of {self.name} is over {MAX_STRING:,} characters long")
        if self.is_numeric:
            return self._read_number(given)
        if self.type == "boolean":
            flag = _BOOLEANS.get(given.strip().lower()) if isinstance(given, str) else given
            if not isinstance(flag, bool):
                raise InputError(f"{self.name} must be true or false, not {quote(given)}")
            return flag
        if not isinstance(given, str):
            raise InputError(f"{self.name} must be a string (in quotes), not {quote(given)}")
        if any("\ud800" <= character <= "\udfff" for character in given):
            raise InputError(f"the value of {self.name} is not valid Unicode")
        return given

    def _read_number(self, given: object) -> Exact:
        if isinstance(given, float) and math.isfinite(given):
            return decimal(float(given))
        if type(given) is int:
            value: Exact = given
        elif isinstance(given, str | Decimal):
            value = self._read_text(str(given).strip())
        elif isinstance(given, numbers.Rational) and not isinstance(given, bool):
            value = tidy(Fraction(int(given.numerator), int(given.denominator)))
        elif isinstance(given, numbers.Real) and not isinstance(given, bool | float):
            return self._read_number(str(given))
        else:
            raise InputError(f"{self.name} must be a finite number, not {quote(given)}")
        try:
            stored = store(value)
        except TooLarge:
            raise InputError(f"the value of {self.name} is too large (over 1.8e308)") from None
        return decimal(stored) if isinstance(stored, float) else stored

    def _read_text(self, text: str) -> Exact:
        match = _QUANTITY.fullmatch(text.replace("−", "-"))
        if match is None:
            raise InputError(f"{self.name} must be a finite number, not {quote(text)}")
        digits, below, unit = match.groups()
        if unit and unit[0] in ",.'0123456789" and not unit.startswith("1/"):
            raise InputError(
                f"{self.name} is given as {quote(text)}, which can be read in more than one way; "
                "write it without separators, as 1000 or 1.5"
            )
        value, divisor = read_number(digits), read_number(below) if below else 1
        if value is None or not divisor:
            raise InputError(f"the value of {self.name} is out of range: {quote(text)}")
        value = tidy(Fraction(value, divisor)) if below else value
        if not unit:
            return value
        from ._ambiguity import read_quantity

        return read_quantity(self.name, value, unit, self.unit, strict=self._is_strict)


def unknown_variable(name: object, declared: Collection[str]) -> str:
    if isinstance(name, str) and len(name) <= MAX_NAME:
        guess = closest(name, declared)
        if guess is not None:
            return f"unknown variable {name!r}; did you mean {guess!r}?"
    if str(name).isdigit() if isinstance(name, str) else isinstance(name, int):
        return f"unknown variable {quote(name)}; a number is written without commas, as 1000"
    listed = f"; the variables are {', '.join(declared)}" if 0 < len(declared) <= 12 else ""
    return f"unknown variable {quote(name)}{listed}"
