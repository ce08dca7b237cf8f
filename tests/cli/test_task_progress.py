"""What `tasks mine` and `tasks validate` say while they work, where no terminal shows the steps."""

from ariadne_kit.cli.commands import tasks


def test_a_log_gets_a_tasks_first_step_and_another_after_each_long_silence(capsys):
    progress = tasks.TaskProgress(1, "checked", None)
    progress.trying("a", "solution")
    progress.trying("a", "nothing")
    progress._noted_at -= tasks._QUIET_SECONDS + 1
    progress.trying("a", "early-exit")
    assert capsys.readouterr().err.splitlines() == [
        "a: trying the solution",
        "a: trying a cheat: exiting early",
    ]
