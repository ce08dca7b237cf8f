"""Follows units through an expression: to convert them, or to warn that they are not.

Terms that are added or compared are brought to one unit, that of the first variable among them, and
a bare number beside them is taken to be in it. Where that leaves a choice, `_ambiguity` makes it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import compress
from typing import NamedTuple, TypeAlias

from . import _numbers as numbers
from ._ambiguity import AS_VARIABLE, Doubts, Term, is_near
from ._errors import GraphError
from ._evaluate import evaluate
from ._numbers import Exact, Real, Undefined, settle
from ._operators import OPERATORS
from ._tree import READINGS, Node, call, const, declared_in, holds_op, is_fixed, minus, walk
from ._units import PURE, RADIANS, UNDECLARED, Measure, degree, full_turn, measure, product
from ._variables import Variable

_Part: TypeAlias = tuple[Node, Measure | None]
"""A rewritten tree and the unit that its value is in. A bare number has none."""

_PI_ITSELF = Measure({}, marks={"#pi": Fraction(1)})
_PI = call("pi")
_RADIATION = 4
"""The power that is taken only of an absolute temperature."""


class Readings(NamedTuple):
    """A converted tree that rests on guesses, and the tree with each of them the other way."""

    chosen: Node
    rival: Node
    guesses: list[str]


def with_units(tree: Node, variables: Mapping[str, Variable]) -> Node:
    """A relation's tree with the factors and offsets that its units call for.

    An `assign` holds a function's output and its expression. Raises `GraphError`.
    """
    units = _Units(tree, variables)
    if units.doubts.refusals:
        raise GraphError(
            f"its units cannot be converted: {units.doubts.refusals[0]}",
            correction="Or give this relation 'convert: false', to take its numbers as they are.",
        )
    return units.tree


def readings(tree: Node, variables: Mapping[str, Variable]) -> Readings | None:
    """None if converting this tree takes no guess."""
    units = _Units(tree, variables)
    if not units.doubts.guesses:
        return None
    return Readings(units.tree, _Units(tree, variables, rival=True).tree, [*units.doubts.guesses])


def unit_warning(
    title: str, tree: Node, variables: Mapping[str, Variable], *, converted: bool
) -> str | None:
    """What is amiss with the units of the relation that `title` names."""
    units = _Units(tree, variables)
    if units.clashes:
        return f"the dimensions in {title} disagree: {units.clashes[0]}"
    if converted or not units.changes:
        return None
    if units.degrees:
        return f"the dimensions in {title} disagree: {units.degrees}"
    return (
        f"the units in {title} are not converted, and converting would change the result: "
        f"{units.changes[0]}. Set 'units: convert' in the settings, or give the relation "
        "'convert: false' if its numbers allow for that"
    )


def _show(powers: Mapping[str, Fraction] | None) -> str:
    items = sorted((powers or {}).items())
    return "·".join(name if p == 1 else f"{name}^{p}" for name, p in items) or "a pure number"


def _names(node: Node) -> str:
    return ", ".join(declared_in(node))


def _constant(node: Node) -> Exact | None:
    if not is_fixed(node) or holds_op(node, "at"):
        return None
    try:
        value = evaluate(node, {})
        return None if isinstance(value, str) else settle(value)
    except Undefined:
        return None


def _multiplier(node: Node) -> Exact:
    """The product of a term's constant factors."""
    factors = map(_constant, node.args) if node.op == "*" else ()
    return settle(numbers.multiply(factor for factor in factors if factor is not None))


def _power_of_pi(node: Node) -> Fraction:
    """How many times pi is a factor of a constant."""
    if node.op in ("*", "neg", "inv", "sqrt"):
        power = {"inv": Fraction(-1), "sqrt": Fraction(1, 2)}.get(node.op, Fraction(1))
        return power * sum(map(_power_of_pi, node.args))
    if node.op == "**":
        return _power_of_pi(node.args[0]) * (_constant(node.args[1]) or 0)
    return Fraction(_is_pi(_constant(node) or 0))


def _is_pi(value: Real) -> bool:
    """3.1416 and 6.283 are read as pi is, whether written out or as a variable's default."""
    return is_near(value, math.pi) or is_near(value, math.tau)


