"""Removes old batches, with their attempts' records, worktrees and result refs."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

import trio
from msgspec.structs import replace

from ariadne_kit.documents import Record, printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.records.history import History, Kind
from ariadne_kit.records.paths import ID_PATTERN
from ariadne_kit.records.promotions import Promotions, record_action
from ariadne_kit.records.store import Store
from ariadne_kit.repo import PREPARATION_CACHE, remove_tree
from ariadne_kit.repo.inventory import find_workspace, remove_idle_folders, remove_workspace
from ariadne_kit.repo.objects import delete_results, stored_results
from ariadne_kit.repo.preparation_cache import remove_preparations
from ariadne_kit.repo.seal_inputs import remove_seal_inputs
from ariadne_kit.text import counted

from .management import managing

_AGE_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
# A batch this young may have no readable record only because it is just starting.
_NEWBORN = timedelta(minutes=1)
_TRASH = ".pruned-"


class Pruned(Record, frozen=True, kw_only=True):
    """A batch, or an attempt that has none, which the options selected."""

    kind: Kind
    id: str
    run_ids: tuple[str, ...]
    result: Literal["planned", "removed", "kept", "failed"]
    reason: str | None = None
    unapplied: tuple[str, ...] = ()
    """The runs whose work is neither applied nor discarded."""


@dataclass
class _Entry:
    """What is removed as a whole: a batch, or an attempt that has none."""

    kind: Kind
    id: str
    run_ids: set[str] = field(default_factory=set)
    with_results: set[str] = field(default_factory=set)
    untouchable: str | None = None
    """Why no option may remove it."""

    @property
    def age(self) -> timedelta:
        began = datetime.strptime(self.id[:19], "%Y%m%dT%H%M%S%fZ").replace(tzinfo=UTC)
        return datetime.now(UTC) - began


def parse_age(text: str) -> timedelta:
    """Such as `12h` or `30d`. A bare number is days."""
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *([smhdw]?)", text.strip().lower())
    if match is None:
        raise AriadneError(
            "USAGE",
            "--older-than needs an age.",
            value=text,
            expected="a number and one of s, m, h, d or w, such as 30d",
        )
    return timedelta(**{_AGE_UNITS[match[2] or "d"]: float(match[1])})


async def prune_history(
    root: Path,
    *,
    older_than: timedelta | None = None,
    keep: int | None = None,
    include_unapplied: bool = False,
    dry_run: bool = False,
) -> list[Pruned]:
    """Remove the batches that are both older than `older_than` and not among the `keep` newest."""
    store = Store.find(root)

    def plan(promotions: Promotions) -> list[Pruned]:
        entries = _entries(store)
        selected = [e for e in entries[keep or 0 :] if older_than is None or e.age > older_than]
        return _plan(root, entries, selected, promotions, include_unapplied)

    if dry_run or not store.home.is_dir():
        return await trio.to_thread.run_sync(plan, Promotions(root))
    async with managing(root) as promotions:
        outcomes = [
            await _remove(store, each) if each.result == "planned" else each
            for each in await trio.to_thread.run_sync(plan, promotions)
        ]
        await trio.to_thread.run_sync(_tidy, store, promotions, outcomes)
        return outcomes


async def prune_cache(root: Path, *, older_than: timedelta | None, dry_run: bool) -> int:
    """Remove the trials' inputs and the preparations not used lately, or all, and count bytes."""
    seconds = older_than.total_seconds() if older_than else 0

    def remove() -> int:
        freed = remove_preparations(root / PREPARATION_CACHE, seconds, dry_run=dry_run)
        return freed + remove_seal_inputs(root, seconds, dry_run=dry_run)

    if not dry_run:
        await remove_idle_folders(root)
    return await trio.to_thread.run_sync(remove)


def _entries(store: Store) -> list[_Entry]:
    """Newest first. Folders that Ariadne did not name are left alone."""
    history = History(store)
    batches = {
        name: _batch(history, name) for name in history.ids("batch") if ID_PATTERN.fullmatch(name)
    }
    entries = list(batches.values())
    known = {run_id for entry in entries for run_id in entry.run_ids}
    for run_id in history.ids("run"):
        if run_id in known or not ID_PATTERN.fullmatch(run_id):
            continue
        entry = _Entry("run", run_id)
        try:
            record = history.run(run_id, whole=False)
        except AriadneError as error:
            entry.untouchable = _why_unreadable_stays(entry, error)
        else:
            entry = batches.get(record.batch_id or "", entry)
            if record.status == "running":
                entry.untouchable = "It is running."
            if record.change_artifact and record.change_artifact.result_revision:
                entry.with_results.add(run_id)
        entry.run_ids.add(run_id)
        if entry.kind == "run":
            entries.append(entry)
    return sorted(entries, key=lambda entry: entry.id, reverse=True)


