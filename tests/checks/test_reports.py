"""Reports that the real runners wrote, for the projects of tests/toolchains/live_runners.py."""

from pathlib import Path

import pytest

from ariadne_kit.checks.judging import Judging
from ariadne_kit.checks.reports import Reading
from ariadne_kit.checks.results import Case
from ariadne_kit.checks.runners import RUNNERS
from ariadne_kit.project.config import RequiredTests
from tests.support.checks import statuses

RECORDED = Path(__file__).with_name("recorded")


def read(runner, report):
    reading = Reading(Path("/project"), {"/project": "."}, str)
    RUNNERS[runner].read(RECORDED / report, reading)
    if RUNNERS[runner].repeats_names:
        reading.number_repeats(0)
    return reading.heard


def test_go():
    heard = read("go", "go.jsonl")
    assert statuses(heard) == {
        "example.com/calc::TestAdds": "failed",
        "example.com/calc::TestLater": "skipped",
        "example.com/calc::TestZero": "passed",
        "example.com/calc::TestZero/a_b": "passed",
        "example.com/calc::TestZero/a_b#01": "passed",
        "example.com/calc/other::TestOther": "passed",
    }
    (error,) = heard.errors
    assert error.id == "example.com/calc/broken"
    assert "cannot use" in error.message


def test_cargo():
    heard = read("cargo", "cargo.txt")
    assert [(case.id, case.status, case.in_source) for case in heard.cases] == [
        ("src/lib.rs::unit", "passed", True),
        ("tests/a.rs::later", "skipped", False),
        ("tests/a.rs::adds", "failed", False),
        ("tests/a.rs::panics", "passed", False),
        ("tests/b.rs::other", "passed", False),
        ("src/lib.rs::add (doctest)", "passed", True),
    ]
    assert "wrong sum" in heard.cases[2].message
    (error,) = read("cargo", "cargo-broken.txt").errors
    assert (error.id, error.message.splitlines()[0]) == ("calc", "error[E0308]: mismatched types")


@pytest.mark.parametrize(
    ("ending", "first"), [("", "failed"), ("error: test failed, to rerun pass\n", "passed")]
)
def test_a_rust_test_program_that_ends_in_the_middle_of_a_line(tmp_path, ending, first):
    """On one thread, a test's name is printed before it runs. Only a crash is reported."""
    (tmp_path / "report").write_text(
        "     Running tests/a.rs (target/debug/deps/a-1)\nrunning 2 tests\ntest first ... ok\n"
        f"test exits ... {ending}     Running tests/b.rs (target/debug/deps/b-2)\n"
        "running 1 test\ntest other ... ok\ntest result: ok. 1 passed\n"
    )
    heard = read("cargo", tmp_path / "report")
    assert heard.unfinished
    assert statuses(heard) == {
        "tests/a.rs::first": first,
        "tests/a.rs::exits": "failed",
        "tests/b.rs::other": "passed",
    }


def test_a_file_that_exits_early_is_no_passing_test():
    heard = read("node", "node.jsonl")
    assert heard.silent == ["test/c.test.js"]
    assert list(statuses(heard))[-2:] == ["test/a.test.js::sum > zero #2", "test/b.test.js::other"]


def test_junit_with_a_test_outside_any_suite():
    assert statuses(read("junit", "node.xml")) == {
        "sum::adds": "failed",
        "sum::later": "skipped",
        "sum::zero": "passed",
        "sum::zero #2": "passed",
        "other": "passed",
    }


def test_junit_that_is_cut_short_is_an_error(tmp_path):
    (tmp_path / "r.xml").write_text('<testsuite><testcase name="a"/>')
    heard = read("junit", tmp_path / "r.xml")
    assert heard.cases == []
    assert heard.errors[0].message.startswith("This is not JUnit XML")


def test_a_file_that_fails_to_load_twice_is_named_once():
    reading = Reading(Path("/project"), {}, str)
    for name in ("a.py", "b.py", "a.py"):
        reading.add_error(name, "ImportError")
    assert [error.id for error in reading.heard.errors] == ["a.py", "b.py"]


def cases(**by_id):
    return [Case(id=name, status=status) for name, status in by_id.items()]


def test_a_wildcard_needs_a_match_and_every_match_to_pass():
    def unmet(**by_id):
        return Judging(RequiredTests(mended=("day{*}",)), cases(**by_id)).verdict().mended_unmet

    assert unmet(day1="passed", other="failed") == 0
    assert unmet(other="passed") == unmet(day1="passed", day2="skipped") == 1


def test_the_test_that_crashed_the_runner_is_named_before_those_that_it_cut_off():
    kept = (*(f"cut{number}" for number in range(200)), "crashes")
    verdict = Judging(RequiredTests(mended=("a",), kept=kept), cases(crashes="failed")).verdict()
    assert [case.id for case in verdict.unmet[:3]] == ["a", "crashes", "cut0"]


def test_a_rerun_holds_the_mended_tests_to_account_again():
    judging = Judging(RequiredTests(mended=("a",), kept=("b",)), cases(a="passed", b="failed"))
    judging.add_rerun(cases(a="failed", b="passed"))
    assert [case.id for case in judging.verdict().unmet] == ["a"]


def test_a_mended_test_that_another_tests_crash_cut_off_is_run_again():
    required = RequiredTests(mended=("a",), kept=("b",))
    assert not Judging(required, cases(b="passed")).wants_rerun
    judging = Judging(required, cases(b="failed"))
    assert judging.wants_rerun
    judging.add_rerun(cases(a="passed", b="passed"))
    assert judging.verdict().unmet == ()
