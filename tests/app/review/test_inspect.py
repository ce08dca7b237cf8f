import json
import os
import pty

from ariadne_kit.app.records import Records
from ariadne_kit.app.review.diffs import compare_results


def test_changes(project):
    changes = project.json("changes", "left")
    assert (changes["kind"], changes["state"], changes["promotion"]) == (
        "changes",
        "captured",
        "unapplied",
    )
    assert [(each["path"], each["additions"]) for each in changes["changes"]] == [("a.txt", 1)]
    assert project("changes", project.runs["kinds"][-10:]) == 0
    assert "c.txt -> moved.txt" in project.out
    assert r"caf\xe9" in project.out
    assert project("changes", "secret") == 0
    assert ".env is left out: it " in project.out
    assert project("changes", "no-such-run") == 3


def test_a_piped_diff_is_plain_text(project):
    assert project("diff", "kinds") == 0
    assert "+a␛[2Jb\n" in project.out
    assert "\x1b" not in project.out
    assert "KEY=1" not in project.json("diff", "secret")["preview"]


def test_on_a_terminal_a_long_diff_is_coloured_and_paged(project, tmp_path):
    ours, theirs = pty.openpty()
    env = {**os.environ, "PAGER": f"cat > {tmp_path}/paged", "LINES": "5", "TERM": "xterm"}
    env.pop("NO_COLOR", None)
    try:
        assert project.start("diff", "kinds", stdout=theirs, env=env).wait() == 0
    finally:
        os.close(ours)
        os.close(theirs)
    assert "\x1b[32m+a␛[2Jb\x1b[m\n" in (tmp_path / "paged").read_text()


def test_export_never_overwrites_without_force(project):
    path = ".ariadne/exports/x.patch"
    assert project.json("diff", "kinds", "-o", path)["outputPath"] == path
    exported = (project.root / path).read_bytes()
    assert (
        project.json("diff", "left", "-o", path, code=2)["error"]["code"] == "EXPORT_TARGET_EXISTS"
    )
    assert (project.root / path).read_bytes() == exported
    with project.apart.fork("diff", "kinds", "-o", "-") as piped:
        assert piped.stdout.buffer.read() == exported
    project.sh(f"git update-index -q --refresh; git apply --index {path}")
    assert project.sh("git write-tree") == project.sh(
        f"git rev-parse refs/ariadne/results/{project.runs['kinds']}^{{tree}}"
    )
    assert project("diff", "left", "-o", path, "--force") == 0
    assert b"+left" in (project.root / path).read_bytes()
    assert project("diff", "left", "-o", "../outside.patch") == 2
    actions = [json.loads(p.read_bytes()) for p in project.root.glob(".ariadne/actions/*")]
    assert [each["kind"] for each in actions] == ["patch-export"] * 2


def test_a_shared_attempt_has_no_result(project):
    project.sh("echo 'prompt: echo x > x' > .ariadne/tasks/here.yml")
    assert project.apart.ariadne("run", "here", "--isolation", "shared", "--quiet").code == 0
    assert project.refusal("changes", "latest") == "CHANGE_ARTIFACT_MISSING"
    assert project.refusal("apply", "latest") == "RESULT_NOT_APPLICABLE"
    assert project.promotion("latest") == "not-applicable"


def test_retries_can_be_compared(project):
    records = Records(project.root)
    first, second = records.tries_of(records.attempt(project.runs["fails"]))
    verdicts = {each.path: each.verdict for each in compare_results(first, second)}
    assert verdicts == {"broken": "different", "same": "same"}


def test_bad_records_hide_no_others(project):
    project("apply", "base")
    folder = project.root / ".ariadne/promotions"
    (folder / "torn.json").write_text('{"schemaVersion": 2, "promo')
    (folder / "future.json").write_text('{"schemaVersion": 9}')
    (project.root / f".ariadne/runs/{project.runs['kinds']}/run.json").write_text("{")
    assert project.promotion("base") == "applied"
    assert "torn.json" in project.err
    assert "version 9, which needs a newer Ariadne" in project.err
    unapplied = Records(project.root).results("unapplied")
    assert {each.task_id for each in unapplied} == {"left", "right", "top"}


def test_work_captured_before_a_crash_can_still_be_exported(project):
    path = project.root / f".ariadne/runs/{project.runs['base']}/run.json"
    record = json.loads(path.read_bytes())
    del record["changeArtifact"], record["workspace"]
    path.write_text(json.dumps({**record, "status": "running", "results": []}))
    assert project.refusal("apply", "base") == "RESULT_NOT_APPLICABLE"
    assert project("diff", "base", "-o", "saved.patch") == 0
    assert b"+base" in (project.root / "saved.patch").read_bytes()
