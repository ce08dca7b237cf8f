"""The kinds of relation, and the base class for new ones."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar, Self, final

from ._arrays import Scope, stem
from ._binding import as_arithmetic, interpolated, resolve, resolve_loops, type_of
from ._errors import GraphError, InputError, quote
from ._evaluate import compare, evaluate
from ._numbers import Scalar, Stored, public
from ._parser import parse, parse_equation, parse_loops
from ._shapes import EquationShape, filled, is_number, split
from ._tree import READINGS, Node, call, declared_in, names_in, var, walk
from ._variables import MAX_NAME, Variable

if TYPE_CHECKING:
    from ._guesses import Guess
    from ._indexing import Rows


class Relation:
    """A link between variables. Subclass it for a kind of your own.

    A subclass passes its variables to `__init__` and overrides `solve`, `check` or both. They run
    in the caller's process, and whatever they raise becomes an `error` issue.
    """

    kind: ClassVar[str] = "custom"

    def __init__(
        self,
        id: str,
        variables: Iterable[str],
        *,
        targets: Iterable[str] | None = None,
        description: str = "",
    ) -> None:
        """`targets` are the variables that `solve` can find from the rest: by default, all."""
        self.id = _valid_id(id)
        self.variables = tuple(dict.fromkeys(variables))
        solves = type(self).solve is not Relation.solve
        self.targets = (self.variables if solves else ()) if targets is None else tuple(targets)
        self.description = description

    def solve(self, target: str, values: Mapping[str, Scalar]) -> Iterable[Scalar]:
        """Every value of `target` that fits `values`, which holds the other variables."""
        raise NotImplementedError(f"{type(self).__name__} overrides neither solve nor check")

    def check(self, values: Mapping[str, Scalar], tolerance: float) -> bool:
        """Whether the relation holds. By default, whether `solve` agrees with the values."""
        target = (self.targets or self.variables)[0]
        others = {name: value for name, value in values.items() if name != target}
        found = self.solve(target, others)
        return any(compare(values[target], "==", value, tolerance) for value in found)

    def describe(self) -> str:
        """One line for explanations and the system prompt."""
        return self.description or f"{self.kind} of {', '.join(self.variables)}"

    def bind(self, declared: Mapping[str, Variable]) -> Self:
        """This relation as a graph with these variables holds it. Raises `GraphError`."""
        scope = Scope.of(declared)
        for name in self.variables:
            if name not in scope and (usual := _single(scope, name)) != name:
                raise GraphError(f"write {quote(name)} as {usual!r}")
        for name in self.targets:
            if name not in self.variables:
                raise GraphError(f"its target {quote(name)} is not one of its variables")
        return self

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id!r}, {self.describe()!r})"


def _valid_id(id: str) -> str:
    if not isinstance(id, str) or not 0 < len(id) <= MAX_NAME:
        raise GraphError(f"a relation's id is 1 to {MAX_NAME} characters, not {quote(id)}")
    return id


def _single(scope: Scope, name: object) -> str:
    try:
        return scope.single(name)
    except InputError as error:
        raise GraphError(error.message) from None


def _names(leaves: Iterable[str]) -> tuple[str, ...]:
    return tuple([leaf for leaf in dict.fromkeys(leaves) if not is_number(leaf)])


def reference(name: str) -> Node:
    """The tree of a name such as `x` or `u[i + 1]`. Raises `GraphError`."""
    if not isinstance(name, str) or "[" not in name:
        return var(name)
    if (tree := parse(name)).op != "index":
        raise GraphError(f"{quote(name)} is not the name of a variable or of an element")
    return tree


class Written(Relation):
    """A built-in relation. With `for_`, it stands for one row at each turn of those loops."""

    for_: str | None = None
    """The loops that repeat it, such as `i in range(10)`."""
    convert = True
    """Whether `units: convert` applies to it."""
    _written: Sequence["Rows"] = ()

    def _repeated(self, text: str) -> str:
        """Its description, with the loops that repeat it."""
        return f"{text} for {self.for_.strip().removeprefix('for ')}" if self.for_ else text

    def _template(self) -> Node:
        """Its names and expressions as one tree, as parsed."""
        raise NotImplementedError

    def _resolved(self, scope: Scope) -> tuple[Node, list[Node]]:
        loops = [] if self.for_ is None else parse_loops(self.for_)
        loops, indices = resolve_loops(loops, scope)
        tree = self._template()
        if tree.op != "list":
            return resolve(tree, scope, indices), loops
        return call("list", *(resolve(part, scope, indices) for part in tree.args)), loops

    def _written_out(self, tree: Node, loops: list[Node], scope: Scope) -> Self:
        """A copy that holds its rows, or that is the one row."""
        from ._indexing import write_out

        bound = copy.copy(self)
        written = write_out(tree, loops, scope)
        if not loops:
            bound._become(written[0].shape, next(written[0].each()), scope)
            return bound
        bound._written, bound._scope = written, scope
        bound.variables = declared_in(tree)
        return bound

    _scope: Scope

    def _become(self, shape: EquationShape, leaves: Sequence[str], scope: Scope) -> None:
        """Takes on the names of one row."""
        raise NotImplementedError

    def _each_row(self) -> Iterable[Self]:
        """Once it is bound, the relations between single values that its `for_` stands for."""
        for rows in self._written:
            for id, leaves in zip(rows.indices.ids(self.id), rows.each(), strict=True):
                row = object.__new__(type(self))
                row.__dict__.update(self.__dict__, id=id, _written=())
                row._become(rows.shape, leaves, self._scope)
                yield row

    def _with_units(self, scope: Scope) -> tuple[Node, list[Node]] | None:
        """Of a bound relation: its tree and loops, if it has an expression that units bear on."""
        has_units = any(scope.declared[stem(name)].unit for name in self.variables)
        if not (self.convert and has_units) or getattr(self, "expr", None) is None:
            return None
        tree, loops = self._resolved(scope)
        return call("assign", *tree.args[:2]) if tree.op == "list" else tree, loops

    def _unit_warning(self, scope: Scope) -> str | None:
        """What `check` has to say about its units."""
        from ._dimensions import unit_warning

        if (found := self._with_units(scope)) is None:
            return None
        title = f"{self.id} ({self.describe()})"
        return unit_warning(title, found[0], scope.declared, converted=scope.converts_units)

    def _guess(self, scope: Scope) -> "Guess | None":
        """What converting its units had to assume."""
        from ._dimensions import readings
        from ._guesses import Guess

        found = self._with_units(scope)
        if found is None or (both := readings(found[0], scope.declared)) is None:
            return None
        return Guess(self.id, f"{self.id} ({self.describe()})", both, found[1], scope)

    def _in_units(self, tree: Node, scope: Scope) -> Node:
        if scope.converts_units and self.convert:
            from ._dimensions import with_units

            return interpolated(with_units(tree, scope.declared))
        for node in walk(tree):
            if node.op in READINGS:
                raise GraphError(
                    f"{node.op}() says how to convert a unit, and this relation converts none",
                    correction="Set 'units: convert' in the settings.",
                )
        return interpolated(tree)


@final
class Equation(Written):
    """Two numeric expressions that are equal. It is solved for whichever variable is missing."""

    kind = "equation"

    def __init__(
        self,
        id: str,
        expr: str,
        *,
        description: str = "",
        for_: str | None = None,
        convert: bool = True,
    ) -> None:
        # The base class's `__init__` would add a fifth to the time that a large model takes here.
        self.shape, self.leaves, self.variables = split(expr)
        self.id, self.expr, self.description = _valid_id(id), expr, description
        self.size, self.targets = self.shape.size, self.variables
        if for_ is not None or not convert:
            self.for_, self.convert = for_, convert

    @functools.cached_property
    def _residual(self) -> Node:
        """The tree of the left side minus the right. A large block is solved without it."""
        return filled(self.shape.tree, self.leaves, {})

    def describe(self) -> str:
        return self._repeated(self.expr.strip())

    def _template(self) -> Node:
        return parse_equation(self.expr)

    def bind(self, declared: Mapping[str, Variable]) -> Self:
        scope = declared if type(declared) is Scope else Scope(declared)
        if self._is_plainly_valid(scope):
            return self
        tree, loops = self._resolved(scope)
        tree = as_arithmetic(self._in_units(tree, scope), scope.declared)
        bound = self._written_out(tree, loops, scope)
        bound.targets = bound.variables
        for rows in bound._written:
            if not _names(next(rows.each())):
                raise GraphError(f"the equation has no variables{rows.indices.where(0)}")
        if not bound.variables:
            raise GraphError("the equation has no variables")
        return bound

    def _become(self, shape: EquationShape, leaves: Sequence[str], scope: Scope) -> None:
        self.shape, self.leaves, self.size = shape, leaves, shape.size
        self.variables = self.targets = _names(leaves)
        self.__dict__.pop("_residual", None)

    def _is_plainly_valid(self, scope: Scope) -> bool:
        """Whether it is arithmetic on declared numbers, so that its tree need not be looked at."""
        shape, leaves = self.shape, self.leaves
        if self.for_ is not None or scope.converts_units or not shape.is_arithmetic:
            return False
        if not scope.numeric.issuperset(self.variables):
            return False
        for slots in shape.powers:
            for slot in slots:
                if leaves[slot] in scope:
                    break
            else:
                return False
        return bool(self.variables) and scope.declared.keys().isdisjoint(shape.functions)


@final
class Constraint(Written):
    """A condition that should hold. It only reports: it never derives or chooses a value."""

    kind = "constraint"

    def __init__(
        self,
        id: str,
        expr: str,
        message: str = "",
        *,
        description: str = "",
        for_: str | None = None,
        convert: bool = True,
    ) -> None:
        self.expr, self.message, self.for_, self.convert = expr, message, for_, convert
        self.tree = parse(expr)
        super().__init__(id, names_in(self.tree), description=description)

    def describe(self) -> str:
        return self._repeated(self.expr.strip())

    def _template(self) -> Node:
        return parse(self.expr)

    def bind(self, declared: Mapping[str, Variable]) -> Self:
        scope = Scope.of(declared)
        tree, loops = self._resolved(scope)
        if type_of(tree, scope.declared) != "boolean":
            raise GraphError("a constraint is a condition, such as 'x <= 10'")
        return self._written_out(self._in_units(tree, scope), loops, scope)

    def _become(self, shape: EquationShape, leaves: Sequence[str], scope: Scope) -> None:
        self.tree, self.variables = filled(shape.tree, leaves, {}), _names(leaves)


class Forward(Written):
    """A relation that gives its `targets` from its `inputs`."""

    def __init__(
        self, id: str, inputs: Sequence[str], outputs: Sequence[str], description: str
    ) -> None:
        if isinstance(inputs, str) or isinstance(outputs, str):
            raise GraphError("inputs and outputs are lists of names")
        super().__init__(id, [], description=description)
        self._connect(inputs, outputs)

    def _connect(self, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        self.inputs, self.targets = tuple(inputs), tuple(outputs)
        self.variables = tuple(dict.fromkeys([*inputs, *outputs]))
        for name in outputs:
            if name in inputs:
                raise GraphError(
                    f"{quote(name)} is both an input and an output",
                    correction="Use an equation for a variable that depends on itself.",
                )

    def compute(self, values: Mapping[str, Stored]) -> Mapping[str, Stored] | None:
        """The outputs, or None if there are none for these inputs."""
        raise NotImplementedError


@final
class Function(Forward):
    """Computes `output` from an expression, or by calling `fn` with `inputs` in order.

    A numeric expression is also solved backwards, like an equation. `fn` is only if it is
    `invertible`: it is then called many times, with values that are merely being tried.
    """

    kind = "function"

    def __init__(
        self,
        id: str,
        output: str,
        expr: str | None = None,
        *,
        fn: Callable[..., object] | None = None,
        inputs: Sequence[str] | None = None,
        description: str = "",
        invertible: bool = False,
        for_: str | None = None,
        convert: bool = True,
    ) -> None:
        if (expr is None) == (fn is None):
            raise GraphError("a function has either an expr or an fn")
        if fn is not None and (inputs is None or not callable(fn)):
            raise GraphError("fn must be callable, and needs a list of inputs")
        self.output, self.expr, self.fn, self.invertible = output, expr, fn, invertible
        self.for_, self.convert = for_, convert
        self.tree = None if expr is None else parse(expr)
        used = () if self.tree is None else names_in(self.tree)
        self._listed = inputs or ()
        names = self._listed if self.tree is None else tuple(dict.fromkeys([*used, *self._listed]))
        super().__init__(id, names, [output], description)
        self._text = f"{output} = {(expr or self._call_text()).strip()}"

    def _call_text(self) -> str:
        return f"{getattr(self.fn, '__name__', 'fn')}({', '.join(map(str, self.inputs))})"

    def describe(self) -> str:
        return self._repeated(self._text)

    def _template(self) -> Node:
        """The output, any expression, and the listed inputs."""
        formula = [] if self.expr is None else [parse(self.expr)]
        return call("list", reference(self.output), *formula, *map(reference, self._listed))

    def bind(self, declared: Mapping[str, Variable]) -> Self:
        scope = Scope.of(declared)
        tree, loops = self._resolved(scope)
        output, *rest = tree.args
        require_names(output, *rest[self.expr is not None :])
        variable, function = scope.declared[output.value], copy.copy(self)
        if self.expr is not None:
            gives = type_of(rest[0], scope.declared)
            if gives != variable.type and not (variable.is_numeric and gives != "string"):
                raise GraphError(
                    f"the expression gives a {gives}, but {self.output} is a {variable.type}",
                    correction=f"Declare {self.output} with type: {gives}.",
                )
            rest[0] = self._in_units(call("assign", output, rest[0]), scope).args[1]
            if variable.is_numeric:
                with suppress(GraphError):  # `a or b` of numbers only runs forwards.
                    rest[0] = as_arithmetic(rest[0], scope.declared)
                    function._is_equation = True
        elif self.invertible and not variable.is_numeric:
            raise GraphError(f"only a numeric function is invertible, and {self.output} is not one")
        bound = function._written_out(call("list", output, *rest), loops, scope)
        bound.targets = (output.value,) if loops else bound.targets
        # A row that has its output among its inputs is refused now, not at the first solve.
        for rows in bound._written:
            for leaves in rows.each():
                if leaves[0] in leaves[1:]:
                    copy.copy(bound)._become(rows.shape, leaves, scope)
        return bound

    _variable: Variable
    _is_equation = False
    _equation: Equation | None = None
    """The same as an equation, if it can be solved backwards as one."""

    def _become(self, shape: EquationShape, leaves: Sequence[str], scope: Scope) -> None:
        self.output, self._variable = leaves[0], scope[leaves[0]]
        self._connect(leaves[1:] if self.expr is None else _names(leaves[1:]), [self.output])
        if self.expr is not None:
            self.tree = filled(shape.tree.args[1], leaves, {})
        if self._is_equation:
            self._equation = equation = object.__new__(Equation)
            equation.id, equation.expr, equation.description = self.id, self._text, ""
            equation._become(shape.as_equation, leaves, scope)

    def compute(self, values: Mapping[str, Stored]) -> Mapping[str, Stored] | None:
        if self.tree is not None:
            return {self.output: evaluate(self.tree, values)}
        assert self.fn is not None
        result = self.fn(*(public(values[name]) for name in self.inputs))
        return None if result is None else {self.output: self._variable.read_type(result)}


def require_names(*trees: Node) -> None:
    """A constant such as `pi` is no input or output."""
    for tree in trees:
        if tree.op not in ("var", "index"):
            raise GraphError(f"unknown variable {quote(tree.value or tree.op)}")
