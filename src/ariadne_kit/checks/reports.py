"""Reads each kind of report into tests whose ids are the same in every workspace."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from ariadne_kit.documents import printable
from ariadne_kit.text import plain, without_middle

from .results import Case, CaseStatus, Heard

_MESSAGE_CHARACTERS = 4_000
_GO_STATUSES: dict[str, CaseStatus] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_GO_EARLY_EXIT = "ariadne: the test program exited before its tests ended\n"
_EARLY_EXIT = "The test program exited before its tests ended, so no pass is believed."
_CARGO_STATUSES: dict[str, CaseStatus] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
# A test program that ends in the middle of a line leaves the next one's heading on that line.
_CARGO_TARGET = re.compile(r"(?: {5}Running (unittests )?(.+) \((.+)\)| {3}Doc-tests (\S+))$")
_CARGO_TEST = re.compile(r"test (.+?)(?: - should panic| - compile(?: fail)?)? \.\.\. (.*)")
_CARGO_STATUS = re.compile(r"(ok|FAILED|ignored)(?:, .*| <[\d.]+s>)?")
_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)")


class Reading:
    """Collects a command's reports, and keeps what differs between workspaces out of them."""

    def __init__(
        self,
        root: Path,
        places: Mapping[str, str],
        redact: Callable[[str], str],
        outside: Callable[[str], str] = str,
    ) -> None:
        """`places` maps each folder whose path must not show to the text that stands for it.

        `outside` turns a path in the command's sandbox into ours.
        """
        self._outside = outside
        self.heard = Heard()
        self._root = os.path.realpath(root)
        self._places = sorted(places.items(), key=lambda place: -len(place[0]))
        self._redact = redact

    def relative(self, path: str) -> str:
        """From the project root, if the path is absolute."""
        if not os.path.isabs(path):
            return path
        return os.path.relpath(os.path.realpath(self._outside(path)), self._root)

    def add(
        self,
        group: str,
        name: str,
        status: CaseStatus,
        message: str = "",
        *,
        file: str | None = None,
        in_source: bool = False,
    ) -> None:
        """`group` is the file, package or class that the test is in, and may be empty."""
        case = Case(
            id=self._clean(f"{group}::{name}" if group else name).replace("\n", "\\n"),
            status=status,
            message=self._message(message),
            file=file and printable(file),
            in_source=in_source,
        )
        self.heard.cases.append(case)

    def add_error(self, what: str, message: str) -> None:
        error = Case(id=self._clean(what), status="failed", message=self._message(message))
        if error not in self.heard.errors:  # pytest collects a file again for its doctests.
            self.heard.errors.append(error)

    def disbelieve(self, start: int, reason: str, group: str = "") -> None:
        """Fail the tests of `group` that were said to pass, among those from the index `start`."""
        for index, case in enumerate(self.heard.cases[start:], start):
            if case.status == "passed" and case.id.startswith(group):
                self.heard.cases[index] = replace(case, status="failed", message=reason)

    def number_repeats(self, start: int) -> None:
        """Tell apart the tests of one name, among those from the index `start` on."""
        seen: Counter[str] = Counter()
        for index, case in enumerate(self.heard.cases[start:], start):
            seen[case.id] += 1
            if seen[case.id] > 1:
                self.heard.cases[index] = replace(case, id=f"{case.id} #{seen[case.id]}")

    def _message(self, text: str) -> str:
        return text and without_middle(self._clean(plain(text).strip()), _MESSAGE_CHARACTERS)

    def _clean(self, text: str) -> str:
        for folder, stand_in in self._places:
            text = text.replace(folder, stand_in)
        return self._redact(printable(text))


class _HookLine(msgspec.Struct):
    """What a hook writes: a test, a file at fault or with no tests, or the end."""

    event: str
    file: str = ""
    folder: str = ""
    name: str = ""
    status: CaseStatus = "failed"
    message: str = ""
    in_source: bool = False


