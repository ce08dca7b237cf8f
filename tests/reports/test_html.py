"""Reports of one real batch, and of its records once they are multiplied or damaged."""

import html
import os
import re
import shutil
from pathlib import Path

import pytest
from msgspec.structs import replace

from ariadne_kit.agent import MessageCompleted, ToolCalled, ToolFinished, Usage
from ariadne_kit.app.records import Records
from ariadne_kit.records.history import History
from ariadne_kit.records.run import RunRecord
from ariadne_kit.records.store import Store
from ariadne_kit.records.transcript import TRANSCRIPT_NAME, TranscriptWriter
from ariadne_kit.reports import evidence, write_report
from ariadne_kit.reports.page import write_page
from ariadne_kit.views.attempt import AttemptView
from tests.support.browser import open_chromium, open_page
from tests.support.processes import wait_until
from tests.support.project import Project

TYPESCRIPT = Path(__file__).parents[1] / "samples/typescript"
MARKUP = '</pre></title></svg>"><img src=x onerror=alert(1)><script>alert(2)</script>{{7*7}}'
FILE_NAME = '"><img src=x onerror=alert(3)> é.txt'
EDITS = r"""
sed -i.bak 's/^3$/three/' numbers && rm numbers.bak
mv old-name new-name; chmod +x tool; rm gone; printf '\0\1' > blob; ln -s tool link
"""
JUDGED = {
    "schemaVersion": 1,
    "benchmarkId": "b",
    "taskId": "edit",
    "executionOutcome": "passed",
    "policyScore": 100,
    "status": "scored",
    "qualification": "qualified",
    "fingerprints": {},
    "candidateModel": None,
    "judgeModel": "j",
    "blindCandidateIdentity": False,
}
FILES = {
    "numbers": "".join(f"{n}\n" for n in range(1, 9)),
    "old-name": "moved as it is\n",
    "tool": "echo\n",
    "gone": "-- a comment\n",
    "markup": MARKUP + "\n",
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"), files=FILES)
    project.configure(isolation="worktree", concurrency=2, checks={"forbidden_files": [".env"]})
    project.task("edit", EDITS)
    project.task("follow", "echo more > more", dependsOn=["edit"])
    project.task(
        "hostile",
        f"cat markup > '{FILE_NAME}'; printf 'a\\342\\200\\256b\\n' > reversed",
        name=f"{MARKUP}\x1b[31m",
        verify=[r"cat markup; printf '\033]0;title\007\033[31mexpected 42\377\n'; false"],
    )
    project.task("blocked", dependsOn=["hostile"])
    project.task("secret", "echo SECRET_''CONTENT > .env")
    project.task("loud", verify=["seq 400000; echo the-end; false"])
    project.task("retried", verify=['cd "$OUTSIDE"; ! mkdir once'], retry={"attempts": 2})
    assert project.run().states["follow"] == "succeeded"
    return project


class Pages:
    def __init__(self, root):
        self.root = root
        self.history = History(Store(root))
        self.batch = self.history.batch(self.history.find("batch", "latest"))
        self.path = root / "report.html"

    def run(self, task_id):
        task = next(task for task in self.batch.tasks if task.id == task_id)
        return self.history.run(task.attempts[-1].run_id)

    def text(self, record=None):
        records = Records(self.root)
        if isinstance(record, RunRecord):
            write_report(AttemptView(self.history, record, records.promotions), self.path)
        else:
            write_report(records.view_of(record) if record else records.latest(), self.path)
        body = self.path.read_text().partition("<main>")[2].partition("</main>")[0]
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())

    def with_result(self, task_id, **fields):
        run = self.run(task_id)
        return replace(run, results=(replace(run.result, **fields),))


@pytest.fixture
def records(original, tmp_path):
    ignored = shutil.ignore_patterns("worktrees")
    shutil.copytree(original.root / ".ariadne", tmp_path / "copy/.ariadne", ignore=ignored)
    return Pages(tmp_path / "copy")


@pytest.fixture(scope="module")
def browser():
    with open_chromium() as browser:
        yield browser


