"""Units, through pint. It is imported only when a value needs converting or a graph is checked."""

import functools
import re
import threading
from fractions import Fraction
from typing import Any

from ._errors import InputError, quote
from ._numbers import Exact, decimal, tidy

# pint evaluates arithmetic in a unit, so `m**9**9**9` must never reach it.
_FACTOR = r"\(?(?:[^\W\d]|[%°])[\w°]*+(?: ?(?:\*\*|\^) ?-?[0-9](?:\.[0-9])?)?\)?"
_UNIT = re.compile(rf"(?:1 ?/ ?)?{_FACTOR}(?:(?: ?[*/·] ?| ){_FACTOR}){{0,8}}")
_MAX_UNIT = 80
_lock = threading.Lock()


@functools.cache
def _registry() -> Any:
    import pint

    return pint.UnitRegistry(non_int_type=Fraction)


@functools.lru_cache(maxsize=1024)
def _parse(text: str) -> Any | None:
    """The unit, or None for a label such as `EUR`."""
    if len(text) > _MAX_UNIT or not _UNIT.fullmatch(text) or re.search("[⁰¹²³⁴-⁹]{2}", text):
        return None
    with _lock:
        try:
            return _registry().parse_units(text)
        except Exception:  # pint reports bad text through many unrelated types
            return None


def dimensions(text: str) -> dict[str, Fraction] | None:
    """The power of each base dimension in a unit, or None for a label."""
    unit = _parse(text.strip())
    if unit is None:
        return None
    return {name.strip("[]"): Fraction(power) for name, power in unit.dimensionality.items()}


def is_degrees(text: str) -> bool:
    return str(_parse(text.strip())) == "degree"


def convert(name: str, value: Exact, given: str, declared: str | None) -> Exact:
    """`value`, which is in the unit `given`, in the unit `declared`. Raises `InputError`."""
    if declared is not None and given == declared.strip():
        return value
    if declared is None:
        if given in ("%", "percent"):
            return tidy(Fraction(value, 100))
        raise InputError(f"{name} has no unit, so give a plain number, without {quote(given)}")
    source, target = _parse(given), _parse(declared.strip())
    refusal = f"{name} is in {declared}, and {quote(given)} cannot be converted to that"
    if source is None or target is None:
        raise InputError(refusal)
    with _lock:
        try:
            result = _registry().Quantity(Fraction(value), source).to(target).magnitude
            return decimal(float(result)) if isinstance(result, float) else tidy(Fraction(result))
        except Exception:
            raise InputError(refusal) from None
