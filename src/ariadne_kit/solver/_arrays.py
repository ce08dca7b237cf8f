"""Arrays. Each element is a variable of its own, named as in `u[3]` or `u[2,3]`."""

import copy
import dataclasses
import functools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product, repeat
from typing import Any

import msgspec

from ._errors import GraphError, InputError, quote
from ._variables import MAX_ELEMENTS, Variable, unknown_variable

_SUBSCRIPTED = re.compile(r"\s*(\w{1,100})\s*\[([-\d\s,:]{1,100})\]\s*")
_SUBSCRIPT = re.compile(r"\s*(-?[0-9]+)?\s*(:)?\s*(-?[0-9]+)?\s*")
_INDEX = re.compile(r"-?[0-9]+")
FEW = 4
"""Up to this many elements of one array are named one by one."""


def stem(name: str) -> str:
    """The array that an element belongs to, or the relation that a row of one does."""
    return name.partition("[")[0]


def by_stem(names: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(stem(name), []).append(name)
    return groups


def span_of(names: Sequence[str]) -> str:
    return f"{names[0]} … {names[-1]} ({len(names):,} in all)"


def abridged(names: Iterable[str]) -> list[str]:
    """The names, with many elements of one array as a single entry."""
    names = list(names)
    groups = by_stem(names)
    if all(len(group) <= FEW for group in groups.values()):
        return names
    ordered = (sorted(group, key=subscripts) for group in groups.values())
    return [n for group in ordered for n in (group if len(group) <= FEW else [span_of(group)])]


def subscripts(name: str) -> list[int]:
    return [int(digits) for digits in _INDEX.findall(name.partition("[")[2])]


def nested(values: list[Any], shape: Sequence[int]) -> list[Any]:
    """A flat list as a list of rows, or of lists of rows."""
    for width in reversed(shape[1:]):
        values = [values[start : start + width] for start in range(0, len(values), width)]
    return values


def _element_names(name: str, axes: Sequence[Sequence[int]]) -> list[str]:
    starts = ["".join([name, "[", *(f"{i}," for i in outer)]) for outer in product(*axes[:-1])]
    return [f"{start}{index}]" for start in starts for index in axes[-1]]


class Scope(dict[str, Variable]):
    """Every single value of a graph by its name. The elements of an array share one `Variable`."""

    def __init__(self, declared: Mapping[str, Variable], *, converts_units: bool = False) -> None:
        if converts_units:
            declared = {name: v._strict() if v.unit else v for name, v in declared.items()}
        self.declared, self.converts_units = declared, converts_units
        self.shapes = {name: v._extents for name, v in declared.items() if v.shape is not None}
        if (count := sum(map(math.prod, self.shapes.values()))) > MAX_ELEMENTS:
            raise GraphError(
                f"the arrays have {count:,} elements in all, and the limit is {MAX_ELEMENTS:,}"
            )
        self.elements = {
            name: _element_names(name, [*map(range, shape)]) for name, shape in self.shapes.items()
        }
        self.spent: dict[str, int] = {}
        """How much of each limit the indexed relations have used so far."""
        if not self.shapes:
            self.update(declared)
            return
        for name, variable in declared.items():
            if name in self.shapes:
                element = dataclasses.replace(variable, shape=None, default=None)
                element = element._strict() if converts_units else element
                self.update(zip(self.elements[name], repeat(element)))
            else:
                self[name] = variable

    @functools.cached_property
    def numeric(self) -> set[str]:
        """The declared variables that are single numbers."""
        return {name for name, v in self.declared.items() if v.shape is None and v.is_numeric}

    @classmethod
    def of(cls, declared: Mapping[str, Variable]) -> "Scope":
        return declared if isinstance(declared, Scope) else cls(declared)

    def unspent(self) -> "Scope":
        """A copy for writing out rows a second time, which must not count twice against limits."""
        scope = copy.copy(self)
        scope.spent = {}
        return scope

    def select(self, name: object) -> tuple[list[str], tuple[int, ...]]:
        """The names that `x`, `u`, `u[3]` or `u[2:5]` stands for, and their shape.

        The shape of a single value is empty. Raises `InputError`.
        """
        if isinstance(name, str) and name in self:
            return [name], ()
        if isinstance(name, str) and name in self.shapes:
            return self.elements[name], self.shapes[name]
        match = _SUBSCRIPTED.fullmatch(name) if isinstance(name, str) else None
        if match is None or match[1] not in self.declared:
            raise InputError(unknown_variable(match[1] if match else name, self.declared))
        array, parts = match[1], [_SUBSCRIPT.fullmatch(part) for part in match[2].split(",")]
        if array not in self.shapes:
            raise InputError(f"{array} is not an array, so it takes no index")
        axes, shape = list[Sequence[int]](), list[int]()
        for part, extent in zip(parts, self.shapes[array], strict=False):
            start, colon, stop = part.groups() if part else (None, None, None)
            if colon:
                axes.append(range(extent)[int(start or 0) : int(stop or extent)])
                shape.append(len(axes[-1]))
            elif start and not stop and -extent <= int(start) < extent:
                axes.append([int(start) % extent])
        if not (len(axes) == len(parts) == len(self.shapes[array]) and all(axes)):
            raise InputError(f"there is no {quote(name)}: {self.extent_of(array)}")
        return _element_names(array, axes), tuple(shape)

    def single(self, name: object) -> str:
        """The usual spelling of a name that must stand for one value. Raises `InputError`."""
        names, shape = self.select(name)
        if shape:
            raise InputError(f"{name} is an array; name one of its elements, such as {names[0]}")
        return names[0]

    def extent_of(self, array: str) -> str:
        names = self.elements[array]
        return f"{array} runs from {names[0]} to {names[-1]}"

    def paired(self, name: object, given: object) -> Iterator[tuple[str, object]]:
        """Each name that `name` stands for, with its part of `given`. Raises `InputError`."""
        names, shape = self.select(name)
        if shape and isinstance(given, str) and given.lstrip().startswith("["):
            given = _from_text(name, given)
        given = given.tolist() if shape and hasattr(given, "tolist") else given
        if not shape or (name not in self.shapes and not isinstance(given, list | tuple)):
            return zip(names, [given] * len(names), strict=True)
        level: list[Any] = [given]
        for extent in shape:
            for part in level:
                if not isinstance(part, list | tuple | range) or len(part) != extent:
                    raise InputError(_misshapen(str(name), shape, part))
            level = [value for part in level for value in part]
        return zip(names, level, strict=True)

    def read(self, name: object, given: object) -> dict[str, Any]:
        """A caller's value by element. A None in a list leaves that element out."""
        if isinstance(name, str) and name in self:
            return {name: self.named(name).read(given)}
        pairs = self.paired(name, given)
        return {
            each: self.named(each).read(value)
            for each, value in pairs
            if value is not None or given is None
        }

    def warnings(self, name: object, given: object) -> dict[str, str]:
        """Of a value that it has read: what was guessed in converting it, by element."""
        texts = (pair for pair in self.paired(name, given) if isinstance(pair[1], str))
        return {each: why for each, text in texts if (why := self.named(each)._warning(text))}

    def named(self, name: str) -> Variable:
        """The variable, with an element's own name for its messages."""
        variable = self[name]
        return variable if variable.name == name else variable._twin(name)


def _from_text(name: object, text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        raise InputError(
            f'{name} is given as {quote(text)}; write a list as [1, 2.5, "3 km"]'
        ) from None


def _misshapen(name: str, shape: Sequence[int], part: object) -> str:
    wanted = " lists of ".join(f"{extent:,}" for extent in shape)
    if isinstance(part, list | tuple | range):
        return f"{name} takes a list of {wanted} values, but one has {len(part):,}"
    every = f"{stem(name)}[{','.join(':' * len(shape))}]"
    return f"{name} takes a list of {wanted} values, not {quote(part)}; {every} sets them all alike"