def test_the_verdict_and_the_failures_come_first(records):
    text, batch = records.text(), records.batch.batch_id[-10:]
    assert text.startswith("Partially failed: 3 of 7 tasks passed")
    attention = text[text.index("Needs attention") : text.index("Task graph")]
    assert "secret policy failed files.forbidden: Changed forbidden files: .env." in attention
    assert "It blocks blocked" in attention and "passed on a retry: retried" in attention
    reruns = re.findall(rf"ariadne rerun {batch} ((?:--\w+ )+)", attention)
    assert reruns == ["--failed ", "--blocked "]
    # Applying `follow` takes `edit` along.
    assert re.findall(r"ariadne apply (\w+)", attention) == [records.run("follow").run_id[-10:]]
    assert "Policy score 60 of 100" in text and "patterns: .env" in text
    assert "Not shown: it matches the forbidden pattern .env." in text
    assert "SECRET_CONTENT" not in text
    assert "Attempt 2 passed" in text


def test_a_pass_that_needs_attention_and_a_cancelled_task(records):
    tasks = {task.id: task for task in records.batch.tasks}
    cancelled = replace(tasks["loud"], state="interrupted", final_outcome="interrupted")
    text = records.text(replace(records.batch, tasks=(tasks["retried"], cancelled)))
    assert "1 needs attention" in text and "retried passed It changed nothing." in text
    assert f"ariadne resume {records.batch.batch_id[-10:]}" in text


def test_output_replaces_only_an_earlier_report(original):
    original.write("out/calc.py", "unsaved = True\n")
    for command in ("report", "list"):
        assert "OUTPUT_EXISTS" in original.inline(command, "--output", "out/calc.py").err
        assert [original.inline(command, "-o", f"out/{command}").code for _ in "12"] == [0, 0]
    assert original.read("out/calc.py") == "unsaved = True\n"
    shutil.rmtree(original.root / "out")


def test_each_kind_of_change_is_said_plainly(records):
    text = records.text(records.run("edit"))
    for words in (
        "new-name renamed from old-name No line was changed.",
        "tool made executable",
        "blob added, binary A binary file has no lines to show.",
        "link added, symlink",
        "gone deleted +0 \N{MINUS SIGN}1 @@ -1 +0,0 @@ 1 -- a comment",
        "2 2 2 3 3 3 three 4 4 4",
        "unapplied",
    ):
        assert words in text


def test_a_long_log_keeps_its_ends_and_says_where_the_rest_is(records):
    log = records.run("loud").result.verification[0].command.stdout_artifact
    text = records.text()
    assert "stdout · 2.7 MB 1 2 3" in text and "399999 400000 the-end" in text
    assert f"MB is left out. The log is in {log}" in text
    (records.root / log).unlink()
    text = records.text()
    assert "400000 the-end" in text and f"The log is missing from {log}" in text


def test_damaged_records_are_noted_and_the_rest_is_shown(records):
    (records.root / records.run("edit").result.trace.diff_artifact).unlink()
    (records.root / records.run("follow").result.trace.diff_artifact).write_bytes(b"\xff@@ -x")
    (records.root / records.run("secret").artifacts.manifest).write_text("{")
    (records.root / records.run("loud").artifacts.manifest).unlink()
    text = records.text(replace(records.batch, started_at="yesterday"))
    assert "The stored diff is missing." in text and "an unknown time" in text
    assert "The record is damaged" in text and "The record does not exist." in text
    assert "expected 42" in text


@pytest.mark.parametrize("kind", ["absolute", "relative", "in the checkout", "link", "pipe", "nul"])
def test_a_record_cannot_make_the_report_read_other_files(records, kind):
    private = (
        records.root / ".env" if kind == "in the checkout" else records.root.parent / "private"
    )
    private.write_text("diff --git a/more b/more\n@@ -0,0 +1 @@\n+PRIVATE\n")
    (records.root / ".ariadne/runs/link").symlink_to(private)
    os.mkfifo(records.root / ".ariadne/runs/pipe")
    paths = {"absolute": str(private), "relative": "../private", "in the checkout": ".env"}
    path = {**paths, "nul": "a\0b"}.get(kind, f".ariadne/runs/{kind}")
    (check,) = records.run("loud").result.verification
    run = records.with_result(
        "follow",
        trace=replace(records.run("follow").result.trace, diff_artifact=path),
        verification=(replace(check, command=replace(check.command, stdout_artifact=path)),),
    )
    text = records.text(run)
    assert "PRIVATE" not in text and "The stored diff is missing." in text


def test_usage_that_is_unknown_is_never_zero(records):
    assert "Tokens unknown Cost unknown" in records.text()
    usage = Usage(input_tokens=1200, output_tokens=34, cached_tokens=1000)
    text = records.text(records.with_result("edit", usage=usage))
    assert "Tokens 1,234 Cost unknown" in text and "1,200 (1,000 cached)" in text
    text = records.text(
        records.with_result("edit", usage=Usage(cost_usd=0.25, cost_source="price"))
    )
    assert "Tokens unknown Cost $0.25" in text and "Source of the cost: price" in text
    text = records.text(records.with_result("edit", usage=Usage(), partial_usage=usage))
    assert "Tokens at least 1,234 Cost unknown" in text


