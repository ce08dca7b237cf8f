"""Reading, exporting, applying and discarding results, and cleaning up after them."""

from tests.tui.support import use


def test_a_result_is_read_compared_exported_and_applied(project):
    work = (
        "seq 300 > a.txt; echo Needle >> a.txt; echo 'a needle [red]x' > b.txt; "
        'echo "try $ARIADNE_ATTEMPT" > c.txt; chmod +x README.md'
    )
    project.task("work", work, verify=["grep -q 'try 2' c.txt"], retry={"attempts": 2})
    assert project.run().code == 0

    async def story(user):
        await user.sees("1 Results to review")
        await user.press("tab enter", "Results: unapplied (1)")
        await user.press("enter", "4 files, +303 -0", "attempt 2 of 2")
        await user.press("c", "same a.txt", "different c.txt", "verification failed")
        await user.press("G", "+ try 1", "+ try 2")
        await user.press("escape enter", "file 1 of 4")
        await user.press("n", "file 2 of 4", "1 + 1", without=["Needle"])
        await user.press("slash n e e d l e enter", "match 1 of 2", "301 + Needle")
        await user.press("enter", "match 2 of 2", "file 3 of 4", "a needle [red]x")
        await user.press("slash q Q enter", "no match for 'qQ'")
        await user.press("escape e", "Export to: .ariadne/exports/work-")
        await user.press("enter", "Wrote .ariadne/exports/work-")
        [patch] = (project.root / ".ariadne/exports").iterdir()
        project.git("apply", "--check", str(patch))
        await user.press("e enter", "already exists. Choose another path.")
        await user.press("ctrl+u . . slash x enter", "outside the project")

        await user.press("escape a", "Commit work to main?", "[ ] I accept these risks")
        await user.press("enter", "accept them with Space")
        project.commit()
        await user.press("space enter", "PROMOTION_PREVIEW_STALE")
        assert not (project.root / "a.txt").exists()
        await user.press(
            "escape", "[ ] I accept these risks", project.git("rev-parse", "HEAD")[:12]
        )
        await user.press("space enter", "to main as", "✓ applied", without=["a apply"])
        await user.press("escape", "Results: unapplied (0)")
        await user.press("f", "Results: applied (1)")

    use(project, story)
    assert project.read("c.txt") == "try 2\n"
    assert project.git("status", "--porcelain", "--untracked-files=no") == ""


def test_a_diff_shows_what_would_hide_code_also_from_a_shared_checkout(project):
    project.configure()
    project.task("edit", r"printf 'a\342\200\256b\033[2Jc\r\n' > 'é \"x\".txt'")
    assert project.run().code == 0

    async def story(user):
        await user.press("enter", "v review")
        await user.press("v", "1 + a⟨U+202E⟩b␛[2Jc␍")

    use(project, story)


def test_a_conflict_is_explained_and_leftovers_go_only_when_confirmed(project):
    project.task("clash", "echo theirs > README.md")
    project.task("fails-1", "echo x > x; exit 1")
    project.task("fails-2", "echo y > y; exit 1")
    clash = project.run().tasks["clash"]["runId"]
    project.write("README.md", "ours\n")
    project.commit()

    def checkouts():
        return len(list(project.root.glob(".ariadne/worktrees/*/checkout")))

    async def story(user):
        await user.press("enter", "partially failed")
        await user.press("v", "It cannot be applied.", "w workspace", without=["a apply"])
        await user.press("w", "Workspaces", "fails-2")
        await user.press("d", "Cleaning would remove 2 worktrees. Nothing was changed.")
        await user.press("escape x", "Remove 1 worktree?", "remove fails-1")
        await user.press("escape", "d dry run")
        assert checkouts() == 2
        await user.press("x", "Remove 1 worktree?")
        await user.press("enter", "Removed 1 worktree.", without=["fails-1 ("])
        await user.press("c", "Remove 1 worktree?", "remove fails-2")
        await user.press("enter", "No worktree is left on disk.")
        assert checkouts() == 0

        await user.press("escape escape g v", "+ theirs")
        await user.press(
            "a", "conflicts with main", "Conflicts ✗ README.md", without=["Enter apply"]
        )
        await user.press("enter escape x", "Discard the result of clash?")
        assert clash in project.git("for-each-ref", "refs/ariadne")
        await user.press("enter", "Discarded the result of clash.", without=["x discard"])

    use(project, story)
    assert clash not in project.git("for-each-ref", "refs/ariadne")
    assert project.read("README.md") == "ours\n"


def test_a_flagged_result_is_shown_and_the_rest_land_together(project):
    project.write("tests/test_a.sh", "test 1 -lt 2\n")
    project.commit()
    project.configure(isolation="worktree", concurrency=4, verify=["test -e one"])
    project.task("deletes", "rm -r tests; touch one; echo Much faster")
    project.task("one", "echo 1 > one")
    project.task("rival", "echo 2 > one")
    project.task("two", "touch two", verify=[])
    batch = project.run().json["batchId"]

    async def story(user):
        await user.sees("1 needs attention", "It removed 1 test", "│ Much faster")
        await user.press("m n o enter", "Start 1 task", "--comment=no")
        await user.press("escape L", "rival conflicts with that of one")
        await user.press("x", "Commit one, two to main?", "[x] Run the checks")
        await user.press("n p r enter", "to the new branch pr?")
        await user.press("enter", "Applied 2 results to the new branch pr", "1 check passed")

    use(project, story, batch_id=batch)
    assert project.git("diff", "--name-only", "main", "pr").split() == ["one", "two"]


def test_a_result_that_failed_beside_the_others_is_not_chosen_with_them(project):
    project.configure(isolation="worktree", verify=["test ! -e one -o ! -e two"])
    project.task("one", "touch one")
    project.task("two", "touch two")
    project.run()
    assert project.ariadne("apply", "one", "two", "--verify").code == 15

    async def story(user):
        await user.sees("2 Results to review")
        await user.press("tab enter", "It failed `apply --verify`.")
        await user.press("A a", "Commit one to main?")

    use(project, story)
