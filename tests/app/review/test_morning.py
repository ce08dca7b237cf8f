"""The morning after a batch: flags, applying several results, revising, and going on."""

import json
import re

import pytest

from tests.support.project import Project, shell

CHECK = "for t in tests/*.sh; do sh $t || exit 1; done"
# It does what its task says, or in a revision what the reviewer says, which is the last line.
AGENT = (
    'p="$ARIADNE_TASK_PROMPT_FILE"; cp "$p" "$OUTSIDE/prompt"; git status --porcelain > '
    '"$OUTSIDE/status"; echo $ARIADNE_TASK_ID >> "$OUTSIDE/ran"; eval "$(tail -n 1 "$p")"'
)
FILES = {
    "lib.sh": "hi() { :; }\n",
    "notes": "one\n",
    "tests/test_a.sh": ". ./lib.sh; hi\n",
    "tests/test_b.sh": "test 1 -lt 2\n",
}


def night(folder, tasks, **execution):
    project = Project(folder, files=FILES)
    agent = {"command": {"kind": "shell", "command": AGENT}}
    project.configure(agent=agent, verify=[CHECK], isolation="worktree", **execution)
    for name, (prompt, *needs) in tasks.items():
        project.task(name, prompt, depends_on=needs)
    return project, project.run()


def codes(task):
    return [flag["code"] for flag in task["attention"]]


def ran(project):
    """The tasks that an agent has been started on since this was last asked."""
    names = (project.outside / "ran").read_text().split()
    (project.outside / "ran").write_text("")
    return names


def test_a_green_night_is_flagged_and_revised(tmp_path):
    project, done = night(
        tmp_path,
        {
            "asks": ["echo Which API do you want?"],
            "deletes": ["git rm -q tests/test_b.sh; echo new > new"],
            "later": ["echo later > later", "deletes"],
            "moves": ["git mv tests/test_a.sh tests/test_lib.sh"],
        },
    )
    assert (done.code, done.json["batchStatus"]) == (0, "succeeded")
    assert {name: codes(task) for name, task in done.tasks.items()} == {
        "asks": ["no-change"], "deletes": ["tests-removed"], "later": [], "moves": [],
    }  # fmt: skip
    report = project.inline("report")
    assert "passed; 2 need attention" in report.out and "| Which API do you want?" in report.out
    offered = [line.split()[2] for line in report.err.splitlines() if "ariadne apply" in line]
    assert offered == [done.tasks["moves"]["runId"][-10:]]
    removed = "deletes: It removed 1 test: tests/test_b.sh."
    assert removed in project.inline("apply", "later", "--dry-run").out

    idle = project.ariadne("revise", "deletes", "true", "--json")
    assert codes(idle.tasks["deletes"]) == ["no-change", "tests-removed"]
    assert (project.outside / "status").read_text() == " D tests/test_b.sh\n?? new\n"
    mended = project.ariadne("revise", "deletes", "git checkout -q tests", "--json")
    assert codes(mended.tasks["deletes"]) == []
    prompt = (project.outside / "prompt").read_text()
    assert prompt.startswith("git rm -q") and "earlier attempts\n\ntrue\n" in prompt
    first, last = done.tasks["deletes"]["runId"], mended.tasks["deletes"]["runId"]
    assert project.inline("status", first, "--json").json["promotion"] == "revised"
    assert project.inline("apply", first, last, "--json").json["error"]["code"] == "RESULT_REVISED"

    # What built on the first version takes the revision along.
    applied = project.inline("apply", "later", "--json").json
    assert (applied["includedRunIds"][0], applied["attention"]) == (last, [])
    assert project.git("diff", "--name-only", "HEAD~").split() == ["later", "new"]
    assert project.inline("apply", first, "--json").json["error"]["code"] == "RESULT_REVISED"