@pytest.mark.parametrize(
    ("benchmark", "words"),
    [
        (
            {"rawScore": 80, "effectiveScore": 0, "reason": "Half.", "evidence": ["No test"]},
            "score is 0 of 100 · it gave 80, before the failure policy · judged by j Half. No test",
        ),
        ({"qualification": "disqualified", "effectiveScore": None}, "Judge disqualified"),
        (
            {"status": "failed", "failure": {"code": "X", "message": "It hung."}},
            "Judge failed · judged by j It hung.",
        ),
        ({"evidence": 3, "failure": [], "status": 1}, "The judge's result is damaged"),
    ],
)
def test_a_judges_result(records, benchmark, words):
    assert words in records.text(records.with_result("edit", benchmark=JUDGED | benchmark))


def test_a_transcript_keeps_its_first_steps_and_its_last(records):
    run = records.run("edit")
    folder = (records.root / run.result.agent.stdout_artifact).parent
    writer = TranscriptWriter(folder / TRANSCRIPT_NAME, 2**24)
    writer.write(MessageCompleted(message=f"First {MARKUP}", final=False))
    for number in range(2000):
        writer.write(ToolCalled(id=str(number), name="run", args={}, command=f"make {number}"))
        writer.write(
            ToolFinished(id=str(number), name="run", result="x" * 900, error="no", exit_code=2)
        )
    writer.write(MessageCompleted(message="All done.", final=True))
    writer.close()
    text = records.text()
    assert f"Transcript 2,002 steps First {MARKUP} $ make 0 exit 2" in text
    assert re.search(r"1,\d{3} steps left out here.*\$ make 1999 .* All done\.", text)


def test_a_large_batch_spends_its_budget_on_failures(records, monkeypatch):
    monkeypatch.setattr(evidence, "PAGE_BUDGET", 2**18)
    by_id = {task.id: task for task in records.batch.tasks}
    tasks = [
        replace(by_id["loud" if n >= 1900 else "edit"], id=f"t{n}", dependencies=(f"t{n // 2}",))
        for n in range(2000)
    ]
    text = records.text(replace(records.batch, tasks=tuple(tasks)))
    assert text.startswith("Partially failed: 1,900 of 2,000 tasks passed")
    assert re.search(r"100 tasks verification failed .* In t1900 , .* t1907 and 92 more", text)
    assert text.count("the-end") > 10 and "renamed from" not in text
    assert f"ariadne report --run {records.run('edit').run_id[-10:]}" in text
    page = records.path.read_text()
    assert len(page) < 2**18 + 2000 * 1500
    targets = set(re.findall(r' id="([^"]+)"', page))
    assert len(targets) > 2000 and set(re.findall(r'href="#([^"]+)"', page)) <= targets


@pytest.mark.limit("Tasks in a report's drawn graph / timeline with phases")
def test_more_tasks_get_a_map_and_slots(records):
    def page(count):
        plain = replace(records.batch.tasks[0], dependencies=())
        tasks = tuple(replace(plain, id=f"t{n}") for n in range(count))
        records.text(replace(records.batch, tasks=tasks))
        text = records.path.read_text()
        return 'class="map"' in text, "Slot 1" in text

    assert [*map(page, (40, 41, 60, 61))] == [(False, False), *[(False, True)] * 2, (True, True)]


def test_a_brief_attempt_can_be_seen_beside_a_long_wait(records):
    records.text(replace(records.batch, started_at="2020-01-01T00:00:00.000Z"))
    bars = re.findall(r'class="span" x="(.*?)%" width="(.*?)%"', records.path.read_text())
    assert set(bars) == {("98.5", "1.5")}


def test_a_failed_render_leaves_the_old_report(tmp_path):
    (tmp_path / "page.html").write_text("{{ 'x' * 100000 }}{{ 1 // 0 }}")
    (report := tmp_path / "report.html").write_text("old")
    with pytest.raises(ZeroDivisionError):
        write_page(tmp_path / "page.html", report)
    assert report.read_text() == "old" and len(list(tmp_path.iterdir())) == 2


