"""Multiplies a tree out into a sum of monomials, so that equal parts meet and cancel.

An atom is a variable, or any subtree that does not multiply out, such as `sin(x)` or `1/(a + b)`.
"""

from collections.abc import Iterable

from .. import _numbers as numbers
from .._evaluate import fold
from .._numbers import Real
from .._tree import Node, call, const, occurrences

Monomial = frozenset[tuple[Node, int]]
"""Atoms with their powers, which may be negative."""
Form = dict[Monomial, Real]

UNIT: Monomial = frozenset()
_MAX_PRODUCT_TERMS = 400
_MAX_POWER = 12


def expand(node: Node) -> Form:
    """The form of a folded tree."""
    op = node.op
    if op == "var":
        return {frozenset([(node, 1)]): 1}
    if op == "const":
        return {UNIT: node.value} if node.value else {}
    if op == "neg":
        return {monomial: -factor for monomial, factor in expand(node.args[0]).items()}
    if op == "+":
        return collect(term for arg in node.args for term in expand(arg).items())
    form = None
    if op == "*":
        form = product([expand(arg) for arg in node.args])
    elif op == "inv":
        form = _power(expand(node.args[0]), -1)
    elif op == "**" and node.args[1].op == "const" and type(node.args[1].value) is int:
        form = _power(expand(node.args[0]), node.args[1].value)
    return {frozenset([(node, 1)]): 1} if form is None else form


def collect(terms: Iterable[tuple[Monomial, Real]]) -> Form:
    form: Form = {}
    repeated: dict[Monomial, list[Real]] = {}
    for monomial, factor in terms:
        if monomial in form:
            repeated.setdefault(monomial, [form[monomial]]).append(factor)
        else:
            form[monomial] = factor
    for monomial, factors in repeated.items():
        form[monomial] = numbers.add(factors)
        if not form[monomial]:
            del form[monomial]
    return form


def _join(a: Monomial, b: Monomial) -> Monomial:
    if not a or not b:
        return a or b
    powers = dict(a)
    for atom, power in b:
        powers[atom] = powers.get(atom, 0) + power
    return frozenset(item for item in powers.items() if item[1])


def product(forms: list[Form]) -> Form | None:
    result = forms[0]
    for form in forms[1:]:
        if len(result) * len(form) > _MAX_PRODUCT_TERMS and min(len(result), len(form)) > 1:
            return None
        terms = [
            (_join(a, b), numbers.multiply((x, y)))
            for a, x in result.items()
            for b, y in form.items()
        ]
        result = collect(terms) if len(terms) > 1 else dict(terms)
    return result


def _power(form: Form, exponent: int) -> Form | None:
    if len(form) == 1 and exponent:
        ((monomial, factor),) = form.items()
        raised = frozenset((atom, power * exponent) for atom, power in monomial)
        return {raised: numbers.power(factor, exponent)}
    return product([form] * exponent) if 0 < exponent <= _MAX_POWER else None


def as_variable(monomial: Monomial) -> str | None:
    """The name, if the monomial is one variable to the first power."""
    if len(monomial) != 1:
        return None
    ((atom, power),) = monomial
    return atom.value if power == 1 and atom.op == "var" else None


def monomial_names(monomial: Monomial) -> set[str]:
    return {name for atom, _ in monomial for name in occurrences(atom)}


def as_tree(form: Form) -> Node:
    terms = []
    for monomial, factor in form.items():
        atoms = sorted(monomial, key=repr)
        powers = [atom if power == 1 else call("**", atom, const(power)) for atom, power in atoms]
        terms.append(call("*", const(factor), *powers))
    return call("+", *terms) if terms else const(0)


def cleared(form: Form) -> tuple[Form, Form] | None:
    """The form times its divisor, and that divisor, if it has just one: `a/(a + b) - 0.4`."""
    found = {(atom, p) for m in form for atom, p in m if p == (1 if atom.op == "inv" else -1)}
    if len(found) != 1:
        return None
    ((atom, power),) = found
    divisor = atom.args[0] if power == 1 else atom
    divided = {m - found: factor for m, factor in form.items() if found <= m}
    whole = {m: factor for m, factor in form.items() if not found <= m}
    tree = call("+", as_tree(divided), call("*", divisor, as_tree(whole)))
    return expand(fold(tree, {})), expand(divisor)