def _batch(history: History, batch_id: str) -> _Entry:
    entry = _Entry("batch", batch_id)
    try:
        record = history.batch(batch_id)
    except AriadneError as error:
        entry.untouchable = _why_unreadable_stays(entry, error)
        return entry
    attempts = [a for task in record.tasks for a in task.attempts if ID_PATTERN.fullmatch(a.run_id)]
    entry.run_ids = {attempt.run_id for attempt in attempts}
    entry.with_results = {attempt.run_id for attempt in attempts if attempt.result_revision}
    entry.untouchable = "It is running." if record.status == "running" else None
    return entry


def _why_unreadable_stays(entry: _Entry, error: AriadneError) -> str | None:
    if error.code == "RECORD_VERSION_UNSUPPORTED":
        return error.message
    return "It may be starting." if entry.age < _NEWBORN else None


def _plan(
    root: Path,
    entries: list[_Entry],
    selected: list[_Entry],
    promotions: Promotions,
    include_unapplied: bool,
) -> list[Pruned]:
    refs = set(stored_results(root))
    unapplied = {entry.id: _unapplied(root, entry, refs, promotions) for entry in selected}
    reasons = {entry.id: entry.untouchable for entry in selected}
    for name, run_ids in unapplied.items():
        if run_ids and not include_unapplied and not reasons[name]:
            reasons[name] = f"It has {counted(len(run_ids), 'result')} not applied or discarded."
    # A resumed batch builds on attempts of the one before it.
    kept = [entry for entry in entries if reasons.get(entry.id, "not selected")]
    users: dict[str, list[_Entry]] = {}
    for entry in selected:
        for run_id in entry.run_ids:
            users.setdefault(run_id, []).append(entry)
    while kept:
        keeper = kept.pop()
        for entry in (user for run_id in keeper.run_ids for user in users.get(run_id, ())):
            if reasons[entry.id] is None:
                reasons[entry.id] = f"It shares attempts with {keeper.id}, which stays."
                kept.append(entry)
    return [
        Pruned(
            kind=entry.kind,
            id=entry.id,
            run_ids=tuple(sorted(entry.run_ids)),
            result="kept" if reasons[entry.id] else "planned",
            reason=reasons[entry.id],
            unapplied=unapplied[entry.id],
        )
        for entry in selected
    ]


def _unapplied(
    root: Path, entry: _Entry, refs: set[str], promotions: Promotions
) -> tuple[str, ...]:
    def is_needed(run_id: str) -> bool:
        if promotions.state(run_id, applicable=True) != "unapplied":
            return False
        if run_id in refs or run_id in entry.with_results:
            return True
        workspace = find_workspace(root, f"ws-{run_id}")
        return workspace is not None and workspace.holds_unsaved_work

    return tuple(sorted(filter(is_needed, entry.run_ids)))


async def _remove(store: Store, plan: Pruned) -> Pruned:
    """The batch's own record goes last, so that a prune that is killed can be run again."""
    try:
        await delete_results(store.root, plan.run_ids)
        for run_id in plan.run_ids:
            if workspace := find_workspace(store.root, f"ws-{run_id}"):
                await remove_workspace(store.root, workspace, forget=True)
            await trio.to_thread.run_sync(_remove_record, store.runs / run_id)
        if plan.kind == "batch":
            await trio.to_thread.run_sync(_remove_record, store.batches / plan.id)
    except (OSError, AriadneError) as error:
        return replace(plan, result="failed", reason=printable(AriadneError.of(error).message))
    return replace(plan, result="removed")


def _remove_record(folder: Path) -> None:
    """Renamed first, so that no reader finds half of it."""
    with suppress(FileNotFoundError):
        remove_tree(folder.rename(folder.with_name(f"{_TRASH}{folder.name}")))


def _tidy(store: Store, promotions: Promotions, outcomes: list[Pruned]) -> None:
    """Drop what now refers to nothing, and record what was done."""
    for leftover in store.home.glob(f"*/{_TRASH}*"):
        remove_tree(leftover)
    removed = [each for each in outcomes if each.result == "removed"]
    errors = [f"{each.id}: {each.reason}" for each in outcomes if each.result == "failed"]
    if not removed and not errors:
        return
    run_ids = {run_id for each in removed for run_id in each.run_ids}
    batch_ids = {each.id for each in removed if each.kind == "batch"}
    promotions.delete(
        record
        for record in promotions.all()
        if record.is_finished
        and not any(
            (store.runs / each).exists() for each in (record.run_id, *record.included_run_ids)
        )
    )
    for folder in (store.home, store.batches, store.runs):
        with suppress(FileNotFoundError):
            named = ID_PATTERN.findall((folder / "latest.json").read_text(errors="replace"))
            if not (run_ids | batch_ids).isdisjoint(named):
                (folder / "latest.json").unlink()
                (folder / "latest-report.html").unlink()
    record_action(
        store.root, "prune", run_ids=sorted(run_ids), batch_ids=sorted(batch_ids), errors=errors
    )
