import pytest
import trio

from ariadne_kit.app.review.apply import apply_results
from ariadne_kit.app.review.plan import ApplyOrder
from ariadne_kit.app.review.preview import preview_apply
from ariadne_kit.errors import AriadneError
from ariadne_kit.records.locks import hold_checkout
from ariadne_kit.records.promotions import Promotions
from ariadne_kit.records.store import Store
from ariadne_kit.repo.branches import Branches


def test_a_diamond_lands_as_one_commit_by_the_user(project):
    record = project.json("apply", "top")
    order = [project.runs[task] for task in ("base", "left", "right", "top")]
    assert (record["status"], record["includedRunIds"]) == ("succeeded", order)
    assert record["postApplyRevision"] == project.sh("git rev-parse HEAD")
    assert project.sh("git log --format='%an %s'").splitlines() == [
        "Ada Join both sides",
        "Test first",
    ]
    assert project.sh("tail -qn 3 a.txt right top").split() == [
        "100",
        "base",
        "left",
        "right",
        "top",
    ]
    assert project.sh("git status --porcelain -uno") == ""
    message = project.sh("git log -1 --format=%B")
    assert "- left\n  1 file, +1 -0, by scripted\n  Its own checks ran on a different" in message
    assert "Join both sides\n  1 file, +1 -0, by scripted\n  Passed: test ! -e broken" in message
    assert project.promotion("left") == "applied"
    assert project.refusal("apply", "top") == "RESULT_ALREADY_APPLIED"
    assert project.refusal("apply", "base") == "RESULT_ALREADY_APPLIED"
    assert project.refusal("discard", "top") == "APPLIED_RESULT_CANNOT_BE_DISCARDED"


def test_every_kind_of_change_reaches_a_branch_that_has_moved(project):
    project.sh("echo later > later; git add later; git commit -qm later")
    before = project.checkout()
    preview = project.json("apply", "kinds", "--dry-run")
    assert {r["kind"] for r in preview["risks"]} == {"binary", "symlink", "mode", "advanced-branch"}
    assert project.checkout() == before
    assert project.json("status", "kinds")["events"] == []
    assert project("apply", "kinds") == 0
    result = f"refs/ariadne/results/{project.runs['kinds']}"
    assert project.sh(f"git diff --name-only {result}") == "later"
    assert project.sh("git status --porcelain -uno") == ""


@pytest.mark.parametrize(
    "then", ["true", "git commit -q --amend --no-edit", "git commit -q --amend -m squashed"]
)
def test_an_applied_ancestor_is_not_applied_again(project, then):
    project("apply", "base")
    project.sh(then)
    assert project.json("apply", "left")["includedRunIds"] == [project.runs["left"]]
    assert project.sh("tail -n 3 a.txt").split() == ["100", "base", "left"]


def test_applying_one_after_the_other_is_no_risk(project):
    project("apply", "base")
    assert project.json("apply", "left", "--dry-run")["risks"] == []


def test_an_ancestor_applied_to_another_branch(project):
    project("apply", "base")
    project.sh("git switch -qc other HEAD~")
    assert project.refusal("apply", "left") == "DEPENDENCY_PROMOTION_NOT_ON_TARGET"


def test_a_conflict_names_the_files_and_changes_nothing(project):
    assert (project("report"), project.offered()) == (0, {"base", "left", "right", "top", "kinds"})
    project.sh("echo mine >> a.txt; git commit -qam mine")
    for command, offered in ((["report"], {"kinds"}), (["status", "top"], set())):
        assert (project(*command), project.offered()) == (0, offered)
        assert "the agent resolve base's conflict in a.txt" in project.err
    index = (project.root / ".git/index").read_bytes()
    record = project.json("apply", "top", code=15)
    assert (project.root / ".git/index").read_bytes() == index
    assert (record["status"], record["conflictPaths"]) == ("conflicted", ["a.txt"])
    assert "The result of base conflicts with main in a.txt." in project.err
    assert project.refusal("apply", "top") == "PROMOTION_PREFLIGHT_CONFLICT"
    assert project.refusal("apply", "top", "--dry-run") == "PROMOTION_PREFLIGHT_CONFLICT"
    assert project.promotion("top") == "unapplied"


