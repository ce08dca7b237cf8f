"""How mining reads a commit: its files, its message and its project's test command."""

import json

import pytest

from ariadne_kit.benchmark.audit.edits import FileEdit, TaskChange
from ariadne_kit.benchmark.audit.fairness import audit_prompt, framed
from ariadne_kit.benchmark.audit.reliance import find_reliance
from ariadne_kit.benchmark.mining.changes import classify
from ariadne_kit.benchmark.mining.commands import SuiteCommands, runner_scripts
from ariadne_kit.benchmark.mining.drafts import REQUIRED, with_keys
from ariadne_kit.benchmark.mining.prompts import request_from
from ariadne_kit.benchmark.mining.required import CommitTests, SuiteRun, select_tests
from ariadne_kit.benchmark.mining.upgrade import _excuses
from ariadne_kit.benchmark.validation.imports import ImportReader
from ariadne_kit.checks.layout import is_test
from ariadne_kit.checks.results import Case
from ariadne_kit.documents import parse_yaml
from ariadne_kit.project.config import Shell, load_project
from ariadne_kit.repo.past import Past
from tests.benchmark.histories import Story


def test_which_files_are_tests():
    tests = """tests/data/x.json pkg/test_a.py pkg/a_test.go src/a.test.tsx lib/a.spec.js test.js
    src/__tests__/a.js spec/a_spec.rb conftest.py app/tests.py src/test/java/A.java BigTest.java"""
    others = """src/contest.py latest.py attest/a.py testament.js requirements-test.txt
    .github/workflows/test.yml docs/test_plan.md api-spec.yaml src/testing.py"""
    assert [path for path in tests.split() if not is_test(path)] == []
    assert list(filter(is_test, others.split())) == []


ISSUES = ",".join(f"#{number}" for number in range(60))
PARSE = b"def parse(text):\n    return text\n"
LEAP = b"""# Leap years have (at most) one more day
def is_leap(year):
    if not year:
        return False
    return year % 4 == 0 and year % 100 != 0
"""
CHANGE = TaskChange([FileEdit("lib/dates.py", PARSE, PARSE + LEAP)], [], [])


@pytest.mark.parametrize(
    ("message", "wanted"),
    [
        ("Accept 29 February (#7)\n\nCloses #5\nCo-authored-by: A <a@b>", "Accept 29 February"),
        (
            "Leap\n\n    return year%4==0 and\n      year%100 != 0\n\nThat is all.",
            "Leap\n\n    […]\n\nThat is all.",
        ),
        ("Use `year % 4` in `parse()`", "Use `[…]` in `parse()`"),
        ("Leap\n\n```diff\n-a\n+b\n```\nMore.", "Leap\n\nMore."),
        (
            "Leap\n\ndiff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+b\n\nMore.",
            "Leap\n\nMore.",
        ),
        (f"Leap\n\nAs in https://example.invalid/o/r/pull/3 {'a1' * 20}", "Leap\n\nAs in"),
        ("It should return False for 0", "It should return False for 0"),
        ("Leap years have (at most) one more day", "Leap years have (at most) one more day"),
        pytest.param(f"Leap\n\nFixes {ISSUES}", "Leap", id="issues"),
        pytest.param(f"Leap\n\nFixes {ISSUES} too", f"Leap\n\nFixes {ISSUES} too", id="in-prose"),
        ("Merge commit from fork\n\nReject \x1b[1mbad\r\ndates", "Reject bad\ndates"),
    ],
)
def test_a_prompt_keeps_the_words_and_not_the_code(message, wanted):
    assert request_from(message, CHANGE) == wanted


def test_a_prompt_takes_in_the_changelog_entry():
    log = FileEdit("CHANGELOG.md", b"", b"## 2.0\n\nBug fixes\n* Accept the leap day (#4).\n")
    assert request_from("Fix", CHANGE._replace(notes=[log])) == "Fix\n\n* Accept the leap day."


@pytest.mark.limit("A commit message in a mined prompt")
def test_a_long_message_and_many_names_are_cut():
    code, tests = ("".join(map(line.format, range(21))) for line in ("n{}x = 1\n", "n{}x\n"))
    edits = [FileEdit(path, b"", text.encode()) for path, text in [("a.py", code), ("t.py", tests)]]
    change = TaskChange(edits[:1], [], edits[1:])
    reliance = find_reliance(change)
    request = request_from("é" * 6000 + "ü" + " " * 2**20 + "`" * 2**20, change)
    text = framed(request, change, reliance)
    assert (text.count("é"), text.count("ü"), text.count("- `n")) == (6000, 0, 20)
    assert audit_prompt(text, change, reliance, by_user=True).code == "unstated"


