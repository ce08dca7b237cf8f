import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from ariadne_kit.text import status_words
from tests.bridge.batches import WAIT, running
from tests.support.browser import open_chromium
from tests.support.project import Project

DASHBOARD = Path(__file__).parents[2] / "examples/dashboard.html"
LONG_ID = "migrate_the_billing_export_to_the_new_client_and_its_tests"
TALK = 'until [ -e "$OUTSIDE/go" ]; do echo "<b>working</b>"; sleep 0.1; done'


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with open_chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(DASHBOARD.as_uri())
        yield page
    assert errors == []


def test_it_joins_late_watches_cancels_drops_and_still_has_exactly_the_journal(tmp_path, page):
    project = Project(tmp_path)
    project.configure(isolation="worktree", concurrency=2)
    project.task("talker", TALK)
    project.task("stuck", WAIT)
    project.task("after", depends_on=["stuck"])
    project.task(LONG_ID, depends_on=["stuck"])
    frames = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda f: frames.append(f)))

    def row(task):
        return page.locator(f"[data-task={task}]")

    with running(project, "--allow-origin", "null", agents=2) as batch:
        wrong = json.dumps(batch.live | {"token": "wrong"})
        page.fill("#pasted", wrong)
        page.get_by_role("button", name="Connect").click()
        expect(page.locator("#problem")).to_contain_text("The token is wrong")
        page.set_input_files("#file", batch.folder / "live.json")
        expect(row("stuck")).to_contain_text("agent running")
        table, pane = (page.locator(name).bounding_box() for name in ("table", "#output"))
        assert table["x"] + table["width"] <= pane["x"]
        row("talker").get_by_text("Watch").click()
        expect(page.locator("#output")).to_contain_text("<b>working</b>")
        row("stuck").get_by_text("Cancel").click()
        expect(row("after")).to_contain_text("blocked")
        with page.expect_websocket() as reconnection:
            page.evaluate("socket.close(4000)")
        assert "since=0" not in reconnection.value.url
        expect(page.locator("#status")).to_have_text("Live")
        finished = batch.finish()

    expect(page.locator("#status")).to_contain_text("Ended")
    blocked = dict.fromkeys(("after", LONG_ID), "blocked")
    assert finished.states == {"talker": "succeeded", "stuck": "interrupted", **blocked}
    assert "ariadne resume" in project.ariadne("report").err
    for task, state in finished.states.items():
        expect(row(task).locator("td").nth(1)).to_have_text(status_words(state))
    journal = project.events()
    shown = page.locator("#events").text_content().splitlines()
    assert shown == [f"{event['seq']} {event['type']} {event['actor']}" for event in journal]
    assert [event for frame in frames for event in json.loads(frame) if "seq" in event] == journal
    page.fill("#pasted", wrong)
    page.get_by_role("button", name="Connect").click()
    expect(page.locator("#output")).to_have_text("Choose Watch on a task.")


def test_it_says_what_to_do_when_its_origin_is_not_allowed(tmp_path, page):
    page.fill("#pasted", "nonsense")
    page.get_by_role("button", name="Connect").click()
    expect(page.locator("#problem")).to_contain_text("not a live.json")

    project = Project(tmp_path)
    project.task("a", WAIT)
    with running(project) as batch:
        page.fill("#pasted", json.dumps(batch.live))
        page.get_by_role("button", name="Connect").click()
        expect(page.locator("#problem")).to_contain_text("--allow-origin null")
        expect(page.locator("#board")).to_be_hidden()


def test_it_has_the_terminals_word_for_a_benchmark_with_failed_trials(tmp_path, page):
    project = Project(tmp_path)
    project.task("a", "touch $ARIADNE_TRIAL", verify=["test -e 1"])
    assert ": measured, " in project.ariadne("benchmark", "a", "--trials", "2").out
    assert "is not running: measured." in project.ariadne("ps", "latest").out
    *events, last = project.events()
    assert last["batchStatus"] == "partially_failed"
    replay = "events => { [socket, units] = [{}, []]; receive(events); return ending; }"
    assert page.evaluate(replay, [*events, last]) == "Ended: measured"
    assert page.evaluate(replay, [*events, last | {"outcome": "infra_failed"}]) == (
        "Ended: incomplete"
    )
