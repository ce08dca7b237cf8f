"""The terminal, the pages and the TUI tell one story of a batch."""

import html
import re
import shutil

import pytest
from msgspec.structs import replace

from ariadne_kit.app.records import Records
from ariadne_kit.cli.summaries import print_batch
from ariadne_kit.text import status_words
from tests.support.project import Project
from tests.tui.support import use

STORED_WORDS = re.compile(r"succeeded|completed|not_run|[a-z]+_failed")
FULL_SCORE = re.compile(r"(?i)score\W+100|\b100 of 100|  100  |\| 100 \|")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("agreement"))
    project.configure(isolation="worktree", concurrency=3, checks={"forbidden_files": [".env"]})
    project.task("good", "touch new")
    project.task("wrong", "touch other", verify=["false"])
    project.said = project.ariadne("run")
    return project


@pytest.fixture
def project(original, tmp_path):
    project = Project(tmp_path, git=False)
    shutil.copytree(original.root, project.root, dirs_exist_ok=True, symlinks=True)
    project.good, project.wrong = (t.last.run_id for t in Records(project.root).latest().tasks)
    return project


def words_of(page):
    body = page.read_text().partition("<main>")[2].partition("</main>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def pages(project):
    return [words_of(page) for page in (project.root / ".ariadne").glob("**/*report.html")]


def printed(project, *commands):
    finished = (project.inline(*command.split()) for command in commands)
    return [each.out + each.err for each in finished]


@pytest.mark.parametrize(("command", "state"), [("apply", "applied"), ("discard", "discarded")])
def test_a_result_that_is_decided_is_offered_nowhere(project, command, state):
    offer = f"ariadne apply {project.good[-10:]}"
    readings = ("report", "report --run good", "changes good", "status good")
    assert all(offer in text for text in (*printed(project, *readings), *pages(project)))
    assert project.inline(command, "good").code == 0

    stored = pages(project)  # Nobody has asked for them to be written again.
    assert len(stored) == 5
    for text in (*stored, *printed(project, *readings), *pages(project)):
        assert state in text and "unapplied" not in text
        assert not re.search(r"ariadne (apply|diff|discard)", text)
    assert printed(project, "list --unapplied") == ["No attempts found.\n"]

    async def story(user):
        await user.sees("0 Results to review")
        await user.press("enter g", state, "v review", without=["unapplied"])
        await user.press("v", "Result of good", state, without=["a apply", "x discard"])

    use(project, story)


def test_the_tui_shows_a_result_that_is_no_longer_found_and_does_not_apply_it_with_all(project):
    assert [task.label for task in Records(project.root).latest().new_to_apply] == ["good"]
    assert project.inline("apply", "good").code == 0
    project.git("reset", "--hard", "HEAD~")

    async def story(user):
        await user.press("enter g", "! applied, no longer found", "v review")
        assert re.search(r"passed +good .*! no longer found", user.screen)
        assert "L apply all" not in user.words

    use(project, story, size=(110, 30))


def test_the_tui_shows_a_result_that_is_partly_undone(tmp_path):
    project = Project(tmp_path)
    project.configure(isolation="worktree")
    project.task("pair", "echo 1 > one; echo 2 > two")
    project.run()
    assert project.inline("apply", "pair").code == 0
    project.git("rm", "two")
    project.commit()

    async def story(user):
        await user.press("enter", "! applied, partly undone", "v review")
        assert re.search(r"passed +pair .*! partly undone", user.screen)
        await user.press("v", "Result of pair", "! applied, partly undone", "undid work in two")

    use(project, story, size=(110, 30))


@pytest.mark.parametrize(
    ("status", "outcome", "how"),
    [("failed", "verification_failed", "Failed"), ("interrupted", "interrupted", "Cut short")],
)
def test_a_summary_names_the_tasks_that_passed_only_on_a_retry(
    project, capsys, status, outcome, how
):
    records = Records(project.root)
    stored = records.latest().record
    good, wrong = stored.tasks
    first = replace(wrong.attempts[0], status=status, outcome=outcome)
    good = replace(good, attempts=(first, *good.attempts))
    print_batch(records.view_of(replace(stored, tasks=(good,))))
    assert f"{how} at first, and passed on a retry: good." in capsys.readouterr().out


def test_a_status_is_stated_once_and_in_the_same_words_everywhere(project, original):
    [report, attempt, *lists] = printed(
        project, "report", "report --run wrong", "list --batches", "list --batches --wide"
    )
    page = words_of(project.root / ".ariadne/latest-report.html")
    for text in (original.said.out, report, page, *lists):
        assert text.lower().count("partially failed") == 1
    assert re.findall(r"(?im)^.*(?:status|outcome):.*", report) == ["Status: partially failed"]
    assert re.findall(r"(?im)^.*(?:status|outcome):.*", attempt) == ["Status: verification failed"]
    others = printed(project, "list", "list --wide", "status wrong", "changes wrong")
    for text in (original.said.out, report, attempt, page, *others):
        assert "verification failed" in text and not STORED_WORDS.search(text)

    async def story(user):
        await user.press("enter", "✗ verification failed wrong", "✓ passed good")
        assert user.words.count("partially failed") == 1 and not STORED_WORDS.search(user.words)

    use(project, story)
    batch = project.inline("report", "--json")
    assert (batch.json["batchStatus"], batch.states["good"]) == ("partially_failed", "succeeded")


@pytest.mark.parametrize(
    "status", ["succeeded", "succeeded_with_warnings", "failed", "interrupted", "abandoned"]
)
def test_a_pages_headline_has_the_word_that_the_terminal_has(project, status):
    records = Records(project.root)
    stored = records.latest().record
    task = stored.tasks[not status.startswith("succeeded")]
    batch = records.view_of(replace(stored, batch_status=status, tasks=(task, task)))
    assert batch.status == status and status_words(status) in batch.headline.lower()


def test_a_failed_attempt_never_shows_a_full_score(project):
    assert project.inline("report", "--run", "wrong", "--json").tasks["wrong"]["score"] == 100
    assert "Policy score: 100" in project.inline("report", "--run", "good").out
    shutil.rmtree(project.root / ".ariadne/batches")
    shutil.rmtree(project.root / ".ariadne/runs")
    runs = [project.ariadne("run", "wrong"), project.ariadne("benchmark", "wrong", "--trials=1")]
    shown = [*(run.out + run.err for run in runs), *printed(project, "report --run wrong")]
    lists = ("list", "list --wide", "list --md", "list --batches", "list --batches --md")
    shown += [*printed(project, *lists), *pages(project)]
    assert [text for text in shown if FULL_SCORE.search(text)] == []
    assert sum("No policy was broken" in text for text in shown) >= 3

    async def story(user):
        await user.press("h tab", "Attempts: all (2)", "No policy was broken")
        assert not FULL_SCORE.search(user.words)
        await user.press("enter", "Steps", "No policy was broken")
        assert not FULL_SCORE.search(user.words)

    use(project, story)


def test_a_batch_that_was_continued_is_not_offered_for_resuming_again(tmp_path):
    project = Project(tmp_path)
    project.configure(failure_mode="fail-fast")
    project.task("a", 'test -e "$OUTSIDE/mended"')
    project.task("b")
    first = project.run().json["batchId"][-10:]
    assert f"ariadne resume {first}" in project.inline("report").err
    (project.outside / "mended").touch()
    second = project.ariadne("resume", "--json").json["batchId"][-10:]
    advice = project.inline("report", first).err
    assert f"ariadne report -b {second}" in advice and not re.search("resume|rerun", advice)
