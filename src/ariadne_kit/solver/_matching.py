"""The structure of a set of equations, whatever they say. Nothing here recurses.

Each function takes a mapping from an equation's key to the unknowns in it.
"""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse
from typing import Generic, NamedTuple, TypeVar

Key = TypeVar("Key", bound=Hashable)


def users_of(equations: Mapping[Key, Sequence[str]]) -> dict[str, list[Key]]:
    """The equations that each unknown is in."""
    users: dict[str, list[Key]] = {}
    for key, names in equations.items():
        for name in names:
            users.setdefault(name, []).append(key)
    return users


def _linked(equations: Mapping[Key, Sequence[str]], starts: Iterable[Key]) -> Iterator[list[Key]]:
    """The groups that are linked by shared unknowns, each breadth first from one of `starts`."""
    users, seen = users_of(equations), set[Key]()
    for start in filterfalse(seen.__contains__, starts):
        group = reach([start], lambda key: (k for n in equations[key] for k in users.pop(n, ())))
        seen.update(group)
        yield list(group)


def components(equations: Mapping[Key, Sequence[str]]) -> list[list[Key]]:
    """The groups that are linked by shared unknowns."""
    position = {key: index for index, key in enumerate(equations)}
    return [sorted(group, key=position.__getitem__) for group in _linked(equations, equations)]


def peel(equations: Mapping[Key, Sequence[str]]) -> list[Key]:
    """Drops the equations that can add nothing to a joint solve.

    One with two unknowns of its own can absorb anything. One that ties an unknown of its own to a
    single other can wait until that other is known.
    """
    users = users_of(equations)
    counts = {name: len(keys) for name, keys in users.items()}
    private = [name for name, count in counts.items() if count == 1]
    own: Counter[Key] = Counter()
    dropped: set[Key] = set()
    for name in private:
        for key in users[name]:
            own[key] += 1
            if key not in dropped and (own[key] > 1 or len(equations[key]) == 2):
                dropped.add(key)
                for other in equations[key]:
                    counts[other] -= 1
                    if counts[other] == 1:
                        private.append(other)
    return [key for key in equations if key not in dropped]


def match(equations: Mapping[Key, Sequence[str]]) -> dict[str, Key]:
    """A largest pairing of unknowns with equations: greedy first, then by augmenting paths."""
    owner: dict[str, Key] = {}
    chosen: dict[Key, str] = {}
    users = users_of(equations)
    # Breadth first from the shortest equations, so that a band is matched along its length.
    shortest = sorted(equations, key=lambda key: len(equations[key]))
    for key in chain.from_iterable(_linked(equations, shortest)):
        options = [name for name in equations[key] if name not in owner]
        if options:
            chosen[key] = min(options, key=lambda name: len(users[name]))
            owner[chosen[key]] = key
        for name in equations[key]:
            if len(users[name]) < 64:
                users[name].remove(key)
    dead_ends: set[str] = set()
    for start in equations:
        if start not in chosen:
            _augment(start, equations, owner, chosen, dead_ends)
    return owner


def _augment(
    start: Key,
    equations: Mapping[Key, Sequence[str]],
    owner: dict[str, Key],
    chosen: dict[Key, str],
    dead_ends: set[str],
) -> None:
    reached_from: dict[str, Key] = {}
    queue = [start]
    for key in queue:
        for name in equations[key]:
            if name in reached_from or name in dead_ends:
                continue
            reached_from[name] = key
            if name in owner:
                queue.append(owner[name])
                continue
            freed: str | None = name
            while freed is not None:
                taker = reached_from[freed]
                owner[freed] = taker
                chosen[taker], freed = freed, chosen.get(taker)
            return
    dead_ends.update(reached_from)


class Parts(NamedTuple, Generic[Key]):
    """The Dulmage-Mendelsohn decomposition."""

    over: list[list[Key]]
    """Groups with more equations than unknowns. They depend on nothing else."""
    square: list[list[Key]]
    """The smallest blocks with as many equations as unknowns, each after those that it needs."""


def decompose(equations: Mapping[Key, Sequence[str]]) -> Parts[Key]:
    """The equations that can determine their unknowns. The rest are too few to."""
    owner = match(equations)
    chosen = {key: name for name, key in owner.items()}
    users = users_of(equations)
    spare = [key for key in equations if key not in chosen]
    over = reach(spare, lambda key: (owner[name] for name in equations[key]))
    loose = [key for name, keys in users.items() if name not in owner for key in keys]
    under = reach(loose, lambda key: users[chosen[key]])
    square = {key for key in equations if key not in over and key not in under}
    needs = {
        key: [owner[name] for name in names if owner[name] in square]
        for key, names in equations.items()
        if key in square
    }
    position = {key: index for index, key in enumerate(equations)}
    return Parts(
        components({key: names for key, names in equations.items() if key in over}),
        [sorted(block, key=position.__getitem__) for block in _strong_components(needs)],
    )


def is_one_block(names_of: Sequence[Sequence[str]], unknowns: Sequence[str]) -> bool:
    """Whether it is quickly seen that `decompose` would find one square block, and nothing else.

    It pairs the equations with the unknowns in order, which is how a grid or a chain is written.
    """
    if len(names_of) != len(unknowns) or not all(map(operator.contains, names_of, unknowns)):
        return False
    # In a chain, each equation also holds the unknown before its own and the one after it.
    if all(map(operator.contains, names_of[1:], unknowns)) and all(
        map(operator.contains, names_of, unknowns[1:])
    ):
        return True
    needs = dict(zip(unknowns, names_of, strict=True))
    for links in (users_of(needs), needs):
        queue = [unknowns[0]]
        for name in queue:
            queue += links.pop(name, ())
        if not links.keys().isdisjoint(unknowns):
            return False
    return True


def needing(needs: Mapping[str, Sequence[str]], ends: Iterable[str]) -> set[str]:
    """`ends`, and the unknowns that need one of them, directly or through other unknowns."""
    users = users_of(needs)
    return set(reach(ends, lambda name: users.get(name, ())))


def reach(starts: Iterable[Key], following: Callable[[Key], Iterable[Key]]) -> dict[Key, None]:
    """`starts` and all that follows from them, nearest first."""
    seen = dict.fromkeys(starts)
    queue = list(seen)
    for key in queue:
        for other in following(key):
            if other not in seen:
                seen[other] = None
                queue.append(other)
    return seen


def _strong_components(needs: Mapping[Key, Sequence[Key]]) -> Iterator[list[Key]]:
    """Tarjan's algorithm: each component comes after all that it needs."""
    low: dict[Key, float] = {}
    pending: list[Key] = []
    for root in needs:
        if root in low:
            continue
        path = [(root, len(pending), iter(needs[root]))]
        low[root] = len(pending)
        pending.append(root)
        while path:
            key, depth, rest = path[-1]
            for other in rest:
                if other not in low:
                    path.append((other, len(pending), iter(needs[other])))
                    low[other] = len(pending)
                    pending.append(other)
                    break
                low[key] = min(low[key], low[other])
            else:
                path.pop()
                if path:
                    low[path[-1][0]] = min(low[path[-1][0]], low[key])
                if low[key] == depth:
                    block = pending[depth:]
                    del pending[depth:]
                    low.update(dict.fromkeys(block, float("inf")))
                    yield block
