"""A graph's checked parts and their indexes: all that solving needs of it."""

import functools
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, TypeVar

from ._arrays import Scope, stem, subscripts
from ._errors import GraphError, InputError
from ._matching import users_of
from ._numbers import Stored
from ._relations import Equation, Function, Relation, Written
from ._tables import Table
from ._variables import MAX_ELEMENTS

if TYPE_CHECKING:
    from ._guesses import Guess
    from ._methods.messages import Question

_Row = TypeVar("_Row", bound=Relation)
# With fewer rows, planning them one by one is quick enough.
BULK_ROWS = 200
_completing = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Settings:
    tolerance: float = 1e-9
    """How far an equation may be off, relative to its largest term."""
    timeout: float = 15.0
    """Seconds for one solve, not counting the start-up of worker processes."""
    max_system_size: int | None = None
    """The most equations to solve jointly; None for no limit."""
    workers: int | None = None
    """How many blocks one solve runs side by side; None for one for each core."""

    units: Literal["label", "convert"] = "label"
    """With `convert`, expressions respect the scale and offset of their variables' units."""

    def __post_init__(self) -> None:
        if self.units not in ("label", "convert"):
            raise GraphError("units must be label or convert")
        if not 0 <= self.tolerance < 1:
            raise GraphError("tolerance must be at least 0 and below 1")
        if not 0 < self.timeout < math.inf:
            raise GraphError("timeout must be a positive number of seconds")
        for key in ("max_system_size", "workers"):
            if getattr(self, key) is not None and getattr(self, key) < 1:
                raise GraphError(f"{key} must be at least 1")