def _in_pure_numbers(tree: Node) -> set[str]:
    """The names in the parts that can only be pure numbers: `exp(-t/tau)`, `1 - a/b`, a count."""
    names: set[str] = set()
    for node in walk(tree):
        is_function = node.op in OPERATORS and OPERATORS[node.op].dimension == "pure"
        beside_one = node.op == "+" and any(_constant(arg) in (1, -1) for arg in node.args)
        if is_function or beside_one or node.op in ("floor", "ceil", "//", "**"):
            names.update(declared_in(node.args[1] if node.op == "**" else node))
    return names


def _linear(node: Node, weight: Exact, visit: Callable[[Node, Exact], Node]) -> Node:
    """A sum with `visit` applied to each of its terms, through signs and constant factors."""
    if node.op in ("+", "neg") and not is_fixed(node):
        weight = -weight if node.op == "neg" else weight
        return Node(node.op, tuple([_linear(arg, weight, visit) for arg in node.args]))
    if node.op == "*":
        varying = [_constant(arg) is None for arg in node.args]
        # A pi stays with its term, since it bears on how a turn or a degree is read.
        has_pi = any(_power_of_pi(arg) for arg in node.args if is_fixed(arg))
        if sum(varying) == 1 and not is_fixed(node) and not has_pi:
            args, at = list(node.args), varying.index(True)
            args[at] = _linear(args[at], weight * _multiplier(node), visit)
            return call("*", *args)
    return visit(node, weight)


def _with_terms(node: Node, terms: Sequence[Node]) -> Node:
    """A sum with others in the place of the terms that `_linear` visits."""
    ordered = iter(terms)
    return _linear(node, 1, lambda *_: next(ordered))


def _times(node: Node, factor: Exact) -> Node:
    return node if factor == 1 else call("*", const(factor), node)


def _plus(node: Node, shift: Real) -> Node:
    return call("+", node, const(numbers.rational(shift))) if shift else node