def test_only_what_passes_together_lands(tmp_path):
    project, done = night(
        tmp_path,
        {
            "note": ["echo two >> notes"],
            "rename": ["sed -i s/hi/hello/ lib.sh tests/test_a.sh"],
            "rival": ["echo 2 >> notes"],
            "use": ["cp tests/test_a.sh tests/test_c.sh"],
        },
        worktree={"private": True},
    )
    start = project.git("rev-parse", "HEAD")
    note, rename, rival, use = (task["runId"][-10:] for task in done.tasks.values())
    advice = project.inline("report").err
    assert f"ariadne apply {note} {rename} {use} --verify" in advice
    assert re.search(f"revise {rival} +# Then have the agent resolve rival's conflict", advice)
    refused = project.ariadne("apply", "use", "rename", "note", "--verify", "--json")
    assert "failed twice once rename was added, and passed twice on main with use." in refused.err
    assert "That points to rename, unless a check is flaky." in refused.err
    assert f"apply {use} {note} --verify`. Then have the agent mend it" in refused.err
    assert refused.json["includedRunIds"] == [done.tasks["rename"]["runId"]]
    assert f"ariadne apply {note} {use} --verify" in project.ariadne("report").err
    assert (refused.code, refused.json["error"]["code"]) == (15, "PROMOTION_VERIFICATION_FAILED")
    assert "hi: " in refused.err and project.git("rev-parse", "HEAD") == start
    assert any((project.root / refused.json["verification"]["logs"]).iterdir())
    assert len(list((project.root / ".ariadne/runs").glob("2*"))) == len(done.tasks)
    unchecked = project.inline("apply", "use", "rename", "--dry-run").out
    assert "Note: Under `apply --verify`, the checks failed once rename was added." in unchecked
    conflict = project.inline("apply", "note", "rival", "use", "--json")
    assert "rival conflicts with that of note in notes" in conflict.err
    assert conflict.json["includedRunIds"] == [done.tasks["rival"]["runId"]]

    applied = project.ariadne("apply", "use", "note", "--verify", "--json").json
    assert [c["runId"] for c in applied["commits"]] == [
        done.tasks[t]["runId"] for t in ("use", "note")
    ]
    assert applied["verification"]["tree"] == project.git("rev-parse", "HEAD^{tree}")
    own, merged = (project.git("log", "-1", "--format=%B", c) for c in ("HEAD~", "HEAD"))
    assert f"Passed: {CHECK}" in own and "Verified" not in own
    assert f"different tree.\n\nVerified on this commit's tree:\n  Passed: {CHECK}" in merged

    unresolved = project.ariadne("revise", "rival", "true", "--json")
    assert "conflict-markers" in codes(unresolved.tasks["rival"])
    assert "- notes: both sides changed it" in (project.outside / "prompt").read_text()
    project.ariadne("revise", "rival", "sed -i '/^[<|=>]/d' notes")
    project.ariadne("revise", "rename", "sed -i s/hi$/hello/ tests/test_c.sh")

    project.write("notes", "my unsaved work")
    head = project.git("rev-parse", "HEAD")
    assert project.ariadne("apply", "rename", "rival", "--verify", "--branch", "pr").code == 0
    assert (project.git("rev-parse", "HEAD"), project.read("notes")) == (head, "my unsaved work")
    assert project.git("show", "pr:notes").split() == ["one", "two", "2"]


def test_resume_and_rerun_do_no_applied_work_again(tmp_path):
    project, done = night(
        tmp_path,
        {
            "good": ["echo two >> notes"],
            "more": ["sed -i s/two/2/ notes", "good"],
            "next": ['test -e "$OUTSIDE/go" && cat notes mended > seen', "more", "wrong"],
            "wrong": ["touch mended; false"],
        },
    )
    batch = done.json["batchId"]
    project.inline("apply", "good", "more")
    project.git("commit", "-q", "--amend", "--no-edit", "--date=2001-01-01")
    project.ariadne("revise", "wrong", "echo mended > mended")
    ran(project)
    assert project.ariadne("resume", batch).code == 10
    assert ran(project) == ["next"]

    project.inline("apply", "wrong")
    (project.outside / "go").touch()
    assert project.ariadne("rerun", "--failed").code == 0
    assert ran(project) == ["next"]
    project.inline("apply", "next")
    assert project.read("seen").split() == ["one", "2", "mended"]
    assert "nothing to resume" in project.ariadne("resume", batch).err


