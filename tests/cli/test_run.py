import hashlib
import json
import subprocess

import pytest

from tests.support.processes import alive, pids_in, wait_until
from tests.support.project import Project, shell


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def policies(project, task):
    return {p["ruleId"]: p for p in project.record(task)["results"][0]["policies"]}


def test_a_passing_run_and_its_records(project):
    project.configure(
        agent={"command": shell('cat > "$OUTSIDE/stdin"; env > "$OUTSIDE/env"; echo x > new')},
        verify=['test -f new && test -z "$ARIADNE_TASK_PROMPT"'],
    )
    project.task("first", "  Do the thing.\n", name="The first")
    run = project.run()
    batch, task = run.json, run.tasks["first"]
    assert (run.code, batch["batchStatus"], batch["score"]) == (0, "succeeded", 100)
    assert "Running task: first (attempt 1)" in run.err and "\x1b" not in run.err
    assert (project.outside / "stdin").read_text() == "Do the thing."
    lines = (project.outside / "env").read_text().splitlines()
    told = dict(line[8:].split("=", 1) for line in lines if line.startswith("ARIADNE_"))
    assert told | {"TASK_PROMPT_FILE": ""} == {
        "TASK_ID": "first", "TASK_NAME": "The first", "TASK_FILE": ".ariadne/tasks/first.yml",
        "TASK_PROMPT": "Do the thing.", "TASK_PROMPT_FILE": "", "BATCH_ID": batch["batchId"],
        "RUN_ID": task["runId"], "AGENT": "default", "ATTEMPT": "1", "TRIAL": "1",
    }  # fmt: skip
    result = project.record(task)["results"][0]
    assert result["task"]["promptSha256"] == hashlib.sha256(b"Do the thing.").hexdigest()
    assert result["task"]["prompt"] == "Do the thing."
    assert [change["path"] for change in result["trace"]["taskChanges"]] == ["new"]
    assert result["trace"]["baseline"]["tree"] != result["trace"]["final"]["tree"]
    events = project.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[0]["type"], events[-1]["type"]) == ("batch.started", "batch.finished")
    started = [event["actor"] for event in events if event["type"] == "process.started"]
    assert started == ["batch/first/1/agent", "batch/first/1/verify/1"]
    assert json.loads(project.read(".ariadne/latest.json"))["manifest"] == batch["manifestPath"]
    assert json.loads(project.read(".ariadne/runs/latest.json"))["runId"] == task["runId"]
    untracked = project.git("status", "--porcelain", "-uall").split()[1::2]
    assert untracked == [".ariadne/tasks/first.yml", "ariadne.yml", "new"]


def test_each_way_to_fail_has_its_outcome_and_only_some_are_retried(project):
    project.configure(checks={"forbidden_files": [".env"]})
    twice = {"retry": {"attempts": 2}}
    project.task("crashes", "exit 3", verify=["echo x >> $OUTSIDE/verified"], **twice)
    project.task("wrong", verify=["false", "echo x >> $OUTSIDE/verified"], **twice)
    project.task("slow", "sleep 100", timeoutMs=200, **twice)
    project.task("leaks", "echo key > .env", **twice)
    project.task("after", dependsOn=["LEAKS"])
    project.write(
        ".ariadne/tasks/missing.yml",
        "prompt: 'true'\nretry: {attempts: 2}\nverify: [{kind: exec, file: no-such-tool}]",
    )
    run = project.run()
    assert {name: (t["outcome"], t["attempts"]) for name, t in run.tasks.items()} == {
        "crashes": ("agent_failed", 2),
        "wrong": ("verification_failed", 2),
        "slow": ("timeout", 2),
        "leaks": ("policy_failed", 1),
        "after": ("policy_failed", 0),
        "missing": ("verification_failed", 1),
    }
    assert (run.code, run.json["batchStatus"]) == (11, "failed")
    assert (run.tasks["leaks"]["score"], run.tasks["after"]["blockedBy"]) == (60, "leaks")
    assert (project.outside / "verified").read_text() == "x\n" * 4
    assert [project.run(name).code for name in ("crashes", "wrong")] == [10, 12]


def test_feedback_tells_the_next_try_what_failed(project):
    project.configure(agent={"command": shell('cat > "$OUTSIDE/$ARIADNE_TASK_ID$ARIADNE_ATTEMPT"')})
    check = ["test $ARIADNE_ATTEMPT = 2 || { printf 'expected %s' 42; exit 1; }"]
    project.task("told", "Fix it.", verify=check, retry={"attempts": 2, "feedback": True})
    project.task("untold", "Fix it.", verify=check, retry={"attempts": 2})
    assert project.run().json["batchStatus"] == "succeeded_with_warnings"
    prompts = {path.name: path.read_text() for path in project.outside.iterdir()}
    assert prompts["told1"] == prompts["untold2"] == "Fix it."
    assert prompts["told2"].startswith("Fix it.") and "expected 42" in prompts["told2"]