class DefaultError(GraphError):
    """A fault in a list of defaults, so that a file can point to its line."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(f"in the default of {name}: {problem}")
        self.name = name


class _Positions(dict[str, int]):
    """The order of declaration. That of an element is worked out when it is first needed."""

    def __init__(self, scope: Scope) -> None:
        self._shapes = scope.shapes
        self.update(zip(scope.declared, count(0, MAX_ELEMENTS if scope.shapes else 1)))

    def __missing__(self, name: str) -> int:
        place = 0
        for index, extent in zip(subscripts(name), self._shapes[stem(name)], strict=True):
            place = place * extent + index
        self[name] = position = self[stem(name)] + place
        return position


class _ById(dict[str, _Row]):
    """Relations by id. The rows of a large indexed equation are made when one is first needed."""

    def __init__(self, complete: Callable[[], object]) -> None:
        self._complete = complete

    def __missing__(self, id: str) -> _Row:
        self._complete()
        if id not in self:
            raise KeyError(id)
        return self[id]


def _couples_many(relation: Relation) -> bool:
    """Whether it is an equation with many rows that share unknowns, as those of a grid do."""
    if not isinstance(relation, Equation) or not relation._written:
        return False
    written = relation._written
    return (
        sum(rows.indices.rows for rows in written) >= BULK_ROWS
        and all(rows.shape.is_arithmetic and rows.diagonals for rows in written)
        and any(sum(type(leaf) is list for leaf in rows.leaves) > 1 for rows in written)
    )


class Model:
    def __init__(
        self, name: str, scope: Scope, written: dict[str, Relation], settings: Settings
    ) -> None:
        self.name, self.variables, self.settings = name, scope, settings
        self.written = written
        """The relations as they were declared. `relations` has their rows."""
        self.position = _Positions(scope)
        self.relations: dict[str, Relation] = _ById(self._complete)
        self.equations: dict[str, Equation] = _ById(self._complete)
        """With the functions that can be solved as equations."""
        self.reversible: set[str] = set()
        """The functions that may be solved for their inputs."""
        self.searched: set[str] = set()
        """Those of them that are the caller's own."""
        self.tables: dict[str, Table] = {}
        self.one_way: set[str] = set()
        """The other functions."""
        self.bulk: list[Equation] = []
        """Large indexed equations, which `_bulk` plans without making their rows."""
        self._is_complete = False
        self.is_indexed = False
        for relation in written.values():
            if type(relation) is Equation and relation.for_ is None:
                self.relations[relation.id] = self.equations[relation.id] = relation
            elif isinstance(relation, Written) and relation._written:
                self.is_indexed = True
                if isinstance(relation, Equation) and _couples_many(relation):
                    self.bulk.append(relation)
                else:
                    self._add(relation._each_row())
            else:
                self._add([relation])
        self.outline_ids = sorted(self.relations)
        """Of all but the rows in `bulk`. Sorted, so that the order of writing changes nothing."""
        self.questions: dict[object, Question] = {}
        """The blocks that steps have sent to workers, encoded once."""
        self.defaults = self._read_defaults()
        types = set(map(attrgetter("type"), scope.declared.values()))
        self.has_words = not types <= {"number", "integer"}

    @functools.cached_property
    def discrete(self) -> dict[str, None]:
        """The variables that a search through cases may find."""
        scope = self.variables
        declared = (
            name
            for name, variable in scope.declared.items()
            if variable.type != "number" or variable.choices
        )
        names = [each for name in declared for each in scope.elements.get(name, (name,))]
        return dict.fromkeys(
            [*names, *(n for table in self.tables.values() for n in table.variables)]
        )

    @functools.cached_property
    def guesses(self) -> "list[Guess]":
        """For the relations whose units could have been read another way."""
        relations = self.written.values() if self.variables.converts_units else ()
        found = (each._guess(self.variables) for each in relations if isinstance(each, Written))
        return [*filter(None, found)]

    def is_pure(self, id: str) -> bool:
        """Whether a relation binds values, and may be tried without running the caller's code."""
        relation = self.relations[id]
        return isinstance(relation, Equation | Table) or (
            isinstance(relation, Function) and relation.fn is None
        )

    def _add(self, rows: Iterable[Relation]) -> None:
        for row in rows:
            self.relations[row.id] = row
            if isinstance(row, Equation):
                self.equations[row.id] = row
            elif isinstance(row, Table):
                self.tables[row.id] = row
            elif isinstance(row, Function):
                if row._equation is not None:
                    self.equations[row.id] = row._equation
                elif row.fn is not None and row.invertible:
                    self.searched.add(row.id)
                else:
                    self.one_way.add(row.id)
                    continue
                self.reversible.add(row.id)

    def _complete(self) -> None:
        with _completing:
            if not self._is_complete:
                for equation in self.bulk:
                    self._add(equation._each_row())
                self._is_complete = True

    def _index(self, ids: list[str]) -> dict[str, list[str]]:
        return defaultdict(list, users_of({id: self.relations[id].variables for id in ids}))

    @functools.cached_property
    def outline_touching(self) -> dict[str, list[str]]:
        """Like `touching`, without the rows in `bulk`. A model that is one block never needs it."""
        return self._index(self.outline_ids)

    @functools.cached_property
    def ids(self) -> list[str]:
        self._complete()
        return sorted(self.relations) if self.bulk else self.outline_ids

    @functools.cached_property
    def touching(self) -> dict[str, list[str]]:
        """The relations that each variable is in."""
        return self._index(self.ids) if self.bulk else self.outline_touching

    def _read_defaults(self) -> dict[str, Stored]:
        scope, defaults = self.variables, {}
        for name, variable in scope.declared.items():
            if variable.default is not None:
                is_one = variable.shape is not None and not isinstance(
                    variable.default, list | tuple
                )
                everywhere = f"{name}[{','.join(':' * len(variable._extents))}]" if is_one else name
                try:
                    defaults.update(scope.read(everywhere, variable.default))
                except InputError as error:
                    raise DefaultError(name, error.message) from None
        return defaults

    def in_order(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(set(names), key=self.position.__getitem__))

    def names_of(self, ids: Iterable[str]) -> tuple[str, ...]:
        return self.in_order(name for id in ids for name in self.relations[id].variables)

    def connected(
        self,
        names: Iterable[str],
        through: Callable[[str], bool],
        among: Callable[[str], bool] = lambda id: True,
        *,
        outline: bool = False,
    ) -> list[str]:
        """The relations that `names` reach, passing only `through` some variables."""
        queue = list(dict.fromkeys(names))
        seen = set(queue)
        found: set[str] = set()
        touching = self.outline_touching if outline else self.touching
        for name in queue:
            for id in touching[name]:
                if id not in found and among(id):
                    found.add(id)
                    fresh = [
                        n for n in self.relations[id].variables if n not in seen and through(n)
                    ]
                    seen.update(fresh)
                    queue += fresh
        return sorted(found)