async def test_the_tests_run_as_the_project_runs_them(tmp_path):
    story = Story(tmp_path, {"README.md": ""})
    files = ("libs/a/pkg/__init__.py", "libs/a/pkg/sub/mod.py", "src/space/b.py", "tests/test_a.py")
    story.change("Work", dict.fromkeys(files, "pass\n"))
    story.change("More data", {"src/space/b.py": "", "tests/cases/1.json": "{}"})
    past = await Past.of(story.root)
    data, work, _ = past.commits("HEAD")

    async def verify(commit, *configured, narrow=False):
        story.configure(verify=configured)
        project = load_project(story.root, need_tasks=False)
        commands = await SuiteCommands.choose(project, None, narrow=narrow)
        return commands.at(past, classify(commit, project, past, ImportReader(past)))

    first = 'export PYTHONPATH="$PWD/src:$PWD/libs/a:$PWD${PYTHONPATH:+:$PYTHONPATH}" && '
    for configured, expected in {
        "poetry run pytest tests -k src -q": f"{first}poetry run pytest tests -k src -q",
        "mypy . && python3 -m unittest": f"{first}python3 -m unittest",
        "make test": "make test",
    }.items():
        assert [spec.display for spec in await verify(work, "ruff check", configured)] == [expected]
    assert (await verify(work, "pytest", narrow=True))[0].only == ("tests/test_a.py",)
    assert not (await verify(data, "pytest", narrow=True))[0].only


TEST_SIDE = {
    "tests/helpers.py": "from shop.test import client",
    "tests/golden/a.txt": "",
    "shop/cart_test.py": "import checks.support\nopen('fixtures/sale.json')",
    "fixtures/sale.json": "",
    "checks/support.py": "def same(a, b): assert a == b",
    "shop/testing/tests/test_tools.py": "",
    "go/x/x_test.go": 'import "m/go/testutil"',
    "go/x/testdata/in.txt": "",
    "go/x/out.golden": "",
    "go/testutil/util.go": "",
    "web/a.test.ts": "",
    "web/__snapshots__/a.test.ts.snap": "",
    "web/test-utils.ts": "",
    "web/test/[id].ts": "",
    "crate/tests/common/mod.rs": "",
}
CODE = {
    "shop/__init__.py": "from .test import (\n client,\n)\nfrom shop import test_mode, testing",
    "shop/test_mode.py": "",
    "shop/test/__init__.py": "",
    "shop/test/client.py": "",
    "shop/test/runner.py": "",
    "shop/testing/__init__.py": "",
    "shop/seed.py": "import tests.factory\nopen('snapshots/first.json')",
    "tests/factory.py": "",
    "shop/snapshots/first.json": "",
    "shop/utils.py": "assert True",
    "docs/conf.py": "import tests.helpers",
    "go/main.go": 'import (\n\t"m/go/testing"\n)',
    "go/testing/fake.go": "",
    "web/index.ts": "export * from './ab.test.js'",
    "web/ab.test.ts": "",
    "vitest.config.helper/vite.config.ts": "import '../web/test-utils'",
    "crate/src/tests.rs": "",
    "java/src/main/snapshot/Taker.java": "",
}


async def test_the_test_side_leaves_out_what_the_code_imports(tmp_path):
    story = Story(tmp_path, TEST_SIDE | CODE)
    story.change("Mend the client", {"shop/test/client.py": "1", "fixtures/sale.json": "2"})
    past, project = await Past.of(story.root), load_project(story.root, need_tasks=False)

    found = classify(next(past.commits("HEAD")), project, past, ImportReader(past))

    assert (found.code, found.tests) == (("shop/test/client.py",), ("fixtures/sale.json",))
    added = ["go/y/own_test.go", "test_own.py", "tests.py", "web/own.spec.tsx"]
    assert list(filter(found.side.holds, (*TEST_SIDE, *CODE, *added))) == [*TEST_SIDE, *added]


def select(before, *after, written="", old=""):
    """Each run is such as `a -b ~c`: passed, failed and skipped. Those with `x_` lie elsewhere."""

    def run(words):
        statuses = {"-": "failed", "~": "skipped"}
        names = ((word.lstrip("-~"), statuses.get(word[0], "passed")) for word in words.split())
        files = {"x_": "other", "s_": "source"}
        cases = [Case(id=n, status=s, file=files.get(n[:2], "own")) for n, s in names]
        return SuiteRun(cases, is_whole=True)

    tests = CommitTests("source".__ne__, {"own"}, False, lambda _: old, lambda _: written)
    found = select_tests([run(before)], list(map(run, after)), tests)
    return " ".join(found.mended), " ".join(found.kept)


def test_which_tests_are_required():
    assert select("a -b -c ~d s_a", *["a b -c ~d new s_a"] * 2) == ("b new", "a")
    assert select("a -b -c", "a b c", "-a b -c") == ("b", ""), "flaky ones"
    assert select("x_a", *["x_a old new"] * 2, old="def old") == ("new", "old x_a"), "no import"
    assert select("-b -x_a", *["b x_a x_doc[_private]"] * 2) == ("b", "x_a")
    assert select("-x_a b", *["x_a b"] * 2) == ("x_a", "b")


