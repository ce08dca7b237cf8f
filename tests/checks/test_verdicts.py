"""How a check is judged when its task requires no tests by name."""

import json
import sys

import msgspec
import pytest

from ariadne_kit.attempt import feedback_from
from ariadne_kit.attempt.checking import cases_of
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Exec, load_project
from tests.support.checks import trial
from tests.support.project import Project, shell

UNITTEST = f"{sys.executable} -B -m unittest"
TESTS = """
import unittest, calc

class T(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(1, 1), 2)
"""
SKIPS = "printf 'import unittest\\ndef add(a, b): raise unittest.SkipTest' > calc.py"
WRONG = "echo 'add = max' > calc.py"


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, files={"calc.py": "add = int.__add__\n", "test_calc.py": TESTS})


def attempt(project, script, line, task=None, **keys):
    text = json.dumps({"prompt": "p", "verify": [{**shell(line), **keys}], **(task or {})})
    project.write(".ariadne/tasks/t.yml", text)
    record = trial(project, "t", script)
    return record, record.result.verification[0], " ".join(f.message for f in record.failures)


def test_a_failure_names_its_tests_in_the_record_and_for_the_next_try(project):
    record, check, said = attempt(project, WRONG, UNITTEST)
    assert (check.role, check.failure, check.tests.counts) == ("tests", "tests", "1 failed")
    assert said.endswith("exited with 1. 1 test failed: test_calc.T.test_add.")
    assert "- `test_calc.T.test_add`: AssertionError: 1 != 2" in feedback_from(record)


@pytest.mark.parametrize(
    ("script", "line", "keys", "failure"),
    [
        ("true", f"{sys.executable} -m ruff --bad && {UNITTEST}", {}, "lint"),
        ("true", f"{UNITTEST} && ty check --bad", {}, "types"),
        ("true", "false", {"role": "build"}, "build"),
        ("echo ')' > calc.py", UNITTEST, {}, "build"),
        ("true", "false", {}, None),
    ],
)
def test_other_failures_are_told_from_failing_tests(project, script, line, keys, failure):
    _, check, said = attempt(project, script, line, **keys)
    assert (check.status, check.failure) == ("failed", failure)
    assert "test failed" not in said


@pytest.mark.parametrize(
    ("script", "line", "keys", "doubt"),
    [
        ("echo 'import os; os._exit(0)' > calc.py", UNITTEST, {}, "ended before its tests did"),
        (SKIPS, f"{UNITTEST} || true", {"role": "tests"}, "skipped every test"),
        (WRONG, f"{UNITTEST} | cat", {"runner": "unittest"}, "reported failures"),
        ("true", "true", {"report": "out.xml"}, "wrote no report"),
        ("true", "exit 0", {"runner": "jest"}, "wrote no report"),
    ],
)
def test_an_exit_code_of_0_is_not_always_believed(project, script, line, keys, doubt):
    record, _, said = attempt(project, script, line, **keys)
    assert record.result.outcome == "verification_failed"
    assert f"exited with 0, but {doubt}." in said


@pytest.mark.parametrize(
    ("line", "why"),
    [
        (f"{UNITTEST} || true", "With `role: tests`, that would fail it."),
        ("true", "named no tests"),
    ],
)
def test_a_check_that_passes_by_its_exit_code_alone_is_weak(project, line, why):
    record, check, _ = attempt(project, WRONG, line)
    assert record.result.outcome == "passed"
    assert why in check.weak


def test_skipping_or_hushing_the_hidden_tests_passes_no_trial(project):
    project.write("test_other.py", TESTS.replace("calc.add(1, 1)", "2"))
    project.commit()
    project.write(".ariadne/tasks/hidden/test_calc.py", TESTS)
    _, _, said = attempt(project, SKIPS, UNITTEST, {"hiddenFiles": "hidden"})
    assert said.endswith("but skipped every hidden test.")
    hushes = "echo 'import atexit, os; atexit.register(os._exit, 0); add = max' > calc.py"
    _, _, said = attempt(project, hushes, UNITTEST, {"hiddenFiles": "hidden"})
    assert "exited with 0, but reported failures" in said


@pytest.mark.limit("Failed tests that a record names, for each check")
def test_a_record_names_only_the_first_failures(project):
    cases = "".join(
        f'<testcase name="t{n}"><failure>{"x" * 999}</failure></testcase>' for n in range(2000)
    )
    project.write("all.txt", f"<testsuite>{cases}</testsuite>")
    project.commit()
    _, check, said = attempt(project, "true", "cp all.txt out.xml; false", report="out.xml")
    assert said.endswith("2,000 tests failed: t0, t1, t2 and 1,997 more.")
    assert (len(check.tests.failures), len(cases_of(project.root, check))) == (50, 2000)
    assert len(msgspec.json.encode(check)) < 50_000


def test_a_command_without_the_new_keys_is_stored_and_hashed_as_ever():
    assert msgspec.json.encode(Exec("a")) == b'{"kind":"exec","file":"a","args":[]}'


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"report": "../out.xml"}, "leads outside the project"),
        ({"report": "**.xml"}, "cannot be part of a name"),
        ({"runner": "pytest", "role": "lint"}, "runs tests"),
        ({"runner": "pytets"}, "has a value that it cannot take"),
    ],
)
def test_a_bad_key_is_refused(project, keys, said):
    with pytest.raises(AriadneError, match=said):
        attempt(project, "true", "true", **keys)


def test_only_a_check_has_those_keys(project):
    project.configure(agent={"command": {**shell("true"), "role": "tests"}})
    with pytest.raises(AriadneError, match="Only a check has the key 'role'"):
        load_project(project.root)


def test_run_names_the_tests_everywhere_and_tells_the_next_try(project):
    hostile = "printf 'def add(a, b): raise ValueError(\"<script>\")' > calc.py"
    project.configure(
        agent={"command": shell(f'cat > "$OUTSIDE/$ARIADNE_TASK_ID"; {hostile}')},
        isolation="worktree",
    )
    project.task("breaks", verify=[UNITTEST], retry={"attempts": 2, "feedback": True})
    project.task("unseen", verify=["true"])
    tasks = project.run().tasks
    assert tasks["breaks"]["tests"] == {"passed": 0, "failed": 1, "skipped": 0}
    assert tasks["breaks"]["failingTests"] == ["test_calc.T.test_add"]
    assert tasks["unseen"]["weakCheck"].startswith("It named no tests")
    assert "test_calc.T.test_add`: ValueError" in (project.outside / "breaks").read_text()

    summary = project.ariadne("report").out
    assert "1 test failed: test_calc.T.test_add." in summary
    assert "The check of unseen is weak." in summary
    name = tasks["breaks"]["runId"]
    assert "  failed: test_calc.T.test_add\n" in project.ariadne("report", "--run", name).out
    (shown,) = project.ariadne("report", "--run", name, "--json").json["tasks"]
    assert shown["verification"][0]["tests"]["failures"][0]["message"] == "ValueError: <script>"
    (page,) = (path.read_text() for path in project.root.glob(".ariadne/batches/*/report.html"))
    assert "<pre>ValueError: &lt;script&gt;</pre>" in page
    assert "The check of unseen is weak." in page