class _Units:
    def __init__(
        self, tree: Node, variables: Mapping[str, Variable], *, rival: bool = False
    ) -> None:
        self._variables = variables
        units = {name: unit for name in declared_in(tree) if (unit := variables[name].unit)}
        self._measures = {name: measure(unit) for name, unit in units.items()}
        self.doubts = Doubts(self._measures, rival=rival)
        self.clashes: list[str] = []
        """Dimensions that certainly disagree."""
        self.changes: list[str] = []
        """How converting changes the result."""
        self.degrees = ""
        """The remedy, if an angle in degrees is given to a function that takes radians."""
        factors = (_constant(arg) for node in walk(tree) if node.op == "*" for arg in node.args)
        self._literals = {numbers.magnitude(factor) for factor in factors if factor}
        self._written = tree
        has_units = units or holds_op(tree, *READINGS)
        try:
            self.tree = self._whole(tree) if has_units else tree
        except Undefined as error:
            self._refuse(str(error))

    def _refuse(self, why: str) -> None:
        self.doubts.refusals.append(why)

    def _whole(self, tree: Node) -> Node:
        if tree.op == "+":
            # An equation's last term stays its right side, for the message about a conflict.
            total, shift, _ = self._sum(tree, None, balanced=True)
            *left, right = total.args
            return call("+", *left[:-1], _plus(left[-1], shift), right)
        if tree.op != "assign":
            return self._of(tree, None)[0]
        output, formula = tree.args
        total, shift, _ = self._sum(minus(output, formula), None, balanced=True)
        scale = Fraction(1 if total.args[0] == output else total.args[0].args[0].value)
        formula = total.args[1].args[0]
        return call("assign", output, _times(_plus(formula, -shift), numbers.tidy(1 / scale)))

    def _declared(self, node: Node) -> Measure | None:
        """The unit of a tree that is just a variable with one."""
        return self._measures.get(node.value) if node.op in ("var", "index") else None

    def _of(self, node: Node, wanted: Measure | None) -> _Part:
        """`wanted` is the unit that the value will be used in, which bare numbers may take."""
        op, args = node.op, node.args
        if op in ("var", "index"):
            variable = self._variables[node.value]
            if not variable.is_numeric:
                return node, None
            if isinstance(variable.default, float) and _is_pi(variable.default):
                return node, self._declared(node) or _PI_ITSELF
            return node, self._declared(node) or UNDECLARED
        if is_fixed(node):
            return node, None
        if op in ("+", "neg") or (op == "*" and _linear(node, 1, lambda *_: _PI) != _PI):
            total, shift, unit = self._sum(node, wanted, balanced=False)
            return _plus(total, shift), unit
        if op in READINGS:
            return self._as_told(node)
        if op in ("not", "and", "or"):
            return Node(op, tuple(self._of(arg, None)[0] for arg in args)), None
        if op == "if":
            branches, unit = self._common(args[1:], wanted)
            return call(op, self._of(args[0], None)[0], *branches), unit
        if op == "interp":
            (x, *xs), _ = self._common([args[0], *args[1].args], None)
            ys, unit = self._common(args[2].args, wanted)
            return call(op, x, call("list", *xs), call("list", *ys)), unit
        if op == "over":
            body, unit = self._of(args[0], wanted)
            if node.value == "prod":
                body, unit = self._absolute((body, unit), base=True)
                unit = unit and unit._replace(dimensions=None if unit.dimensions else {})
            elif node.value == "sum":
                body, unit = self._absolute((body, unit))
            return Node(op, (body, *args[1:]), node.value), unit
        rule = OPERATORS[op].dimension if op in OPERATORS else "compared"
        if rule == "same" or op == "round":
            places = args[1:] if op == "round" else ()
            same, unit = self._common(args[: len(args) - len(places)], wanted)
            return call(op, *same, *places), unit
        if rule in ("compared", "ratio"):
            is_ratio = rule == "ratio" and not self._peek(args[0]).agrees_with(self._peek(args[1]))
            if is_ratio:
                return self._of(call("floor", call("*", args[0], call("inv", args[1]))), wanted)
            same, _ = self._common(args, None)
            return Node(op, tuple(same), node.value), RADIANS if op == "atan2" else None
        if rule == "pure":
            return self._function(node)
        if op == "sign":
            return call(op, self._of(args[0], None)[0]), None
        return self._power(node) if rule == "power" else self._product(node, rule)

    def _peek(self, node: Node) -> Measure:
        """The unit of a variable, or else an unknown one."""
        return self._declared(node) or Measure(None)

    def _as_told(self, node: Node) -> _Part:
        """For `absolute(T)` and the like, which settle what would otherwise be a guess."""
        inner, unit = self._of(node.args[0], None)
        if unit is None or unit == UNDECLARED:
            self._refuse(f"{node.op}() takes a value that has a unit")
            return inner, unit
        if node.op == "relative":
            return inner, unit._replace(offset=0, is_difference=True)
        if node.op == "absolute":
            return _plus(inner, numbers.divide(unit.offset, unit.scale)), unit._replace(offset=0)
        turns = unit.cycles if node.op == "radians" else -unit.power_of("#angle")
        factor = numbers.multiply((unit.scale, numbers.power(full_turn(), turns)))
        marks = {m: p for m, p in unit.marks.items() if m not in ("#turn", "#hertz", "#angle")}
        return _times(inner, numbers.rational(factor)), Measure(unit.dimensions, marks=marks)

    def _function(self, node: Node) -> _Part:
        op, (argument,) = node.op, node.args
        takes_angle = OPERATORS[op].form in ("wave", "tangent")
        if takes_angle and (unit := self._declared(argument)) and unit.scale == degree():
            self.degrees = f"{op} takes radians, so write {argument.value}*pi/180"
        inner = self._pure(argument, f"the argument of {op}", RADIANS if takes_angle else PURE)
        return call(op, inner), RADIANS if op in ("asin", "acos", "atan") else PURE

    def _pure(self, node: Node, what: str, target: Measure = PURE) -> Node:
        rewritten, unit = self._of(node, target)
        if unit is None or not unit.dimensions:
            return self._converted((rewritten, unit), target, node)
        problem = f"{what} is {_show(unit.dimensions)}, not a pure number"
        self.clashes += [] if unit.is_vague else [problem]
        if unit.scale != 1 or unit.offset:
            self._refuse(f"{problem}; {AS_VARIABLE}")
        return rewritten

    def _absolute(self, part: _Part, *, base: bool = False, is_sure: bool = False) -> _Part:
        """Without an offset, as a factor must be. With `base`, also in SI units."""
        node, unit = part
        if unit is None or not (base or unit.offset):
            return part
        is_guess = unit.offset and not is_sure
        if is_guess and not self.doubts.counts_from_true_zero(declared_in(node), unit):
            unit = unit._replace(offset=0)
        if base and unit.dimensions and unit.scale != 1:
            unit = unit if self.doubts.raises_in_si(declared_in(node)) else unit._replace(scale=1)
        target = unit._replace(offset=0, scale=1 if base else unit.scale, name="")
        return self._converted((node, unit), target, node), target

    def _product(self, node: Node, rule: object) -> _Part:
        parts = [self._absolute(self._of(arg, None)) for arg in node.args]
        power = rule if isinstance(rule, Fraction) else Fraction(1)
        rewritten = Node(node.op, tuple(part for part, _ in parts))
        units = [(unit, power) for _, unit in parts if unit is not None]
        if not units:
            return rewritten, None
        # `angle*pi/180` has left degrees, and `angle*180/pi` has entered them.
        if _PI in node.args and call("inv", const(180)) in node.args:
            units.append((Measure({}, degree()), Fraction(-1)))
        elif call("inv", _PI) in node.args and const(180) in node.args:
            units.append((Measure({}, degree()), Fraction(1)))
        elif pi := sum(_power_of_pi(arg) for arg in node.args if is_fixed(arg)):
            size = abs(_multiplier(node)) or 1
            units.append((Measure({}, marks={"#pi": Fraction(pi)}, coefficient=size), power))
        return rewritten, product(units)

    def _power(self, node: Node) -> _Part:
        power = _constant(node.args[1])
        base, unit = self._absolute(
            self._of(node.args[0], None), base=power is None, is_sure=power == _RADIATION
        )
        rewritten = call("**", base, self._pure(node.args[1], "an exponent"))
        if unit is None:
            return rewritten, None if is_fixed(node.args[1]) else PURE
        if power is None:
            return rewritten, Measure(None if unit.dimensions else {}, is_vague=unit.is_vague)
        return rewritten, product([(unit, Fraction(power).limit_denominator(1000))])

    def _parts(
        self, nodes: Sequence[Node], wanted: Measure | None
    ) -> tuple[list[_Part], Measure | None]:
        """Terms that must be in one unit, and which unit that is."""
        own = [unit for node in nodes if (unit := self._declared(node))]
        parts = [self._of(node, own[0] if own else wanted) for node in nodes]
        units = [unit for _, unit in parts if unit is not None]
        if not units:
            return parts, None
        fitting = [wanted] if wanted and wanted.agrees_with(units[0]) else []
        options = [*(u for u in units if u.offset), *own, *(u for u in units if u.name), *fitting]
        target = options[0] if options else units[0] if units[0].dimensions != {} else PURE
        if any(unit is None and _constant(node) != 0 for node, unit in parts):
            scales = {unit.scale for unit in units if unit.name}
            if len(scales) > 1 or (not options and target.scale != 1):
                names = _names(call("+", *nodes))
                self._refuse(f"the unit of a number beside {names} is unclear; {AS_VARIABLE}")
        return parts, target._replace(is_vague=all(unit.is_vague for unit in units))

    def _common(
        self, nodes: Sequence[Node], wanted: Measure | None
    ) -> tuple[list[Node], Measure | None]:
        parts, target = self._parts(nodes, wanted)
        if target is None:
            return [node for node, _ in parts], None
        self._compare(nodes, parts)
        bare = [_constant(node) for node, unit in parts if unit is None]
        factor = numbers.rational(self.doubts.scale_of_numbers(bare, target))
        parts = [(node if unit else _times(node, factor), unit) for node, unit in parts]
        if target.offset:
            names = declared_in(call("list", *nodes))
            parts = [(n, u and self.doubts.beside_reading(u, target, names)) for n, u in parts]
        pairs = zip(parts, nodes, strict=True)
        return [self._converted(part, target, node) for part, node in pairs], target

    def _sum(
        self, node: Node, wanted: Measure | None, *, balanced: bool
    ) -> tuple[Node, Real, Measure | None]:
        """The sum with its terms in one scale, what its offsets add to it, and its unit.

        A `balanced` sum is the two sides of an equation.
        """
        weighted: list[tuple[Node, Exact]] = []

        def note(term: Node, weight: Exact) -> Node:
            weighted.append((term, weight))
            return term

        _linear(node, 1, note)
        nodes = [term for term, _ in weighted]
        parts, target = self._parts(nodes, wanted)
        if target is None:
            return _with_terms(node, [part for part, _ in parts]), 0, None
        self._compare(nodes, parts)
        terms = [
            Term(weight, unit, _constant(part))
            for (_, weight), (part, unit) in zip(weighted, parts, strict=True)
        ]
        has_pi = any(_PI in walk(part) for part, unit in parts if unit is None)
        target = self.doubts.unit_of_numbers(terms, target, has_pi=has_pi, balanced=balanced)
        # Each term's written factor counts against that of a term which needs no converting.
        sizes = [numbers.magnitude(weight * _multiplier(term)) for term, weight in weighted]
        fits = (bool(unit and unit.scale == target.scale) for _, unit in parts)
        reference = next(compress(sizes, fits), 1) or 1
        scale = target._replace(offset=0)
        scaled = [
            self._converted(
                (part, unit and unit._replace(offset=0)), scale, term, Fraction(size, reference)
            )
            for (part, unit), term, size in zip(parts, nodes, sizes, strict=True)
        ]
        if not target.offset:
            return _with_terms(node, scaled), 0, target
        names = declared_in(node)
        kept, result = self.doubts.read_sum(terms, names, target, wanted, balanced=balanced)
        offsets = sum(weight * unit.offset for weight, unit, _ in terms if unit)
        shift = numbers.divide(offsets - kept * target.offset, target.scale)
        if shift:
            self.changes.append(f"the zero of {target.name} is not that of the other terms")
        return _with_terms(node, scaled), shift, result

    def _compare(self, nodes: Sequence[Node], parts: list[_Part]) -> None:
        """Notes terms whose dimensions differ."""
        (first, a), *rest = [(n, unit) for n, (_, unit) in zip(nodes, parts, strict=True) if unit]
        for other, b in rest:
            against = f"{{}} (from {_names(first)}) against {{}} (from {_names(other)})"
            # A number, or a variable without a unit, may be what turns one label into another.
            names = declared_in(call("+", first, other))
            is_plain = all(self._variables[name].unit for name in names) and not self._literals
            ours, theirs = set(a.currencies), set(b.currencies)
            if not a.agrees_with(b):
                problem = against.format(_show(a.dimensions), _show(b.dimensions))
                self.clashes += [] if a.is_vague or b.is_vague else [problem]
                has_label = is_plain and (a.labels or b.labels)
                if has_label or (a.scale, a.offset) != (b.scale, b.offset):
                    self._refuse(f"{problem}; give each variable a unit, and {AS_VARIABLE}")
            elif (ours - theirs and theirs - ours) or (
                is_plain and a.labels and b.labels and a.currencies != b.currencies
            ):
                problem = against.format(_show(a.labels), _show(b.labels))
                self.clashes += [problem] if is_plain and ours and theirs else []
                self._refuse(f"{problem}; multiply by a rate of exchange that has a unit")

    def _converted(self, part: _Part, target: Measure, original: Node, by_hand: Exact = 1) -> Node:
        """`by_hand` is the factor that the expression already gives this term."""
        node, unit = part
        if unit is None or not unit.agrees_with(target):
            return node
        ratio = unit.over(target)
        turns = numbers.power(
            full_turn(), self.doubts.radians_per_turn(ratio, declared_in(original))
        )
        factor = numbers.multiply((ratio.scale, turns))
        factor = 1 if numbers.close(factor, 1, 1e-14) else numbers.rational(factor)
        shift = numbers.divide(unit.offset - target.offset, target.scale)
        if factor != 1:
            names = _names(original)
            self.doubts.refuse_double_factor(names, factor, by_hand, self._literals, ratio)
            factor = factor if self.doubts.converts_despite(by_hand, names) else 1
            factor = factor if self._cancels(ratio, target, original) else 1
        if factor != 1 and (by_hand == 1 or not is_near(factor, by_hand)):
            self.changes.append(
                f"the part with {_names(original)} needs a factor of {float(factor):.6g}"
            )
        elif shift:
            self.changes.append(f"{_names(original)} needs an offset of {float(shift):.6g}")
        return _plus(_times(node, factor), shift)

    def _cancels(self, ratio: Measure, target: Measure, term: Node) -> bool:
        """Whether a term is converted although its factor may belong to a ratio without a unit."""
        tree, variables = self._written, self._variables
        is_bare = target.dimensions == {} and not target.name
        has_unitless = any(unit == UNDECLARED for unit, _ in ratio.factors)
        open_names = set(declared_in(term if has_unitless else tree)) - _in_pure_numbers(tree)
        unitless = sorted(
            n for n in open_names if variables[n].type == "number" and not variables[n].unit
        )
        if has_unitless:
            is_open = bool(unitless)
        else:
            # A constraint can hold a ratio against a bare number.
            is_open = bool(unitless or tree.op not in ("+", "assign"))
            is_open = is_open and is_bare and open_names.issuperset(declared_in(term))
        return not is_open or self.doubts.cancels_units(ratio, _names(term), unitless)
