"""The worktrees that attempts left behind, and cleaning them up."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from ariadne_kit.app.review.worktrees import (
    WorktreeRemoval,
    clean_worktrees,
    list_worktrees,
    preview_cleanup,
)
from ariadne_kit.errors import AriadneError
from ariadne_kit.text import ago, counted, short_id
from ariadne_kit.views.worktrees import WorktreeView

from ..look import BLANK, Line, Part, badge, facts, marked, styled
from ..page import ConfirmPage, Details, Keys, ListPage, Offers, TextPage, key
from ..panes import Column
from ..workbench import on_trio


class WorkspacesPage(ListPage[Sequence[WorktreeView], WorktreeView]):
    about = "Worktrees that are still on disk. Removing one leaves its result and its records."
    BINDINGS: ClassVar[Keys] = [
        key("d", "dry_run", "dry run", "Say what cleaning all would remove, and change nothing"),
        key("x", "clean_one", "clean", "Remove this one, after asking"),
        key("c", "clean_all", "clean all", "Remove all that are safe to remove, after asking"),
        key("enter,i", "inspect", "details", "Its details, on the whole screen"),
    ]
    columns = (
        Column("State"),
        Column("Task", flexible=True),
        Column("Made", spare=1),
        Column("Id", spare=2),
    )
    crumb, caption, identity = "Workspaces", "Workspaces", "workspace_id"

    def __init__(self, first: str | None = None) -> None:
        super().__init__()
        self._first = first

    def read(self) -> Sequence[WorktreeView]:
        return list_worktrees(self.bench.root)

    def show(self, loaded: Sequence[WorktreeView]) -> None:
        self.table.show(loaded, "No worktree is left on disk.")
        if self._first:
            self.table.choose(self._first)
            self._first = None

    def cells(self, item: WorktreeView) -> Sequence[Part]:
        made, run = ago(item.created_at), short_id(item.workspace_id)
        return badge(item.state), item.task_id or "?", (made, "dim"), (run, "dim")

    def describe(self, item: WorktreeView) -> Details:
        return item.title, facts(
            ("State", badge(item.state)),
            ("In use", "by a running attempt" if item.in_use else None),
            ("Problem", item.problem),
            ("Kept", item.why_kept),
            ("From", item.base),
            ("Path", item.path),
        )

    def offers(self) -> Offers:
        return dict.fromkeys(("dry_run", "clean_one", "clean_all", "inspect"), self.table.chosen)

    def action_dry_run(self) -> None:
        self._preview(None, confirm=False)

    def action_clean_all(self) -> None:
        self._preview(None, confirm=True)

    def action_clean_one(self) -> None:
        self._preview([self.item.workspace_id], confirm=True)

    def _preview(self, names: list[str] | None, *, confirm: bool) -> None:
        async def preview() -> None:
            plan = await asyncio.to_thread(preview_cleanup, self.bench.root, names)
            going = [step.workspace_id for step in plan if step.action == "remove"]
            known = {workspace.workspace_id: workspace for workspace in self.table.items}
            lines = [_step_line(step, known.get(step.workspace_id)) for step in plan]
            amount = counted(len(going), "worktree")
            if confirm and going:
                loss = Line("Files edited there since are lost. Results and records stay.")
                clean = partial(self._clean, going)
                lines += [BLANK, loss]
                self.open(ConfirmPage(f"Remove {amount}?", lines, "Removing", clean))
            else:
                verdict = Line(f"Cleaning would remove {amount}. Nothing was changed.", "bold")
                self.open(TextPage("Dry run", [verdict, BLANK, *lines]))

        self.act("Looking", preview)

    async def _clean(self, names: list[str]) -> str:
        """By name, so that one that has appeared since the preview is left alone."""
        outcomes = await on_trio(lambda: clean_worktrees(self.bench.root, names))
        done = f"Removed {counted(sum(each.gone for each in outcomes), 'worktree')}."
        if left := [f"{e.workspace_id}: {e.warning}" for e in outcomes if not e.gone]:
            raise AriadneError("WORKSPACE_CLEANUP_INCOMPLETE", "\n".join([done, *left]))
        return done


def _step_line(step: WorktreeRemoval, workspace: WorktreeView | None) -> Line:
    title = workspace.title if workspace else step.workspace_id
    if step.action == "skip":
        return marked("skipped", styled(f"keep {title}  ", (step.warning or "", "dim")))
    is_only_copy = workspace is not None and workspace.holds_unsaved_work
    risk = ("  It holds work that is in no result." if is_only_copy else "", "bold red")
    return marked("failed", styled(f"remove {title}", risk))
