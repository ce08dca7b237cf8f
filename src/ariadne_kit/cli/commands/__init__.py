"""The table of commands. Each is imported only when it runs, which keeps `--help` quick."""

import inspect
import shlex
from functools import partial

from cyclopts import App, CycloptsError, Group, Parameter, UnusedCliTokensError

from ariadne_kit import __version__
from ariadne_kit.errors import AriadneError

from ..terminal import terminal

# Group, then name: (module:function or module:App in this package, summary).
_COMMANDS = {
    "Get started": {
        "demo": ("demo:demo", "Watch a scripted agent fix bugs in a scratch repository."),
        "init": ("init:init", "Set up this project."),
        "doctor": ("doctor:doctor", "Check the set-up before anything is spent."),
    },
    "Run": {
        "plan": ("plan:plan", "Show what would run, and in what order."),
        "run": ("run:run", "Run tasks, and the tasks that they depend on."),
        "resume": ("run:resume", "Continue a batch, keeping what has finished."),
        "rerun": ("run:rerun", "Run tasks of an earlier batch afresh."),
    },
    "Measure": {
        "tasks": ("tasks:tasks", "Mine tasks from the project's history, and validate them."),
        "benchmark": ("benchmark:benchmark", "Measure how reliable agents are, and compare them."),
        "regrade": (
            "benchmark:regrade",
            "Check a benchmark's patches again, after mending a task.",
        ),
        "compare": ("benchmark:compare", "Compare two benchmarks, task by task."),
    },
    "Watch and steer": {
        "tui": ("tui:tui", "Plan, launch, watch and review in a full-screen interface."),
        "ps": ("steering:ps", "Show what is running now, as a tree."),
        "cancel": ("steering:cancel", "Stop a running batch, or one task or actor of it."),
        "events": ("steering:events", "Print a batch's events as JSON lines, or follow them."),
    },
    "Review": {
        "list": ("listing:list_records", "List attempts or batches, newest first."),
        "report": ("report:report", "Summarise a batch or an attempt, and write its HTML report."),
        "export": ("report:export", "Write transcripts as ATIF, for other analysis tools."),
        "changes": ("review:changes", "List the files that an attempt changed."),
        "diff": ("review:diff", "Show an attempt's diff, or export its patch."),
        "status": ("review:status", "Say whether an attempt's result is applied."),
        "revise": ("run:revise", "Send a result back to the agent, with a comment."),
        "apply": ("review:apply", "Commit results to the current branch, or to a new one."),
        "discard": ("review:discard", "Let go of a result and its worktree."),
        "worktree": ("cleanup:worktree", "List or remove the worktrees that attempts left."),
        "prune": ("cleanup:prune", "Remove old batches and their records."),
    },
    "Agent and solver": {
        "agent": ("agent:agent", "Work with the built-in coding agent: one prompt, or a chat."),
        "solver": ("solver:app", "Derive values from a graph of relations (also `ariadnet`)."),
    },
}

_GLOBAL_FLAGS = """\
Every command takes --json (only JSON on stdout), --quiet or --verbose, and --no-color."""


def build_app(*, with_completion: bool = True) -> App:
    app = App(
        name="ariadne",
        help="Run coding agents unattended, and measure whether they can be trusted.",
        help_format="plaintext",
        help_epilogue=_GLOBAL_FLAGS,
        version=__version__,
        version_flags=["--version", "-V"],
        default_parameter=Parameter(negative=()),
        group_commands=Group("Options", sort_key=len(_COMMANDS)),
    )
    for position, (title, commands) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=position)
        for order, (name, (target, summary)) in enumerate(commands.items()):
            app.command(
                f"{__package__}.{target}", name=name, help=summary, group=group, sort_key=order
            )
    if with_completion:
        app.register_install_completion_command(help="Install completion for this shell.")
    return app


def _global_flags(
    *, json: bool = False, quiet: bool = False, verbose: bool = False, no_color: bool = False
) -> None:
    """For the completion script alone: `Terminal` takes these before cyclopts sees a line."""


def run_command_line(arguments: list[str]) -> int:
    """A command returns its exit code, or None for 0."""
    # Completion is slow to import, and belongs to no command.
    names_command = any(arguments[0] in group for group in _COMMANDS.values() if arguments)
    app = build_app(with_completion=not names_command)
    if "--install-completion" in arguments:
        app.meta.default(_global_flags)
    try:
        command, bound, _ = app.parse_args(
            arguments,
            console=terminal.out if terminal.no_color else None,
            exit_on_error=False,
            print_error=False,
        )
    except CycloptsError as error:
        typed = " ".join(["ariadne", *(error.command_chain or ())])
        message = str(error)
        if isinstance(error, UnusedCliTokensError):
            message = f"`{typed}` does not expect {shlex.join(error.unused_tokens or ())}."
        raise AriadneError("USAGE", message, correction=f"See `{typed} --help`.") from None
    call = partial(command, *bound.args, **bound.kwargs)
    if inspect.iscoroutinefunction(command):
        import trio

        from ariadne_kit.runtime import AwakeClock

        call = partial(trio.run, call, clock=AwakeClock())
    code = call()
    return code if isinstance(code, int) else 0