def read_events(report: Path, reading: Reading) -> None:
    """The lines of the Python and Node hooks. A test has a `folder` if its name holds its file."""
    finished, start = False, len(reading.heard.cases)
    for line in _lines(report):
        with suppress(msgspec.DecodeError, ValueError):
            event = msgspec.json.decode(line, type=_HookLine)
            file = reading.relative(event.file)
            if event.event == "test":
                group = reading.relative(event.folder) if event.folder else file
                reading.add(
                    "" if group == "." else group,
                    event.name,
                    event.status,
                    event.message,
                    file=file or None,
                    in_source=event.in_source,
                )
            elif event.event == "error":
                reading.add_error(file or event.name, event.message)
            elif event.event == "silent":
                reading.heard.silent.append(printable(file))
            elif event.event == "rigged":
                reading.disbelieve(start, f"{file} replaced {event.name}, so no pass is believed.")
            finished = finished or event.event == "end"
    reading.heard.unfinished |= not finished


class _GoLine(msgspec.Struct, rename="pascal"):
    action: str
    package: str = ""
    test: str = ""
    output: str = ""
    import_path: str = ""
    failed_build: str = ""


def read_go(report: Path, reading: Reading) -> None:
    """The output of `go test -json`."""
    output: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    running: dict[tuple[str, str], None] = {}
    failing: set[str] = set()
    cut_short: set[str] = set()
    for line in _lines(report):
        try:
            event = msgspec.json.decode(line, type=_GoLine)
        except msgspec.DecodeError:
            # Before Go 1.24, this line is all that the report has of a failed build.
            if built := re.match(r"FAIL\s+(\S+) \[(build|setup) failed\]", line):
                reading.add_error(built[1], line)
            continue
        package = event.package or event.import_path
        key = (package, event.test)
        if event.output.endswith(_GO_EARLY_EXIT):
            cut_short.add(package)
        elif event.output and not event.output.startswith("=== "):
            output[key].append(event.output)
        elif event.action == "run":
            running[key] = None
        elif status := _GO_STATUSES.get(event.action):
            said = "".join(output.pop(key, ()))
            if event.test:
                running.pop(key, None)
                reading.add(package, event.test, status, "" if status == "passed" else said)
                failing.update([package] if status == "failed" else [])
            elif status == "passed" and not re.search(r"^PASS$", said, re.MULTILINE):
                reading.heard.silent.append(package)
            elif status == "failed" and package not in failing | {each for each, _ in running}:
                reading.add_error(package, "".join(output[event.failed_build, ""]) or said)
    for package in cut_short:
        reading.disbelieve(0, _EARLY_EXIT, f"{package}::")
    for package, test in running:
        if not test.startswith("Benchmark"):  # A benchmark that passes has no line that says so.
            reading.add(package, test, "failed", "".join(output[package, test]))


class _CargoTarget(msgspec.Struct):
    src_path: str


class _CargoArtifact(msgspec.Struct):
    target: _CargoTarget
    executable: str


def read_cargo(report: Path, reading: Reading) -> None:
    """Both streams of `cargo test`, which has no stable format for machines."""
    sources: dict[str, str] = {}
    building: list[str] = []
    targets: list[tuple[re.Match[str], list[str]]] = []
    for line in map(plain, _lines(report)):
        if line.startswith('{"reason":') and not targets:
            with suppress(msgspec.DecodeError):
                built = msgspec.json.decode(line, type=_CargoArtifact)
                sources[os.path.basename(built.executable)] = built.target.src_path
            continue
        heading = _CARGO_TARGET.search(line)
        (targets[-1][1] if targets else building).append(line[: heading and heading.start()])
        if heading:
            targets.append((heading, []))
    said = "\n".join(building)
    if not targets and (error := re.search(r"^error\b.*", said, re.MULTILINE | re.DOTALL)):
        crate = re.search(r"could not compile `(.+?)`", said)
        reading.add_error(crate[1] if crate else "cargo", error[0])
    for heading, lines in targets:
        is_unit, path, executable, crate_name = heading.groups()
        file = path and reading.relative(sources.get(os.path.basename(executable), path))
        results = _libtest_results(lines, reading)
        if crate_name:
            _add_doctests(crate_name, results, reading)
            continue
        start = len(reading.heard.cases)
        for name, (status, message) in results.items():
            reading.add(file, name, status, message, file=file, in_source=bool(is_unit))
        # Code under test can print a pass and exit. A crash is different: Cargo reports that.
        if not any(
            line.startswith("test result: ") or "error: test failed" in line for line in lines
        ):
            reading.disbelieve(start, _EARLY_EXIT)