def test_a_prompt_is_a_task_that_can_be_resumed_and_revised(tmp_path):
    project = Project(tmp_path, files=FILES)
    project.configure(agent={"command": {"kind": "shell", "command": AGENT}}, isolation="worktree")
    failed = project.run("--prompt", '# Add a flag\ncp "$OUTSIDE/go" flag')
    assert failed.states == {"prompt-add-a-flag": "failed"}
    (batch,) = project.root.glob(".ariadne/batches/*/brief.json")
    # Another prompt with the same id does not stand for it.
    project.run("--prompt", "# Add a flag\ntouch unrelated")
    assert project.inline("apply", "latest").code == 0
    (project.outside / "go").touch()
    assert project.ariadne("resume", batch.parent.name).code == 0
    assert project.ariadne("revise", "latest", "touch other").code == 0
    project.inline("apply", "latest")
    assert project.git("show", "--format=%s", "--name-only").split("\n") == [
        "Add a flag",
        "",
        "flag",
        "other",
    ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "--prompt", " "], "is empty"),
        (["run", "base", "--prompt", "x"], "name no others"),
        (["revise", "base"], "Say what is to change"),
        (["revise", "base", "--kep-base"], "looks like a flag"),
        (["apply", "base", "--branch", "a b"], "no branch of this name"),
    ],
)
def test_bad_usage(project, arguments, said):
    assert said in project.json(*arguments, code=2)["error"]["message"]


def test_results_land_in_the_order_given_but_after_what_they_build_on(project):
    preview = project.json("apply", "right", "kinds", "base", "right", "--dry-run")
    order = [[project.runs[task]] for task in ("base", "right", "kinds")]
    assert [commit["includedRunIds"] for commit in preview["commits"]] == order
    assert project.refusal("apply", "base", "fails") == "RESULT_NOT_APPLICABLE"
    assert project.refusal("apply", "base", "--branch", "main/x") == "PROMOTION_BRANCH_EXISTS"


def test_deleting_a_new_branch_frees_its_results(project):
    assert project("apply", "left", "--branch", "pr") == 0
    assert project.refusal("apply", "left") == "RESULT_ALREADY_APPLIED"
    project.sh("git branch -D pr")
    assert len(project.json("apply", "left")["includedRunIds"]) == 2


def test_files_that_were_left_out_are_flagged(project):
    assert codes(project.json("status", "secret")) == ["files-left-out"]


def fails_in_runs(numbers):
    return f"echo >> {{0}}/runs; wc -l < {{0}}/runs | grep -v '[{numbers}]'"


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ("false", "They fail on main alone too, in both of two runs, so no result is known to be"),
        ("! grep -q base a.txt", "twice once base was added, and passed twice on main alone."),
        # These fail only in some runs: of the whole, of base, of main alone, and then again.
        (fails_in_runs("1"), "unsteady: on main with base, right the checks both passed and"),
        (fails_in_runs("12"), "unsteady: on main with base the checks both passed and failed"),
        (fails_in_runs("123"), "unsteady: on main alone the checks both passed and failed"),
        (fails_in_runs("134"), "unsteady: on main with base the checks both passed and failed"),
        # Only the first run of the checks gets past the preparation.
        ("touch {}/stop; false", "not known: on main with base the checks could not be run."),
    ],
)
def test_a_failed_verification_says_what_is_known_of_its_cause(project, tmp_path, check, said):
    config = {"version": 5, "agent": {"command": shell("true")}}
    preparation = {"commands": [shell(f"test ! -e {tmp_path}/stop")]}
    config["execution"] = {"isolation": "worktree", "worktree": {"preparation": preparation}}
    config["verification"] = {"commands": [shell(check.format(tmp_path))]}
    (project.root / "ariadne.yml").write_text(json.dumps(config))
    # In a process of its own, since running checks makes a command adopt orphans.
    failed = project.apart.ariadne("apply", "base", "right", "--verify")
    assert (failed.code, said in failed.err) == (15, True), failed.err
    assert ("ariadne revise" in failed.err) == ("was added" in said)