def test_a_megabyte_prompt_arrives_on_stdin_and_in_a_file(tmp_path):
    project = Project(tmp_path, git=False)
    script = 'cmp - "$ARIADNE_TASK_PROMPT_FILE" && test -z "${ARIADNE_TASK_PROMPT+set}"'
    project.configure(agent={"command": shell(script)})
    project.task("big", "x" * 2**20)
    assert project.run().code == 0


def test_policies_see_committed_work_and_real_line_counts_but_not_ignored_folders(tmp_path):
    long_file = "".join(f"{number}\n" for number in range(1000))
    project = Project(tmp_path, files={".gitignore": "node_modules/\n.venv/\n", "f": long_file})
    project.configure(checks={"max_changed_files": 1, "max_diff_lines": 4})
    project.task("commits", "seq 5 > a; touch b; git add a b; git commit -qm mine")
    project.task("edits", "sed -i '1s/.*/x/; $s/.*/y/' f")
    project.task(
        "installs", "mkdir node_modules .venv; touch node_modules/x .venv/y",
        workspaceMode="read-only",
    )  # fmt: skip
    project.task("writes", verify=["touch by-a-check"], workspaceMode="read-only")
    run = project.run()
    scores = {name: task["score"] for name, task in run.tasks.items()}
    assert (run.code, scores) == (13, {"commits": 70, "edits": 100, "installs": 100, "writes": 0})
    assert policies(project, run.tasks["edits"])["changes.max-diff-lines"]["evidence"]["count"] == 4


def test_forbidden_commands_are_not_started_and_output_is_only_a_warning(project):
    project.write("x", "")
    project.configure(checks={"forbidden_commands": ["rm -rf"]})
    project.task("check", verify=["touch $OUTSIDE/ran; sudo rm -fr x"])
    project.task("talk", "echo '$ rm -rf /tmp/nothing'")
    run = project.run()
    assert run.states == {"check": "failed", "talk": "succeeded"}
    assert not (project.outside / "ran").exists() and run.tasks["check"]["score"] == 70
    assert policies(project, run.tasks["talk"])["commands.forbidden"]["outcome"] == "warning"


def test_secrets_reach_no_file_and_bad_bytes_break_nothing(project):
    project.env["DEPLOY_TOKEN"] = "correct-horse-battery"
    project.configure(verify=["echo $DEPLOY_TOKEN >&2; true --password hunter2"])
    script = r"""printf correct-horse; sleep 0.1; printf -- '-%s\377\376' battery
        echo "DATABASE=$(echo only-in-the | tr - _)_env_file" > .env; touch "$(printf 'b\377d')" """
    project.task("noisy", script)
    run = project.run()
    assert run.code == 0
    stored = b"".join(
        path.read_bytes()
        for path in (project.root / ".ariadne").rglob("*")
        if path.is_file() and "tasks" not in path.parts
    )
    for secret in (b"correct-horse-battery", b"hunter2", b"only_in_the_env_file"):
        assert secret not in stored + run.out.encode()
    log = project.record(run.tasks["noisy"])["results"][0]["agent"]["stdoutArtifact"]
    assert (project.root / log).read_bytes() == b"[REDACTED]\xff\xfe"


def test_a_flood_is_capped_on_disk(project):
    project.configure(max_log_bytes=100_000)
    project.task("flood", "echo first; head -c 200000000 /dev/zero; echo last")
    agent = project.record(project.run().tasks["flood"])["results"][0]["agent"]
    log = (project.root / agent["stdoutArtifact"]).read_bytes()
    assert agent["stdoutPreview"]["bytes"] == 200_000_011 and len(log) <= 100_000
    assert log.startswith(b"first\n") and log.endswith(b"last\n") and b"left out" in log


def test_in_worktrees_a_task_sees_all_its_ancestors_and_the_checkout_is_untouched(project):
    prepare = "sleep 100 & echo $! > $OUTSIDE/$ARIADNE_TASK_ID; test $ARIADNE_TASK_ID != broken"
    project.configure(
        isolation="worktree",
        concurrency=4,
        worktree={"preparation": {"commands": [shell(prepare)]}},
    )
    project.task("a", "touch a", verify=["kill -0 $(cat $OUTSIDE/a)"])
    project.task("b", "touch b; git add b; git commit -qm mine", dependsOn=["a"])
    project.task("c", "test -f a && test -f b && touch c", dependsOn=["b"])
    project.task("fresh", "test ! -f x; s=$?; touch x; exit $((s + 2 - $ARIADNE_ATTEMPT))",
                 retry={"attempts": 2})  # fmt: skip
    project.task("broken", retry={"attempts": 2})
    run = project.run()
    assert run.code == 14 and run.tasks["broken"]["attempts"] == 1
    assert [name for name, state in run.states.items() if state != "succeeded"] == ["broken"]
    ref = f"refs/ariadne/results/{run.tasks['c']['runId']}"
    assert project.git("ls-tree", "--name-only", ref).split() == ["README.md", "a", "b", "c"]
    assert {path.name for path in project.root.iterdir()} == {
        ".git", ".ariadne", "ariadne.yml", "README.md",
    }  # fmt: skip
    assert len(project.git("worktree", "list").splitlines()) == 3  # Two failures are retained.
    assert not alive(pid for path in project.outside.iterdir() for pid in pids_in(path))