@pytest.mark.parametrize(
    ("script", "task", "code"),
    [
        ("echo x >> b.txt", "top", "PROMOTION_TARGET_DIRTY"),
        ("touch untracked", "top", "PROMOTION_TARGET_DIRTY"),
        (
            "mkdir -p .git/info; echo top > .git/info/exclude; touch top",
            "top",
            "PROMOTION_TARGET_DIRTY",
        ),
        ("git switch -q --detach", "top", "PROMOTION_NAMED_BRANCH_REQUIRED"),
        ("git rev-parse HEAD > .git/CHERRY_PICK_HEAD", "top", "UNOWNED_CHERRY_PICK_IN_PROGRESS"),
        ("git update-ref -d refs/ariadne/results/{base}", "top", "RESULT_REF_MISSING"),
        (
            "rm -rf .git; git init -q; git add *.txt; git commit -qm x",
            "top",
            "PROMOTION_REPOSITORY_MISMATCH",
        ),
        ("touch .git/index.lock", "top", "GIT_FAILED"),
        ("touch .git/refs/heads/main.lock", "kinds", "GIT_FAILED"),
        ("true", "fails", "RESULT_NOT_APPLICABLE"),
        ("true", "nothing", "RESULT_NOT_APPLICABLE"),
        ("true", "secret", "RESULT_NOT_APPLICABLE"),
    ],
)
def test_refusals(project, script, task, code):
    project.sh(script.format(**project.runs))
    assert project.refusal("apply", task) == code


def test_a_change_that_the_branch_already_has_makes_no_commit(project):
    project.sh("echo base >> a.txt; git commit -qam 'by hand'")
    head = project.sh("git rev-parse HEAD")
    assert project.json("apply", "base")["postApplyRevision"] == head
    assert project.promotion("base") == "applied"


def test_no_identity_hooks_or_signing_can_break_it(project):
    project.sh(
        "git config --remove-section user; git config commit.gpgsign true; mkdir .git/hooks;"
        "echo 'exit 1' > .git/hooks/reference-transaction; chmod +x .git/hooks/*"
    )
    assert project("apply", "base") == 0
    assert "the commit is by Ariadne" in project.err
    assert project.sh("git log -1 --format=%ae") == "ariadne@local.invalid"


def test_it_is_refused_while_a_batch_works_in_the_checkout(project):
    async def check():
        async with hold_checkout(Store(project.root)):
            with pytest.raises(AriadneError, match="PROMOTION_TARGET_BUSY"):
                await apply_results(project.root, ApplyOrder(("base",)))

    trio.run(check)


def test_a_stale_preview_is_refused(project):
    async def check():
        run = ApplyOrder((project.runs["base"],))
        stale = await preview_apply(project.root, run)
        project.sh("git commit -q --allow-empty -m later")
        with pytest.raises(AriadneError, match="PROMOTION_PREVIEW_STALE"):
            await apply_results(project.root, run, fingerprint=stale.fingerprint)
        fresh = await preview_apply(project.root, run)
        return await apply_results(project.root, run, fingerprint=fresh.fingerprint)

    assert trio.run(check).promotion.status == "succeeded"


REVERT = "git revert --no-edit"
BY_HAND, COMMIT = "sed -i '/[a-z]/d' a.txt", "git commit -qam edit"
MERGED = "git switch -qc trunk HEAD~; git merge -q --no-ff --no-edit main"


@pytest.mark.parametrize(
    ("then", "state"),
    [
        (f"{REVERT} HEAD", "reverted"),
        (f"{REVERT} --reference HEAD; git switch -qc other HEAD~2", "reverted"),
        (f"{MERGED}; {REVERT} -m 1 HEAD", "reverted"),
        (f"{REVERT} HEAD; git rebase -q --root --force-rebase --ignore-date", "reverted"),
        (f"{REVERT} HEAD; {REVERT} HEAD", "applied"),
        (f"git switch -qc trial; {REVERT} HEAD; git switch -q main", "applied"),
        ("git commit -q --amend -m squashed; echo more >> a.txt; git commit -qam more", "applied"),
        ("git branch kept; git reset -q --hard HEAD~", "applied"),
        ("git reset -q --hard HEAD~; echo more >> b.txt; git commit -qam more", "unapplied"),
        ("rm -rf .git", "applied"),
        (f"{BY_HAND}; {COMMIT}", "reverted"),
        (f"sed -i 1d a.txt; {COMMIT}; {BY_HAND}; sed -i 9s/^/x/ a.txt; {COMMIT}", "reverted"),
        (f"{BY_HAND}; {COMMIT}; echo more >> a.txt; {COMMIT}", "reverted"),
        (f"git commit -q --amend -m squashed; {BY_HAND}; {COMMIT}", "reverted"),
        (f"{MERGED}; {BY_HAND}; {COMMIT}", "reverted"),
        (f"{BY_HAND}; {COMMIT}; {REVERT} HEAD", "applied"),
        (f"git reset -q --hard HEAD~; echo more >> a.txt; {COMMIT}", "unapplied"),
        (f"{BY_HAND}; echo x >> b.txt; git commit -qa --amend --no-edit", "unapplied"),
        ("sed -i 's/[a-z]$/&!/' a.txt; git commit -qa --amend --no-edit", "applied"),
        (f"sed -i 's/[a-z]$/& rewritten/' a.txt; {COMMIT}", "applied"),
        (f"tail -n 2 a.txt >> b.txt; {BY_HAND}; {COMMIT}", "applied"),
        (f"git mv a.txt renamed.txt; {COMMIT}", "applied"),
    ],
)
def test_a_result_is_applied_only_while_git_says_so(project, then, state):
    project("apply", "left")
    project.sh(then)
    assert [project.promotion(task) for task in ("base", "left")] == [state, state]