def test_an_applied_result_says_where_it_went(original):
    records = Pages(original.root)
    records.path = original.outside / "report.html"
    assert original.inline("apply", records.run("follow").run_id).code == 0
    try:
        text = records.text()
    finally:
        shutil.rmtree(original.root / ".ariadne/promotions")
    assert text.count(f"applied to main as {original.git('rev-parse', 'HEAD')[:12]}") == 2
    assert "ariadne apply" not in text


def test_the_typescript_tools_records(tmp_path):
    shutil.copytree(TYPESCRIPT, tmp_path / ".ariadne")
    records = Pages(tmp_path)
    for record in (records.batch, records.run("lint")):
        text = records.text(record)
        assert text.startswith("lint: policy failed") and "Policy score 60 of 100" in text


def test_a_batch_that_is_running_then_killed_then_resumed(tmp_path):
    project = Project(tmp_path)
    project.task("first", "echo shared > file")
    wait = '[ -e "$OUTSIDE/began" ] || { touch "$OUTSIDE/began"; sleep 100; }'
    project.task("second", wait, dependsOn=["first"])
    process = project.fork("run")
    try:
        wait_until((project.outside / "began").exists)
        records = Pages(project.root)
        records.path = project.outside / "report.html"
        text = records.text()
        assert text.startswith("Running: 1 of 2 tasks passed")
        assert "It was still running" in text and "@@ -0,0 +1 @@ 1 shared" in text
    finally:
        process.kill()
        process.communicate()
    text = records.text(records.history.batch(records.batch.batch_id))
    assert text.startswith("Abandoned: 1 of 2 tasks passed") and "ariadne resume" in text
    assert "It ended without recording a result." in records.text(next(records.history.runs()))
    assert project.ariadne("resume", "--allow-dirty-base").code == 0
    text = records.text(next(records.history.batches()))
    assert text.startswith("Both tasks passed")
    assert f"resumes batch {records.batch.batch_id[-10:]}" in text
    assert "Not drawn: 2 attempts from before this batch." in text


def test_agent_text_stays_text_in_a_browser(records, browser):
    records.text()
    with open_page(browser, records.path) as page:
        for record in (records.batch, records.run("hostile")):
            records.text(record)
            page.reload()
            assert page.locator("img, main script").count() == 0
            assert page.locator(".log pre", has_text="expected").text_content() == (
                f"{MARKUP}\nexpected 42\ufffd"
            )
            file = page.locator(".file", has_text=FILE_NAME)
            assert file.locator(".add td").last.text_content().strip() == MARKUP
            assert "a⟨U+202E⟩b" in page.content() and "\x1b" not in page.content()


def test_the_policy_stops_a_script_that_is_not_ours(records, browser):
    records.text()
    page_text = records.path.read_text().replace("<main>", "<main><script>ran = 1</script>")
    records.path.write_text(page_text)
    with browser.new_page() as page:
        page.goto(records.path.as_uri())
        assert page.evaluate("window.ran") is None and page.locator("#theme").is_visible()


def test_a_person_can_find_their_way_by_keyboard_in_either_theme(records, browser):
    tasks = (*records.batch.tasks, *(replace(records.batch.tasks[0], id=n) for n in "xy"))
    late = replace(tasks[0], id="late", state="failed", final_outcome="timeout")
    records.text(replace(records.batch, tasks=(*tasks, late)))
    background = "getComputedStyle(document.body).backgroundColor"
    with open_page(browser, records.path, color_scheme="dark") as page:
        dark = page.evaluate(background)
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        assert (dark, page.evaluate(background)) == ("rgb(17, 19, 22)", "rgb(247, 247, 245)")
        page.fill("#filter", "POLICY")
        assert page.locator(".task:visible > summary > b").all_inner_texts() == ["secret"]
        page.fill("#filter", "failed")
        failed = page.locator(".task:visible > summary > b").all_inner_texts()
        assert sorted(failed) == ["hostile", "late", "loud", "secret"]
        page.locator(".graph a", has_text="follow").focus()
        left = page.evaluate("scrollY")
        page.keyboard.press("Enter")
        assert page.locator(".task:target .diff").is_visible()
        assert page.evaluate("scrollY") != left
        page.go_back()
        page.wait_for_function("left => Math.abs(scrollY - left) < 2", arg=left)


def test_it_fits_a_phone_and_needs_no_script(records, browser):
    records.text()
    phone = {"width": 360, "height": 700}
    with open_page(browser, records.path, viewport=phone, java_script_enabled=False) as page:
        assert page.locator(".log", has_text="expected 42").is_visible()
        assert page.locator("button:visible").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
