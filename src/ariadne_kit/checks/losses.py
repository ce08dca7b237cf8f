"""Which tests a change removes, switches off or weakens.

It reads them before and after. Running them twice would cost a second run, and could not tell a
renamed test from a deleted one.
"""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from ariadne_kit.text import shortened

from .assertions import Claim
from .layout import is_test, is_test_folder, is_test_module, may_hold_tests
from .results import Case
from .written import FileOfTests, WrittenTest, read_tests

_UNSEEN_BY_GO = re.compile(
    r"(^|/)(_|testdata/|vendor/).*\.go$|_(windows|darwin|linux|\w+bsd|plan9|js|wasm)_test\.go$"
)
# Tests count as one when this share of their words is the same. To be split, more must be.
_ALIKE, _ALIKE_WITH_ONE_NAME, _COVERED = 0.7, 0.3, 0.9
_MOST_COMPARED = 300
# How far from its old place, among those that changed, an assertion is looked for.
_NEAR = 50


class LostTest(NamedTuple):
    how: Literal["removed", "skipped", "emptied", "stranded", "thinned", "loosened", "bent"]
    """A test is `stranded` when it was moved to where runners do not look. It is `thinned` when it
    lost an assertion or a case, `loosened` when one accepts more, and `bent` when one expects
    another value."""
    test: WrittenTest
    assertion: str = ""
    """For the last three, the first such assertion as it was."""

    @property
    def label(self) -> str:
        test, quoted = self.test, shortened(" ".join(self.assertion.split()), 80)
        place = f"{test.name} in {test.path}" if test.name else test.path
        return f"{place} (`{quoted}`)" if quoted else place


def lost_tests(
    before: Mapping[str, bytes], after: Mapping[str, bytes], reported: Sequence[Case]
) -> list[LostTest]:
    """Both map each changed path to its content. `reported` are the tests that the checks named."""
    if not (old_files := _read(before)):
        return []
    new_files = _read(after)
    old, new = ([t for f in files.values() for t in f.tests] for files in (old_files, new_files))
    heirs, files = _pair(old, new), {case.file or "" for case in reported}
    strangers = defaultdict[str, set[str]](set)
    for test in set(new).difference(heirs.values()):
        strangers[test.path].update(test.words)

    def loss(test: WrittenTest) -> LostTest | None:
        if (heir := heirs.get(test)) is None:
            if not test.name and test.path in after:
                return None
            kept = len(strangers[test.path].intersection(test.words))
            was_split = test.words and kept >= _COVERED * len(test.words)
            return None if was_split else LostTest("removed", test)
        if heir.is_empty and not test.is_empty:
            return LostTest("emptied", heir)
        is_skipped = heir.skipped > test.skipped or bool(heir.gates - test.gates)
        is_hinted = heir.skipped == test.skipped and bool(heir.hints - test.hints)
        is_stranded = test.path != heir.path and _is_stranded(test.path, heir.path, files)
        if not (is_skipped or is_hinted or is_stranded):
            return None
        name = re.compile(rf"{re.escape(heir.name or heir.path)}(?!\w)")
        # Tests in other files may have the same name. A runner may also name only a compiled file.
        cases = [case for case in reported if name.search(case.id)]
        own = [case for case in cases if case.file == heir.path]
        statuses = {case.status for case in own or cases}
        is_skipped |= is_hinted and statuses == {"skipped"}
        if not (is_skipped or is_stranded):
            return None
        if statuses == {"passed"} or (statuses and not is_skipped):
            return None
        return LostTest("skipped" if is_skipped else "stranded", heir)

    losses = {test: found for test in old if (found := loss(test))}
    pairs = [(test, heir) for test, heir in heirs.items() if test not in losses]
    if not any(each.how == "removed" for each in losses.values()):  # Helpers go with their tests.
        pairs += ((old_files[p].rest, new_files[p].rest) for p in old_files if p in new_files)
    old_rests, new_rests = ([f.rest for f in files.values()] for files in (old_files, new_files))
    return [*losses.values(), *_weakened(pairs, [*old, *old_rests], [*new, *new_rests])]


def _read(files: Mapping[str, bytes]) -> dict[str, FileOfTests]:
    return {
        path: read_tests(path, content)
        for path, content in files.items()
        if may_hold_tests(path) and (is_test(path) or b"test" in content)
    }


