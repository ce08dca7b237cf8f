"""`ps`, `cancel` and `events`."""

from __future__ import annotations

import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter, validators

from ariadne_kit.errors import AriadneError
from ariadne_kit.text import duration, plain, since, status_words

from ..flags import BatchName
from ..terminal import terminal

if TYPE_CHECKING:
    from ariadne_kit.app.records import Records
    from ariadne_kit.views.batch import BatchView
    from ariadne_kit.views.live import Activity, TaskActivity

_WAITING_SHOWN = 20

Row = tuple[str, str, str, str]


def ps(
    batch: Annotated[
        str | None, Parameter(help="One batch, running or not. By default, all that are running.")
    ] = None,
    /,
) -> None:
    """Show what is running and what waits, with the addresses that `cancel --actor` takes."""
    from ariadne_kit.app.records import Records

    records = Records.open(terminal.warn)
    activities = records.activities(batch)
    if terminal.json:
        terminal.print_json({"batches": activities})
    elif activities:
        terminal.print("\n\n".join("\n".join(_lines(each, records)) for each in activities))
    else:
        terminal.print("No batch is running.")
        if latest := next(records.batches(), None):
            _mention(latest)


def _mention(latest: BatchView) -> None:
    advice = "See `ariadne report`."
    if latest.is_worth_resuming:
        advice = f"Continue it with `ariadne resume {latest.batch_id}`."
    terminal.note(f"The latest, {latest.batch_id}, ended: {status_words(latest.status)}. {advice}")


def _lines(activity: Activity, records: Records) -> Iterator[str]:
    from ariadne_kit.views.batch import task_verdict

    counts = ", ".join(
        f"{count} {status_words(task_verdict(state))}" for state, count in activity.counts.items()
    )
    if activity.status != "running":
        status = status_words(records.batch(activity.batch_id).status)
        yield f"Batch {activity.batch_id} is not running: {status}."
        yield f"Tasks: {counts}"
        return
    yield f"Batch {activity.batch_id}, process {activity.pid}, {activity.url or 'no bridge'}"
    yield f"Tasks: {counts}"
    if activity.stopping:
        yield f"Stopping: {activity.stopping}"
    yield ""
    units = Counter(task.task_id for task in activity.tasks)
    waiting = [task for task in activity.tasks if task.waiting_for is not None]
    rows = [("Actor", "Time", "Pid", "Doing"), *_actor_rows(activity, units)]
    for task in waiting[:_WAITING_SHOWN]:
        doing = f"waiting for {task.waiting_for}{_which(task, units)}"
        rows.append((f"  {task.address}", "", "", doing))
    yield from _aligned(rows)
    if len(waiting) > _WAITING_SHOWN:
        yield f"  and {len(waiting) - _WAITING_SHOWN:,} more waiting; --json has them all"


def _actor_rows(activity: Activity, units: Counter[str]) -> Iterator[Row]:
    attempts = {task.address: task for task in activity.tasks if task.run_id}
    depths: dict[str | None, int] = {}
    for actor in activity.actors:
        depth = depths[actor.address] = depths.get(actor.parent, -1) + 1
        if task := attempts.get(actor.address):
            doing = status_words(task.phase or "starting") + _which(task, units)
            doing += f" on {task.worker}" if task.worker else ""
        else:
            doing = f"{'left running by: ' if actor.exited else ''}{actor.command or ''}"
        age = duration(since(actor.started_at))
        pid = str(actor.pid) if actor.pid and not actor.exited else ""
        yield "  " * depth + actor.address, age, pid, doing


def _which(task: TaskActivity, units: Counter[str]) -> str:
    """Tells apart the units of a task that has several."""
    return f" ({task.agent}, trial {task.trial})" if units[task.task_id] > 1 else ""


def _aligned(rows: list[Row]) -> Iterator[str]:
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    for address, age, pid, doing in rows:
        start = f"{address:<{widths[0]}}  {age:>{widths[1]}}  {pid:>{widths[2]}}  "
        doing, room = " ".join(plain(doing).split()), max(20, columns - len(start))
        yield (start + (doing if len(doing) <= room else f"{doing[: room - 3]}...")).rstrip()


def _repeatable(name: str, help: str) -> Parameter:
    return Parameter(name=name, help=f"{help} Repeatable.", show_default=False)


async def cancel(
    batch: BatchName,
    /,
    *,
    task: Annotated[
        str | None,
        Parameter(help="Only this task, running or waiting. Its dependents are blocked."),
    ] = None,
    actor: Annotated[
        str | None, Parameter(help="Only this address from `ariadne ps`, and all below it.")
    ] = None,
) -> None:
    """Stop a running batch, or one part of it. Returns once its processes are gone."""
    from ariadne_kit.app.records import Records
    from ariadne_kit.app.watch import steering

    if task is not None and actor is not None:
        raise AriadneError("USAGE", "--task and --actor cannot be used together.")
    # An empty variable in a script must not widen the cancel to the whole batch.
    if actor is not None and not actor.strip("/"):
        raise AriadneError("USAGE", "--actor needs an address.", correction="See `ariadne ps`.")
    folder = Records.open().journal_folder(batch)
    if task is not None:
        cancelling = steering.cancel_task(folder, task)
    else:
        cancelling = steering.cancel(folder, actor.strip("/")) if actor else steering.cancel(folder)
    address, target, blocked = await cancelling
    if terminal.json:
        terminal.print_json({"batchId": folder.name, "cancelled": address, "blocked": blocked})
        return
    terminal.print(f"Cancelled {target}.")
    if blocked:
        terminal.print(f"Blocked: {', '.join(blocked)}.")


async def events(
    batch: BatchName = "latest",
    /,
    *,
    follow: Annotated[
        bool, Parameter(name=["--follow", "-f"], help="Go on until the batch ends.")
    ] = False,
    since: Annotated[
        int, Parameter(help="Begin after this seq.", validator=validators.Number(gte=0))
    ] = 0,
    types: Annotated[
        tuple[str, ...], _repeatable("--type", "Only this type, or a family such as 'tool.*'.")
    ] = (),
    actors: Annotated[
        tuple[str, ...], _repeatable("--actor", "Only events from this address and below.")
    ] = (),
    output: Annotated[
        tuple[str, ...], _repeatable("--output", "With --follow, add this address's live output.")
    ] = (),
    schema: Annotated[bool, Parameter(help="Print the events' JSON Schema instead.")] = False,
) -> None:
    """Print a batch's events, one JSON object a line."""
    if schema:
        from ariadne_kit.app.watch.event_schema import all_events_schema

        terminal.print_json(all_events_schema())
        return
    from ariadne_kit.app.records import Records
    from ariadne_kit.app.watch.following import copy_events
    from ariadne_kit.bridge import Selection

    if output and not follow:
        raise AriadneError(
            "USAGE",
            "--output needs --follow: live output is not in the journal.",
            correction="Past output is in the attempt's logs; see `ariadne report`.",
        )
    folder = Records.open().journal_folder(batch)
    selection = Selection.parse(types=types, actors=actors, output=output)
    for name in selection.types:
        from ariadne_kit.app.watch.event_schema import is_known_type

        if not is_known_type(name):
            terminal.warn(f"No event has the type {name!r}. `ariadne events --schema` lists them.")
    await copy_events(folder, _print_lines, terminal.warn, selection, since=since, follow=follow)


def _print_lines(lines: Iterable[bytes]) -> None:
    sys.stdout.buffer.writelines(line + b"\n" for line in lines)
    sys.stdout.buffer.flush()