REWRITE, RESTORE = "sed -i 's/^100$/mine/' a.txt", "git checkout -q HEAD~ -- ."


@pytest.mark.parametrize(
    ("then", "state"),
    [
        (f"{RESTORE}; {COMMIT}; {REWRITE}; {COMMIT}", "reverted"),
        (f"{RESTORE}; {COMMIT}; echo x >> a.txt; {COMMIT}", "reverted"),
        (f"{RESTORE}; {COMMIT}; git mv a.txt renamed.txt; {COMMIT}", "reverted"),
        (f"{REVERT} HEAD; {RESTORE}; {COMMIT}", "applied"),
        (f"{REVERT} HEAD; echo x >> a.txt; {COMMIT}", "reverted"),
        (f"git reset -q --hard HEAD~; {REWRITE}; {COMMIT}", "unapplied"),
        ("git mv a.txt renamed.txt; git commit -q --amend -m squashed", "applied"),
        ("sed -i '/^[yz]$/d' a.txt; git commit -qa --amend -m squashed", "applied"),
        (f"sed -i '/^[yz]$/d' a.txt; {COMMIT}", "applied"),
    ],
)
def test_later_work_on_the_same_lines_does_not_hide_what_happened(project, then, state):
    start = project.sh("git rev-parse HEAD")
    project.sh(rf"sed -i 's/^100$/x\ny\nz/' a.txt; {COMMIT}")
    commit = project.sh("git rev-parse HEAD")
    project.sh(then)
    undoing = Branches(project.root, [start]).undoing("run", commit, "main", start)
    assert state == ("applied" if not undoing else "reverted" if undoing.revert else "unapplied")


def test_a_result_that_was_moved_to_another_branch_says_where_it_is(project):
    project("apply", "base")
    project("status", "base")
    assert "is now on" not in project.out
    project.sh("git branch kept; git reset -q --hard HEAD~")
    project("status", "base")
    assert ", which is now on kept and not on main" in project.out
    assert project("apply", "base") == 15
    assert ", which is now on kept instead." in project.err


def test_what_was_reverted_comes_back_only_by_name(project):
    project("apply", "base")
    project.sh(f"{REVERT} HEAD")
    project("status", "base")
    assert f", and reverted by {project.sh('git rev-parse HEAD')[:12]}" in project.out
    assert [row["task_id"] for row in project.json("list", "--reverted")] == ["base"]
    for command in (["report"], ["status", "left"]):
        project(*command)
        assert "base back: it was reverted" in project.err
        assert project.offered() <= {"kinds"}
    assert project.refusal("apply", "left") == "DEPENDENCY_RESULT_REVERTED"
    assert project("apply", "base", "left") == 0
    assert "Note: base is not new. It was applied to main as " in project.out
    assert project.promotion("base") == "applied"
    assert project.sh("tail -n 3 a.txt").split() == ["100", "base", "left"]


def test_a_result_can_be_undone_by_hand_without_its_ancestor(project):
    start = project.sh("git rev-parse HEAD")
    project("apply", "right")
    project.sh(f"git rm -q right; {COMMIT}")
    undone_by = project.sh("git rev-parse HEAD")[:12]
    project.sh(f"echo more >> b.txt; {COMMIT}")
    assert [project.promotion(task) for task in ("base", "right")] == ["applied", "reverted"]
    project("status", "right")
    assert f", and reverted by {undone_by}" in project.out
    # So `revise`, `resume` and `rerun` do not take its work to be on the branch.
    assert Promotions(project.root).gains_since(start).applied == {project.runs["base"]}


def test_every_kind_of_change_can_be_undone_by_hand(project):
    project("apply", "kinds")
    project.sh(f"echo more >> a.txt; {COMMIT}")
    assert project.promotion("kinds") == "applied"
    project.sh(f"git revert -n HEAD~; {COMMIT}")
    assert project.promotion("kinds") == "reverted"


def test_a_reverted_result_can_be_discarded(project):
    project("apply", "kinds")
    project.sh(f"{REVERT} HEAD")
    assert (project("discard", "kinds"), project.promotion("kinds")) == (0, "discarded")


def test_an_apply_and_its_preview_say_the_same_of_what_lands(project):
    said = []
    for flags in (["--dry-run"], []):
        project("apply", "kinds", *flags)
        said.append(project.out.partition("\n")[2])
    assert said[0] == said[1] and said[1].count("Note: Binary files change: image.bin.") == 1
