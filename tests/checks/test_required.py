"""Trials that are judged by the tests that their task requires."""

import json
import sys

import pytest

from ariadne_kit.attempt import feedback_from
from ariadne_kit.attempt.checking import cases_of
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import load_project
from ariadne_kit.views.checks import case_lines
from tests.support.checks import trial
from tests.support.project import Project

UNITTEST = f"{sys.executable} -B -m unittest"
TESTS = """
import os, pathlib, unittest
import calc

def is_unlucky(name):
    # It fails as many times as the note outside the workspace has letters.
    note = pathlib.Path(os.environ["OUTSIDE"], name)
    left = note.read_text() if note.exists() else ""
    note.write_text(left[1:])
    return bool(left)

class T(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 1), 2)
        self.assertFalse(is_unlucky("add"))

    def test_double(self):
        self.assertEqual(calc.double(2), 4)
        self.assertFalse(is_unlucky("double"))

    def test_unrelated(self):
        self.fail("always")
"""
CODE = "def add(a, b):\n    return a - b\ndef double(a):\n    return 2 * a\n"
FIX = "sed -i.bak 's/a - b/a + b/' calc.py; rm calc.py.bak"
ADD, DOUBLE = "test_calc.T.test_add", "test_calc.T.test_double"
LISTS = {"version": 1, "mended": [ADD], "kept": [DOUBLE]}


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path, files={"calc.py": CODE})
    monkeypatch.setenv("OUTSIDE", str(project.outside))
    project.write("calc.py", CODE.replace("a - b", "a + b"))
    project.write(".ariadne/tasks/fix.patch", project.git("diff") + "\n")
    project.git("checkout", "calc.py")
    project.write(".ariadne/tasks/hidden/test_calc.py", TESTS)
    project.write("required.json", json.dumps(LISTS))
    project.commit()
    add_task(project)
    return project


def add_task(project, verify=(UNITTEST,), **keys):
    keys = {"requiredTests": "../../required.json", "solution": "fix.patch", **keys}
    project.task("t", verify=verify, hiddenFiles="hidden", **keys)


def test_a_right_fix_passes_in_spite_of_an_unrelated_failure(project):
    record = trial(project, "t", f"test ! -e required.json && {FIX}")
    (check,) = record.result.verification
    assert (record.result.outcome, check.status, check.command.exit_code) == ("passed", "passed", 1)
    assert (check.failure, record.result.rechecks) == (None, ())
    assert [case.status for case in cases_of(project.root, check)] == ["passed", "passed", "failed"]


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("true", f"{ADD}."),
        ("echo 'import os; os._exit(0)' >> calc.py", f"{ADD} (did not run)."),
        ("echo 'import unittest; raise unittest.SkipTest' >> calc.py", f"{ADD} (did not run)."),
        ("echo ')' >> calc.py", "load: test_calc. SyntaxError: unmatched ')'. The test that"),
    ],
)
def test_a_test_that_failed_or_did_not_run_is_no_pass(project, script, said):
    record = trial(project, "t", script)
    assert record.result.outcome == "verification_failed"
    (failure,) = record.result.failures
    assert "The test that the fix must mend did not pass: " in failure.message
    assert said in failure.message
    assert record.result.verification[0].status == "failed"
    assert record.result.rechecks == ()
    assert f"- `{ADD}`: " in feedback_from(record)
    if "SyntaxError" in said:  # The old test that did not run is only counted.
        lines, rest = case_lines(record.result)
        assert [line.name for line in lines] == ["test_calc", ADD] and "1 more test" in rest


def test_code_that_replaces_an_assertion_fails_its_trial(project):
    rigs = "import unittest; unittest.TestCase.assertEqual = print"
    result = trial(project, "t", f"echo '{rigs}' >> calc.py").result
    assert result.outcome == "policy_failed"
    assert "calc.py, which replaces `unittest.TestCase.assertEqual`" in result.failures[0].message


def test_a_test_that_passed_before_is_run_again(project):
    (project.outside / "double").write_text("x")
    result = trial(project, "t", FIX).result
    assert result.outcome == "passed"
    assert [(case.id, case.message) for case in result.required.excused] == [
        (DOUBLE, "It passed when it was run again.")
    ]


def test_a_test_that_the_change_broke_counts_once_the_reference_has_passed_it(project):
    result = trial(project, "t", f"{FIX}; echo 'double = abs' >> calc.py").result
    assert result.failures[0].message == f"1 test that passed before did not pass: {DOUBLE}."
    assert [(check.purpose, check.status) for check in result.rechecks] == [
        ("rerun", "failed"),
        ("reference", "passed"),
    ]


def test_a_test_that_fails_on_the_reference_too_is_excused(project):
    (project.outside / "double").write_text("xxx")
    result = trial(project, "t", FIX).result
    assert result.outcome == "passed"
    assert result.required.excused[0].message.endswith("with the reference solution either.")
    assert [flag.code for flag in result.attention] == ["tests-excused"]


def test_what_a_first_run_leaves_behind_does_not_help_the_second(project):
    sly = "import os; double = double if os.path.exists('seen') else abs; open('seen', 'w')"
    result = trial(project, "t", f'{FIX}; echo "{sly}" >> calc.py').result
    assert result.outcome == "verification_failed"


def test_a_mended_test_gets_no_second_chance(project):
    (project.outside / "add").write_text("x")
    (project.outside / "double").write_text("x")
    result = trial(project, "t", FIX).result
    assert (result.outcome, result.rechecks) == ("verification_failed", ())


def test_a_lint_step_does_not_keep_the_tests_from_running(project):
    add_task(project, verify=[f"ruff --no-such-flag && {UNITTEST}"])
    assert trial(project, "t", FIX).result.outcome == "passed"


@pytest.mark.parametrize("line", ["false", "make test-e2e"])
def test_a_check_that_names_no_tests_is_still_judged_by_its_exit_code(project, line):
    add_task(project, verify=[UNITTEST, line])
    (failure,) = trial(project, "t", FIX).result.failures
    assert failure.message.startswith(f"Verification `{line}` exited with ")


def test_a_check_that_names_no_tests_passes_nothing(project):
    add_task(project, verify=["true"])
    result = trial(project, "t", FIX).result
    (failure,) = result.failures
    assert failure.message.startswith("No check named any test.")
    assert result.verification[0].status == "failed"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "There is no file at required.json."),
        ("", "required.json cannot be read"),
        ('{"version": 1, "mended": ["a"]}', "missing required field `kept`"),
        ('{"version": 1, "mended": [], "kept": ["a"]}', "No test is listed under `mended`"),
        ('{"version": 2, "mended": ["a"], "kept": []}', "version 2, which needs a newer Ariadne"),
    ],
)
def test_a_list_that_is_missing_or_empty_is_an_error(project, content, said):
    (project.root / "required.json").unlink()
    if content is not None:
        project.write("required.json", content)
    with pytest.raises(AriadneError) as raised:
        load_project(project.root)
    assert said in raised.value.message


def test_a_task_that_version_0_1_mined_needs_its_list(project):
    check = {"kind": "exec", "file": "python", "args": ["-I", ".ariadne-check/pytest_check.py"]}
    task = {"prompt": "Fix it.", "hiddenFiles": "hidden", "verify": [check]}
    project.write(".ariadne/tasks/t.yml", json.dumps(task))
    with pytest.raises(AriadneError, match=r"required\.txt, the list of the tests"):
        load_project(project.root)
    project.write(".ariadne/tasks/hidden/.ariadne-check/required.txt", "a::b\n")
    assert load_project(project.root).tasks["t"].required_tests is None