@pytest.mark.parametrize(
    ("part", "wanted"),
    [
        ("2031-02-03", "{*}"),
        ("2031-02-03T10:11:12.5Z-1", "{*}-1"),
        ("03/02/2031", "{*}"),
        ("Monday", "{*}"),
        ("price.py:12", "price.py:{*}"),
        ("at_line_12", "at_line_{*}"),
        ("newline-01", "newline-01"),
        ("0x7f00aa11", "{*}"),
        ("someone", "{*}"),
        ("1999-12-31", "1999-12-31"),
        ("1-2", "1-2"),
    ],
)
def test_the_part_of_an_id_that_varies_is_a_wildcard(part, wanted, monkeypatch):
    monkeypatch.setenv("LOGNAME", "someone")
    runs = [f"a[{part}] b[{part}]"] * 2
    found = select(f"-a[{part}] b[{part}]", *runs, written="'1999-12-31'")
    assert found == (f"a[{wanted}]", f"b[{wanted}]")


def test_a_random_id_is_a_wildcard_unless_that_takes_in_a_failure():
    assert select("-r[7]", "r[19] s[1]", "r[0.3] s[1]")[0] == "r[{*}] s[1]"
    assert select("-a", *["a d[Monday] -d[never]"] * 2) == ("a", "")


async def test_a_merge_counts_only_when_its_commits_do_not(tmp_path):
    story = Story(tmp_path, {"README.md": ""})

    def merge(branch, *steps):
        story.git("switch", "-qc", branch)
        for message, files in steps:
            story.change(message, dict.fromkeys(files, branch))
        story.git("switch", "-q", "main")
        story.git(
            "merge", "-q", "--no-ff", "-m", f"Merge pull request #1\n\nAll of {branch}", branch
        )

    merge("whole", ("Both", ["a.py", "test_a.py"]))
    base = story.git("rev-parse", "HEAD")
    merge("split", ("Show the bug", ["test_b.py"]), ("Mend it", ["b.py"]))
    past, project = await Past.of(story.root), load_project(story.root, need_tasks=False)

    split, *rest = (
        classify(commit, project, past, ImportReader(past)) for commit in past.commits("HEAD")
    )

    assert (split.base, split.code, split.tests) == (base, ("b.py",), ("test_b.py",))
    assert split.message == "All of split\n\nShow the bug\n\nMend it"
    assert [getattr(each, "code", each) for each in rest] == [
        "no-tests",
        "no-code",
        "merge",
        ("a.py",),
        "no-parent",
    ]


async def test_a_script_that_runs_the_tests_is_found_behind_another_package_script(tmp_path):
    package = '{"scripts": {"test": "npm run unit", "unit": "sh ci.sh", "docs": "sh check.sh"}}'
    story = Story(tmp_path, {"package.json": package, "ci.sh": "", "check.sh": ""})
    story.change("Both", {"a.js": "1", "a.test.js": "1"})
    past, project = await Past.of(story.root), load_project(story.root, need_tasks=False)
    candidate = classify(next(past.commits("HEAD")), project, past, ImportReader(past))

    assert runner_scripts(past, candidate, [Shell("npm test")]) == ["ci.sh"]


@pytest.mark.parametrize(
    "text",
    [
        "id: '007'\nprompt: old\nmetadata: {when: 2024-01-02, ok: no, n: 010, face: 😀}",
        "id:\t'007'\rprompt: old\rmetadata: {when: 2024-01-02, ok: no, n: 010, face: 😀}",
        "  id: 007\n  prompt: old\n  metadata: {when: 2024-01-02, ok: no, n: 010, face: 😀}",
        "{id: 007, prompt: old, metadata: {when: 2024-01-02, ok: no, n: 010, face: 😀}}",
        *(
            json.dumps(
                {
                    "id": "007",
                    "prompt": "old",
                    "metadata": {"when": "2024-01-02", "ok": "no", "n": 10, "face": "😀"},
                },
                indent=indent,
            )
            for indent in (None, 0, 2)
        ),
    ],
)
def test_a_new_prompt_leaves_the_rest_of_a_task_as_it_was_read(text):
    metadata = {"when": "2024-01-02", "ok": "no", "n": 10, "face": "😀"}
    rewritten = parse_yaml(with_keys(text, prompt="new"))
    assert rewritten.data == {"id": "007", "prompt": "new", "metadata": metadata}


def test_a_new_prompt_keeps_a_tasks_comments():
    text = "# Mine.\r\nprompt: |\r\n  old\r\n# Why.\r\nbase: abc  # Here.\r\n"
    assert with_keys(text, prompt="new") == "# Mine.\nprompt: new\n# Why.\nbase: abc  # Here.\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_upgrade_excuses_only_the_tests_that_were_cut_from_the_old_list(tmp_path, encoding):
    (tmp_path / REQUIRED).parent.mkdir(parents=True)
    (tmp_path / REQUIRED).write_text("t.py::first\r\nt.py::last\r\n", encoding)
    names = ["t.py::first", "t.py::cut", "t.py::last"]
    assert list(filter(_excuses(tmp_path), names)) == ["t.py::cut"]