def test_a_dirty_base_needs_consent_and_a_later_edit_is_a_warning(project):
    project.configure(isolation="worktree")
    project.task("a", f"grep -q hello README.md && touch '{project.root}/meanwhile'")
    project.write("README.md", "edited")
    refused = project.run()
    assert refused.code == 4 and "README.md" in refused.json["error"]["message"]
    assert [path.name for path in (project.root / ".ariadne").iterdir()] == ["tasks"]
    run = project.run("--allow-dirty-base")
    assert run.code == 0 and "main checkout changed" in run.json["warnings"][0]


def test_a_second_run_in_the_same_checkout_is_refused(project):
    project.task("a", "touch $OUTSIDE/started; until [ -f $OUTSIDE/go ]; do sleep 0.02; done")
    first = project.fork("run")
    wait_until((project.outside / "started").exists)
    second = project.run()
    (project.outside / "go").touch()
    assert (second.code, second.json["error"]["code"]) == (4, "CHECKOUT_BUSY")
    assert project.finish(first).code == 0
    assert len(list((project.root / ".ariadne/batches").glob("2*"))) == 1


@pytest.mark.parametrize(
    ("arguments", "code", "words"),
    [
        (["run", "frist"], 3, "first"),
        (["run", "first", "--all"], 2, "--all"),
        (["run", "--concurrency", "257"], 2, "1 to 256"),
        (["run", "--agent", "defualt"], 2, "Did you mean 'default'"),
        (["rnu"], 2, "run"),
        (["run"], 4, "need a Git repository"),
    ],
)
def test_a_refusal_is_explained_and_writes_nothing(tmp_path, arguments, code, words):
    project = Project(tmp_path, git=False)
    project.configure(checks={"max_changed_files": 1})
    project.task("first")
    before = sorted(project.root.rglob("*"))
    run = project.inline("--json", *arguments)
    assert run.code == code and words in run.err
    assert run.err.startswith(f"[{run.json['error']['code']}] ")
    assert sorted(project.root.rglob("*")) == before


def test_a_wrong_folder_points_to_the_root_and_stays_empty(project):
    (nested := project.root / "src").mkdir()
    for command in ("run", "list"):
        run = project.inline(command, cwd=nested)
        assert run.code == 2 and str(project.root) in run.err
    assert not list(nested.iterdir())


def test_a_plan_shows_levels_and_groups_and_runs_nothing(project):
    for name in ("b", "a", "other"):
        project.task(name, "touch ran", workspaceMode="read-only")
    project.task("c", dependsOn=["B", "a"])
    plan = project.inline("plan", "C", "--concurrency", "2", "--json").json
    assert (plan["order"], plan["selectedRoots"]) == (["a", "b", "c"], ["c"])
    assert plan["levels"] == plan["concurrencyGroups"] == [["a", "b"], ["c"]]
    assert {"from": "a", "to": "c"} in plan["edges"] and len(plan["planId"]) == 24
    assert ["shown once" in project.inline("plan").out for _ in range(2)] == [True, False]
    assert not (project.root / "ran").exists()
    assert not list((project.root / ".ariadne/batches").iterdir())


def test_completion_offers_a_commands_own_flags_and_the_global_ones(project, tmp_path):
    project.env["HOME"] = project.env["XDG_DATA_HOME"] = str(tmp_path / "home")
    (tmp_path / "home").mkdir()
    assert project.ariadne("--install-completion", "--shell", "bash").code == 0
    (script,) = (tmp_path / "home").rglob("ariadne")
    press_tab = 'source "$1"; COMP_WORDS=(ariadne run --); COMP_CWORD=2; _ariadne'
    command = ["bash", "-c", press_tab + '; echo "${COMPREPLY[@]}"', "bash", script]
    offered = subprocess.check_output(command, text=True).split()
    assert {"--isolation", "--json", "--quiet", "--verbose", "--no-color"} <= set(offered)


def test_a_log_gives_the_stored_outcome_for_scripts_to_search(tmp_path):
    project = Project(tmp_path, git=False)
    project.task("a", verify=["false"])
    assert "Finished task: a: verification_failed in " in project.ariadne("run").err