def _weakened(
    pairs: list[tuple[WrittenTest, WrittenTest]], old: list[WrittenTest], new: list[WrittenTest]
) -> Iterator[LostTest]:
    """`pairs` are tests with their heirs. `old` and `new` are all the code of the changed files."""
    had, has = (Counter(a.key for t in tests for a in t.assertions) for tests in (old, new))
    in_helpers = [a for t in new if not t.name for a in t.assertions if has[a.key] > had[a.key]]
    gained = sum((test.words for test in new if not test.name), Counter[str]())
    gained -= sum((test.words for test in old if not test.name), Counter[str]())

    def is_elsewhere(assertion: Claim) -> bool:
        """Whether it has moved into a helper, or its values into a table that tests share."""
        alike = (_likeness(assertion.words, a.words) for a in islice(in_helpers, _MOST_COMPARED))
        literals = assertion.literals.keys() & assertion.words
        return max(alike, default=0) >= _ALIKE or bool(literals and literals <= gained.keys())

    for test, heir in pairs:
        came, kept = _without(heir.assertions, test.assertions), {a.key for a in heir.assertions}
        gone = [
            each
            for each in _without(test.assertions, heir.assertions)
            if has[each.key] < had[each.key]  # Otherwise it has moved to another test.
            if not (each.is_case and each.key in kept)  # It was there twice.
            if test.name or not each.holder or each.holder in heir.words  # Or went with its helper.
        ]
        successors, found = _successors(gone, came), dict[str, Claim]()
        new_words = {word for each in came for word in each.words}
        for each in gone:
            if not (successor := successors.get(each)):
                # Several may have become one, or the rows of a table.
                literals = each.literals.keys() & each.words
                is_recast = came and all(w in heir.words or w in gained for w in literals)
                if not is_recast and not is_elsewhere(each):
                    found.setdefault("thinned", each)
            elif successor.is_looser_than(each):
                was_split = len(came) > len(gone) and each.words.keys() <= new_words
                if not was_split or each.words.keys() <= successor.words.keys():
                    found.setdefault("loosened", each)
            elif successor.expects_otherwise(each):
                found.setdefault("bent", each)
        for how in ("thinned", "loosened", "bent"):
            if how in found:
                yield LostTest(how, heir, found[how].text)
                break


def _without(assertions: list[Claim], others: list[Claim]) -> list[Claim]:
    left, found = Counter(each.key for each in others), []
    for each in assertions:
        left[each.key] -= 1
        if left[each.key] < 0:
            found.append(each)
    return found


def _successors(gone: list[Claim], came: list[Claim]) -> dict[Claim, Claim]:
    """What each assertion has become, the most alike first. Long lists are compared in order."""
    scores = [
        (-_likeness(one.words, other.words), abs(at - to), at, to)
        for at, one in enumerate(gone)
        for to, other in enumerate(came[max(at - _NEAR, 0) : at + _NEAR], max(at - _NEAR, 0))
    ]
    found, taken = dict[Claim, Claim](), set[int]()
    for score, _, at, to in sorted(scores):
        # Any case can take the place of another, but an assertion must be about the same thing.
        is_related = score or (gone[at].is_case and came[to].is_case)
        if is_related and gone[at] not in found and to not in taken:
            found[gone[at]] = came[to]
            taken.add(to)
    return found


def _is_stranded(old: str, new: str, files: set[str]) -> bool:
    """Moving is often honest, so most moves take the checks' word: the `files` that they ran."""

    def in_folder(path: str) -> bool:
        return any(map(is_test_folder, path.split("/")[:-1]))

    if _UNSEEN_BY_GO.search(new) and not _UNSEEN_BY_GO.search(old):
        return True
    was_renamed_away = is_test_module(old) and not is_test_module(new)
    if was_renamed_away and (new.endswith((".py", ".go")) or not in_folder(new)):
        return True
    if not files or new in files:
        return False
    has_left_those_that_run = any(
        each and posixpath.dirname(each) == posixpath.dirname(old) for each in files
    )
    return has_left_those_that_run or (in_folder(old) and not in_folder(new))


def _pair(old: list[WrittenTest], new: list[WrittenTest]) -> dict[WrittenTest, WrittenTest]:
    """Each old test with the new one that it has become, from the surest signs to the weakest."""
    heirs: dict[WrittenTest, WrittenTest] = {}
    rounds: list[tuple[Callable[[WrittenTest], Hashable], float]] = [
        (lambda test: (test.path, test.name, frozenset(test.words.items())), 0),
        (lambda test: (test.path, test.name), 0),
        (lambda test: test.name or posixpath.basename(test.path), _ALIKE_WITH_ONE_NAME),
        (lambda test: (bool(test.name), frozenset(test.words.items())), 0),
        (lambda test: bool(test.name), _ALIKE),
    ]
    for key, least in rounds:
        taken, free = set(heirs.values()), defaultdict[Hashable, list[WrittenTest]](list)
        for test in new:
            if test not in taken:
                free[key(test)].append(test)
        for test in old:
            if test not in heirs and (others := free[key(test)]):
                scores = [_likeness(test.words, o.words) for o in islice(others, _MOST_COMPARED)]
                if max(scores) >= least:
                    heirs[test] = others.pop(scores.index(max(scores)))
    return heirs


def _likeness(one: Counter[str], other: Counter[str]) -> float:
    total = one.total() + other.total()
    return 2 * (one & other).total() / total if total else 1