def _libtest_results(lines: list[str], reading: Reading) -> dict[str, tuple[CaseStatus, str]]:
    """What one test program printed. Its tests' own output may come between a name and its end."""
    statuses: dict[str, CaseStatus] = {}
    said: defaultdict[str, list[str]] = defaultdict(list)
    waiting = quoting = None
    is_running = False
    for line in lines:
        if re.fullmatch(r"running \d+ tests?", line):
            is_running, quoting = True, None
        elif line.startswith("test result: "):
            is_running, quoting = False, None
        elif section := re.fullmatch(r"---- (.+) stdout ----", line):
            quoting = section[1]
        elif line in ("failures:", "successes:"):
            quoting = None
        elif quoting:
            said[quoting].append(line)
        else:
            if test := _CARGO_TEST.fullmatch(line):
                waiting = test[1] if statuses.get(test[1]) != "failed" else None
                statuses[test[1]] = "failed"
            if waiting and (ending := _CARGO_STATUS.fullmatch(test[2] if test else line)):
                statuses[waiting], waiting = _CARGO_STATUSES[ending[1]], None
    reading.heard.unfinished |= is_running
    return {name: (status, "\n".join(said[name])) for name, status in statuses.items()}


def _add_doctests(crate: str, results: dict[str, tuple[CaseStatus, str]], reading: Reading) -> None:
    """Their names hold line numbers, which any edit above them changes."""
    found = [match for name in results if (match := _DOCTEST.fullmatch(name))]
    start = len(reading.heard.cases)
    for match in sorted(found, key=lambda match: (match[1], int(match[3]))):
        name = f"{match[2] or crate} (doctest)"
        reading.add(match[1], name, *results[match[0]], file=match[1], in_source=True)
    reading.number_repeats(start)


def read_junit(report: Path, reading: Reading) -> None:
    """JUnit XML in any dialect: every `testcase`, at whatever depth it is."""
    from xml.etree import ElementTree

    try:
        document = ElementTree.parse(report).getroot()
    except (ElementTree.ParseError, LookupError, OSError, ValueError) as error:
        reading.add_error(reading.relative(str(report)), f"This is not JUnit XML: {error}.")
        return
    suite_of = {case: suite for suite in document.iter("testsuite") for case in suite}
    for case in document.iter("testcase"):
        suite = suite_of[case].get("name", "") if case in suite_of else ""
        group = reading.relative(case.get("classname") or suite)
        if group == "test":  # Node's name for every class.
            group = suite
        problem = next((each for each in case if each.tag in ("failure", "error")), None)
        status: CaseStatus = "passed"
        message = ""
        if problem is not None:
            status, message = "failed", problem.text or ""
            if (summary := problem.get("message", "")) not in message:
                message = f"{summary}\n{message}"
        elif case.find("skipped") is not None or case.get("status") in ("notrun", "disabled"):
            status = "skipped"
        name, file = case.get("name", ""), reading.relative(case.get("file", ""))
        if message.startswith("collection failure"):  # pytest's words for a file that won't load.
            reading.add_error(name, message)
        else:
            reading.add(group, name, status, message, file=file or None)


def _lines(report: Path) -> Iterator[str]:
    with report.open(encoding="utf-8", errors="replace") as file:
        yield from (line.rstrip("\n") for line in file)
