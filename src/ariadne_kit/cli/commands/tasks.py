"""`tasks mine`, `tasks validate` and `tasks upgrade`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from ..flags import ConfigFlag
from ..terminal import terminal

if TYPE_CHECKING:
    from ariadne_kit.views.mining import Account, Candidate, Ending

tasks = App(
    name="tasks",
    group_commands="Commands",
    help="Make tasks for benchmarks from the project's history, and check that they are sound.",
)

_MUTANTS = 30

AtOnce = Annotated[
    int | None,
    Parameter(
        help="Tasks to try at once, from 1 to 256. By default, execution.concurrency.",
        validator=validators.Number(gte=1, lte=256),
    ),
]
VerifyFlag = Annotated[
    str | None,
    Parameter(help="A shell line that runs the tests. {tests} stands for the commit's own."),
]
NarrowFlag = Annotated[
    bool,
    Parameter(help="For a slow suite: require only the test files that the commit changed."),
]
_MOST_SHOWN = 12
# After this long without a line, a log gets the next step, so that slow work does not look hung.
_QUIET_SECONDS = 30


@tasks.command
async def mine(
    *,
    revisions: Annotated[
        str, Parameter(name="--range", help="The commits, as for `git log`: v1.0..main.")
    ] = "HEAD",
    limit: Annotated[
        int, Parameter(help="Stop after this many new tasks.", validator=validators.Number(gte=1))
    ] = 20,
    verify: VerifyFlag = None,
    narrow: NarrowFlag = False,
    again: Annotated[
        bool, Parameter(help="Also try commits that were dropped, or whose task was deleted.")
    ] = False,
    rewrite: Annotated[
        str | None,
        Parameter(help="An agent that writes each prompt, also of the tasks that were set aside."),
    ] = None,
    concurrency: AtOnce = None,
    config: ConfigFlag = None,
) -> int:
    """Turn commits that change code and tests into tasks, newest first.

    A commit is kept if some tests fail before it and pass after it. Its task requires those, and
    all others that pass both times. A task whose prompt would be unfair is set aside. This runs the
    code of those commits, and no agent unless you give --rewrite.
    """
    from ariadne_kit.app import workbench
    from ariadne_kit.app.projects import open_project
    from ariadne_kit.app.run.foreground import interruptible
    from ariadne_kit.views import mining as wording

    project = open_project(config, terminal.warn, need_tasks=False)
    settings = workbench.MiningSettings(
        revisions=revisions,
        limit=limit,
        concurrency=concurrency or project.config.execution.concurrency,
        verify=verify,
        narrow=narrow,
        again=again,
        rewrite=rewrite,
    )
    preparation = project.config.execution.worktree.preparation
    if preparation.commands and not preparation.cache:
        terminal.note("Each commit is prepared afresh. `preparation.cache: true` is far quicker.")
    async with interruptible() as signals:
        with _show_progress(limit, "kept") as progress:
            found = await workbench.mine_tasks(project, settings, progress)
    return _conclude(wording.of_mining(found, verbose=terminal.verbose), signals)


@tasks.command
async def validate(
    *ids: Annotated[
        str, Parameter(name="TASK", help="Ids of tasks. With none, those made for trials.")
    ],
    repeats: Annotated[
        int,
        Parameter(
            help="How often the solution must pass.", validator=validators.Number(gte=1, lte=100)
        ),
    ] = 3,
    strength: Annotated[
        bool, Parameter(help="Also try wrong solutions, and report those that pass.")
    ] = False,
    mutants: Annotated[
        int | None,
        Parameter(
            help=f"The most wrong solutions to try for a task; by default {_MUTANTS}.",
            validator=validators.Number(gte=1, lte=10_000),
        ),
    ] = None,
    seed: Annotated[int | None, Parameter(help="Chooses them, if there are more.")] = None,
    concurrency: AtOnce = None,
    config: ConfigFlag = None,
) -> int:
    """Check that a task is fair, that its solution passes, and that doing nothing and cheats fail.

    It exits with 12 if a task is invalid, and with 18 if one could not be tried.
    """
    from ariadne_kit.app import workbench
    from ariadne_kit.app.projects import open_project
    from ariadne_kit.app.run.foreground import interruptible
    from ariadne_kit.views import mining as wording

    project = open_project(config, terminal.warn, need_tasks=False)
    chosen = workbench.tasks_to_validate(project, ids)
    wrong = None
    if strength or mutants or seed is not None:
        wrong = workbench.MutantSettings(mutants or _MUTANTS, seed or 0)
    at_once = concurrency or project.config.execution.concurrency
    async with interruptible() as signals:
        with _show_progress(len(chosen), "checked") as progress:
            ended = await workbench.validate_tasks(
                project, chosen, progress, repeats=repeats, concurrency=at_once, strength=wrong
            )
    return _conclude(wording.of_validation(ended, len(chosen)), signals)


@tasks.command
async def upgrade(
    *ids: Annotated[str, Parameter(name="TASK", help="Ids of tasks. With none, all that need it.")],
    verify: VerifyFlag = None,
    narrow: NarrowFlag = False,
    concurrency: AtOnce = None,
    config: ConfigFlag = None,
) -> int:
    """Give tasks that an earlier release mined today's checks, and keep your edits to them.

    It exits with 18 if a task had to stay as it was.
    """
    from ariadne_kit.app import workbench
    from ariadne_kit.app.projects import open_project
    from ariadne_kit.app.run.foreground import interruptible
    from ariadne_kit.views import mining as wording

    project = open_project(config, terminal.warn, need_tasks=False)
    chosen = workbench.tasks_to_upgrade(project, ids)
    at_once = concurrency or project.config.execution.concurrency
    async with interruptible() as signals:
        with _show_progress(len(chosen), "tried") as progress:
            ended = await workbench.upgrade_tasks(
                project, chosen, progress, verify=verify, narrow=narrow, concurrency=at_once
            )
    return _conclude(wording.of_upgrade(ended, len(chosen)), signals)


def _conclude(account: "Account", signals: list[int]) -> int:
    with suppress(OSError):  # After a hang-up there is nobody to tell.
        if terminal.json:
            terminal.print_json(account.json)
        else:
            terminal.print("\n".join(account.lines))
        for warning in account.warnings:
            terminal.warn(warning)
        if account.advice and not terminal.json:
            terminal.note(account.advice)
    return 128 + signals[0] if signals else account.exit_code


class TaskProgress:
    """A line for each task that ends. A terminal also shows the step that each other is at."""

    def __init__(self, total: int, counted_as: str, show: Callable[[str], None] | None) -> None:
        self._total, self._counted_as, self._show = total, counted_as, show
        self._done = 0
        self._steps: dict[str, str] = {}
        self._noted_at = time.monotonic()

    def trying(self, name: str, step: str) -> None:
        from ariadne_kit.views.mining import STEPS

        is_quiet = time.monotonic() - self._noted_at > _QUIET_SECONDS
        if not self._show and (terminal.verbose or is_quiet or name not in self._steps):
            terminal.note(f"{name}: {STEPS[step]}")
            self._noted_at = time.monotonic()
        self._steps[name] = STEPS[step]
        self.refresh()

    def decided(self, name: str, verdict: "Candidate") -> None:
        from ariadne_kit.views.mining import verdict_on

        is_kept, words = verdict_on(verdict)
        self._done += is_kept
        self._ended(name, words)

    def checked(self, outcome: "Ending") -> None:
        self._done += 1
        self._ended(outcome.task_id, outcome.status)

    def refresh(self) -> None:
        if self._show:
            steps = [f"  {name}: {step}" for name, step in self._steps.items()][:_MOST_SHOWN]
            self._show("\n".join([f"{self._done} of {self._total} {self._counted_as}", *steps]))

    def _ended(self, name: str, words: str) -> None:
        self._steps.pop(name, None)
        line = f"[{self._done}/{self._total}] {name} {words}"
        if self._show:
            terminal.err.print(line, no_wrap=True, overflow="ellipsis")
        else:
            terminal.note(line)
        self.refresh()


@contextmanager
def _show_progress(total: int, counted_as: str) -> Iterator[TaskProgress]:
    if terminal.quiet or not sys.stderr.isatty() or terminal.err.is_dumb_terminal:
        yield TaskProgress(total, counted_as, None)
        return
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots")
    progress = TaskProgress(total, counted_as, lambda text: spinner.update(text=Text(text)))
    progress.refresh()
    with Live(spinner, console=terminal.err, transient=True, redirect_stdout=False):
        yield progress
