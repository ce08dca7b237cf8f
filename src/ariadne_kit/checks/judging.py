"""Holds the results of an attempt's checks against the tests that its task requires."""

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ariadne_kit.project.config import RequiredTests

from .results import Case, RequiredVerdict, first_few, worst_by_id

WILDCARD = "{*}"
FAILS_WITH_SOLUTION = "It does not pass with the reference solution either."


class Judging:
    """The evidence so far. It starts from the first run, and each further one can only excuse."""

    def __init__(self, required: RequiredTests, cases: Sequence[Case]) -> None:
        self._required = required
        self._mended = _unmet(required.mended, cases)
        self._kept = _unmet(required.kept, cases)
        self._excused: list[Case] = []
        self._any_failed = any(case.status == "failed" for case in cases)

    @property
    def wants_rerun(self) -> bool:
        """Whether a flaky test could be all that is wrong.

        A mended test that ran gets no second chance, or a fix that works half the time would
        mostly pass. One that did not run may have been cut off by another test's crash.
        """
        if self._mended:
            return self._any_failed and all(case.status == "missing" for case in self._mended)
        return bool(self._kept)

    @property
    def wants_reference(self) -> bool:
        return bool(self._kept) and not self._mended

    def add_rerun(self, cases: Sequence[Case]) -> None:
        """The same checks again, on the same change. The mended tests must pass here too."""
        again = _unmet(self._required.mended, cases)
        ran = [case for case in again if case.status != "missing"]
        self._mended = again if self._mended else ran
        self._excuse(self._passing(cases), "It passed when it was run again.")

    def add_reference(self, cases: Sequence[Case]) -> bool:
        """The same checks on the task's solution. Returns whether it mends its own tests here.

        If not, a test may be absent because nothing ran, so only those that failed are excused.
        """
        is_sound = not _unmet(self._required.mended, cases)
        unmet = _unmet([case.id for case in self._kept], cases)
        excused = {case.id for case in unmet if is_sound or case.status == "failed"}
        self._excuse(excused, FAILS_WITH_SOLUTION)
        return is_sound

    def verdict(self) -> RequiredVerdict:
        return RequiredVerdict(
            mended=len(self._required.mended),
            kept=len(self._required.kept),
            mended_unmet=len(self._mended),
            kept_unmet=len(self._kept),
            unmet=first_few([*self._mended, *self._kept]),
            excused=first_few(self._excused),
        )

    def _passing(self, cases: Sequence[Case]) -> set[str]:
        doubted = [case.id for case in self._kept]
        return set(doubted) - {case.id for case in _unmet(doubted, cases)}

    def _excuse(self, names: set[str], reason: str) -> None:
        self._excused += (replace(case, message=reason) for case in self._kept if case.id in names)
        self._kept = [case for case in self._kept if case.id not in names]


def pattern_of(name: str) -> re.Pattern[str]:
    """For the ids that a name with wildcards stands for."""
    return re.compile(".*".join(map(re.escape, name.split(WILDCARD))), re.DOTALL)


def _unmet(names: Iterable[str], cases: Sequence[Case]) -> list[Case]:
    """Those of `names` that did not pass. A wildcard needs a match, and every match to pass.

    Those that ran come first, or a test that crashed the runner would be lost among the rest.
    """
    by_id = worst_by_id(cases)
    unmet = []
    for name in names:
        matches = [by_id[name]] if name in by_id else []
        if WILDCARD in name:
            pattern = pattern_of(name)
            matches = [case for case in by_id.values() if pattern.fullmatch(case.id)]
        if not matches:
            unmet.append(Case(id=name, status="missing"))
        elif bad := next((case for case in matches if case.status != "passed"), None):
            unmet.append(replace(bad, id=name))
    return sorted(unmet, key=lambda case: case.status == "missing")
