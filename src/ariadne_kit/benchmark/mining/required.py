"""Works out which tests a task requires, from runs of its suite before and after the real fix."""

import calendar
import getpass
import re
import socket
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from ariadne_kit.checks.judging import WILDCARD, pattern_of
from ariadne_kit.checks.results import Case

_DAY_NAMES = "|".join(
    name
    for names in (calendar.day_name, calendar.day_abbr, calendar.month_name, calendar.month_abbr)
    for name in names
    if name
)
_MAY_VARY = (
    r"\d{4}[-/._]\d\d?[-/._]\d\d?(?:[T _]\d\d:\d\d[\d:.]*(?:Z|[-+_ ]+\d\d:?\d\d\w*)?)?",
    r"\d\d?[-/.]\d\d?[-/.]\d{4}",
    rf"(?:\d\d?[ _-])?(?:{_DAY_NAMES})(?:[ _,-]+(?:{_DAY_NAMES}|[\d:]+))*(?: GMT\S* \(.*?\))?",
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?",
    r"20\d{6}|1\d{9}(?:\d{3}|\.\d+)?",  # A day without dashes, or the time since 1970.
    r"0x[0-9a-f]{6,}",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"(?:(?<=\.(?:py|js|ts|go|rs)[:-])|(?<=(?:(?<![a-z])l|L)ine[ _:=-]))\d+(?::\d+)?",
    r"(?:[Ll]ine|L)\d+",
)
_LONGEST_LINE_NUMBER = 3
_GENERATED = re.compile(r"[0-9a-fA-F.]*\d[0-9a-fA-F.]*")


class SuiteRun(NamedTuple):
    cases: Sequence[Case]
    is_whole: bool
    """If not, it ran only some files, and says nothing of the tests in others."""


class CommitTests(NamedTuple):
    """What is known of a commit's tests from their text."""

    is_on_test_side: Callable[[str], bool]
    changed: Collection[str]
    """The files of tests that the commit adds or changes."""
    changes_data: bool
    """Whether it also changes helpers or data, which may make new cases of old tests."""
    read_before: Callable[[str | None], str]
    read_after: Callable[[str | None], str]
    """The text of a file. Some runners name none, and then it is that of all the tests."""


class ChosenTests(NamedTuple):
    mended: tuple[str, ...]
    kept: tuple[str, ...]
    flaky: tuple[str, ...]
    """The tests that the fix would mend, had they passed every time."""
    still_failing: tuple[Case, ...]
    """The commit's own tests that fail with the fix."""


def select_tests(
    before: Sequence[SuiteRun], after: Sequence[SuiteRun], tests: CommitTests
) -> ChosenTests:
    """The first of the runs on either side must be whole.

    A mended test must pass at its first try, while a kept one is tried again and then against the
    reference. So a test is only called mended if it is clear that the fix is what makes it pass.
    """
    name_of = _Naming(after, tests)
    cases = {name_of(case): case for case in after[0].cases if _may_be_required(case, tests)}
    then, now = ([_statuses(run.cases, name_of) for run in runs] for runs in (before, after))
    files_run = [{case.file for case in run.cases} for run in after]
    files_before = {case.file for case in before[0].cases} - {None}
    sure, doubtful, kept, flaky = list[str](), list[str](), list[str](), list[str]()
    for name, case in cases.items():
        earlier = {each[name] for each in then if name in each}
        later = {
            each.get(name, "missing")
            for each, run, files in zip(now, after, files_run, strict=True)
            if run.is_whole or name in each or (case.file and case.file in files)
        }
        is_own = case.file is None or case.file in tests.changed
        if later != {"passed"} or {"passed", "failed"} <= earlier:
            if "passed" in later and "passed" not in earlier:
                flaky.append(name)
        elif not name_of.is_safe(name):
            continue
        elif "passed" in earlier:
            kept.append(name)
        elif is_own and ("failed" in earlier or not _existed(case, tests)):
            sure.append(name)
        elif earlier or is_own or tests.changes_data or case.file not in files_before:
            doubtful.append(name)
        # Any other is a case that an old test makes from the code, such as one for each function.
        # Another right fix would make other cases.
    failed_before = [name for name in doubtful if then[0].get(name) == "failed"]
    mended = sure or failed_before or doubtful
    kept += set(doubtful).difference(mended)
    own = (case for case in cases.values() if case.file is None or case.file in tests.changed)
    failing = (case for case in own if case.status == "failed" and name_of(case) not in flaky)
    return ChosenTests(tuple(sorted(mended)), tuple(sorted(kept)), tuple(flaky), tuple(failing))


def _may_be_required(case: Case, tests: CommitTests) -> bool:
    """Whether a test is the task's own. One that lives in the code is the agent's to change."""
    return not case.in_source and (case.file is None or tests.is_on_test_side(case.file))


def _existed(case: Case, tests: CommitTests) -> bool:
    """Whether a test that did not run before the fix, as its file did not load, is an old one."""
    title = re.split(r"[\[/]", re.split(r"::| > ", case.id)[-1])[0]
    title = title if " " in title else title.rpartition(".")[2]
    text = tests.read_before(case.file)
    return bool(title) and bool(re.search(rf"{re.escape(title)}(?!\w)", text))


def _statuses(cases: Iterable[Case], name_of: Callable[[Case], str]) -> Mapping[str, str]:
    """Where several tests have one name, it has passed only if they all have."""
    found: dict[str, str] = {}
    for case in cases:
        if found.get(name := name_of(case), "passed") == "passed":
            found[name] = case.status
    return found


class _Naming:
    """Gives a test's id, with a wildcard for each part that would differ in another trial."""

    def __init__(self, after: Sequence[SuiteRun], tests: CommitTests) -> None:
        self._tests = tests
        local = "|".join(map(re.escape, _words_of_this_machine()))
        self._may_vary = re.compile(
            rf"(?<![A-Za-z0-9])(?:{'|'.join(_MAY_VARY)}|{local})(?![A-Za-z0-9])"
        )
        runs = [{case.id for case in run.cases} for run in after]
        # An id that not every run gave, though each gave one of its shape, holds a random number.
        self._steady = set.intersection(*runs)
        shapes = [{_GENERATED.sub(WILDCARD, name) for name in run - self._steady} for run in runs]
        self._random = set.intersection(*shapes)
        self._not_passing = {c.id for run in after for c in run.cases if c.status != "passed"}

    def __call__(self, case: Case) -> str:
        place, joint, title = case.id.rpartition("::")
        if case.id not in self._steady and _GENERATED.sub(WILDCARD, case.id) in self._random:
            return place + joint + _GENERATED.sub(WILDCARD, title)
        return place + joint + self._may_vary.sub(lambda found: self._part(found[0], case), title)

    def is_safe(self, name: str) -> bool:
        """Whether no wildcard in it takes in a test that does not pass even with the fix."""
        return WILDCARD not in name or not any(map(pattern_of(name).fullmatch, self._not_passing))

    def _part(self, text: str, case: Case) -> str:
        """A date or a name that is written in the test is the same everywhere."""
        if len(text) <= _LONGEST_LINE_NUMBER and text.isdigit():
            return WILDCARD  # Any file may hold so short a number by chance.
        written = rf"(?<![A-Za-z0-9]){re.escape(text)}(?![A-Za-z0-9])"
        return text if re.search(written, self._tests.read_after(case.file)) else WILDCARD


def _words_of_this_machine() -> list[str]:
    words = [str(Path.home()), socket.gethostname(), str(datetime.now().astimezone().year)]
    with suppress(KeyError, OSError):
        words.append(getpass.getuser())
    return [word for word in words if len(word) > 1]
