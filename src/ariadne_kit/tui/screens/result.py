"""One result: its files, what can be done with it, and how the task's other attempts differ."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from ariadne_kit.app.review.diffs import (
    FileComparison,
    compare_results,
    default_export_path,
    export_patch,
)
from ariadne_kit.app.review.discard import discard_result
from ariadne_kit.app.review.worktrees import list_worktrees
from ariadne_kit.errors import AriadneError
from ariadne_kit.text import short_id
from ariadne_kit.views.attempt import AttemptView
from ariadne_kit.views.diffs import summarise

from ..descriptions import DrawnDiff, attention_lines, draw_diffs, result_badge
from ..look import Line, Part, badge, change_size, dotted, heading, marked
from ..page import ConfirmPage, Details, Keys, ListPage, Offers, key
from ..panes import Column
from ..workbench import on_trio
from .apply import ApplyPage
from .diff import DiffPage
from .plan import REVISE_KEY, ask_to_revise
from .workspaces import WorkspacesPage


class Reviewed(NamedTuple):
    result: AttemptView
    diffs: Sequence[DrawnDiff]
    attempts: Sequence[AttemptView]
    has_workspace: bool
    since_applied: str | None


class ResultPage(ListPage[Reviewed, DrawnDiff]):
    about = "What one attempt changed, with secrets hidden. Applying and discarding ask first."
    BINDINGS: ClassVar[Keys] = [
        key("enter,d", "diff", "diff", "The file's diff, on the whole screen"),
        key("a", "apply", "apply", "Preview committing it to the current branch"),
        REVISE_KEY,
        key("x", "discard", "discard", "Let go of it and its worktree"),
        key("e", "export", "export", "Write its exact patch to a file"),
        key("c", "compare", "compare", "Compare it with the task's other attempts"),
        key("w", "workspace", "workspace", "Its worktree, if that was kept"),
        key("W", "app.warnings", "", "Warnings"),
    ]
    columns = (
        Column("File", flexible=True, is_path=True),
        Column("Lines"),
        Column("Change", spare=1),
    )
    crumb, caption, identity = "Result", "Files", "file.change.path"

    def __init__(self, run_id: str) -> None:
        super().__init__()
        self.run_id = run_id

    def read(self) -> Reviewed:
        records, before = self.bench.records, self.loaded
        result = records.attempt(self.run_id)
        is_known = before and before.result.changes == result.changes
        worktrees = list_worktrees(records.root)
        return Reviewed(
            result,
            before.diffs if before and is_known else draw_diffs(result),
            records.tries_of(result),
            any(each.workspace_id == f"ws-{self.run_id}" for each in worktrees),
            result.landing.since_applied,
        )

    def show(self, loaded: Reviewed) -> None:
        result, latest = loaded.result, next(reversed(loaded.result.promotions), None)
        self.crumb = f"Result of {result.task_id}"
        ancestors = ", ".join(each.task_id for each in result.ancestors)
        headline = dotted(
            result_badge(result),
            summarise(result.changes),
            f"attempt {result.number} of {len(loaded.attempts)}" if loaded.attempts[1:] else None,
            ancestors and f"builds on {ancestors}",
            f"revises {short_id(result.revises[-1])}" if result.revises else None,
            (short_id(result.run_id), "dim"),
        )
        lines = [Line(headline)]
        if result.ineligible_reason:
            lines.append(marked("warning", f"It cannot be applied. {result.ineligible_reason}"))
        if loaded.since_applied:
            lines.append(marked("warning", loaded.since_applied))
        if latest and latest.error:
            lines.append(marked("failed", f"The last apply: {latest.error}"))
        lines += (marked("warning", omission) for omission in result.omissions)
        lines += attention_lines(result.attention, result.last_words) if result.attention else []
        self.summary.show(lines)
        self.table.show(loaded.diffs, "No file is changed.")

    def cells(self, item: DrawnDiff) -> Sequence[Part]:
        return item.file.label, change_size(item.file), (item.file.change.change_type, "dim")

    def describe(self, item: DrawnDiff) -> Details:
        return item.file.label, item.lines

    def offers(self) -> Offers:
        result = self.current.result
        return {
            "diff": self.current.diffs,
            "apply": result.landing.can_be_applied,
            "revise": result.landing.can_be_revised,
            "discard": result.landing.can_be_discarded,
            "export": result.artifact and result.artifact.patch_artifact,
            "compare": len(self.current.attempts) > 1,
            "workspace": self.current.has_workspace,
        }

    def action_diff(self) -> None:
        self.open(DiffPage(self.current.result, self.table.cursor))

    def action_apply(self) -> None:
        self.open(ApplyPage([self.run_id]))

    def action_revise(self) -> None:
        ask_to_revise(self, self.run_id)

    def action_compare(self) -> None:
        self.open(ComparePage(self.current.result, self.current.attempts))

    def action_workspace(self) -> None:
        self.open(WorkspacesPage(f"ws-{self.run_id}"))

    def action_discard(self) -> None:
        task_id = self.current.result.task_id

        async def discard() -> str:
            await on_trio(lambda: discard_result(self.bench.root, self.run_id))
            return f"Discarded the result of {task_id}."

        lines = [
            Line("It can no longer be applied, and its worktree is removed."),
            Line("Its records and its patch stay, and your checkout is not touched."),
        ]
        question = f"Discard the result of {task_id}?"
        self.open(ConfirmPage(question, lines, "Discarding", discard))

    def action_export(self) -> None:
        self.ask("Export to:", self._export, default_export_path(self.current.result))

    def _export(self, path: str) -> None:
        root, result = self.bench.root, self.current.result

        async def export() -> None:
            try:
                written = await on_trio(lambda: export_patch(root, result, path.strip()))
            except AriadneError as error:
                if error.code != "EXPORT_TARGET_EXISTS":
                    raise
                self.say(f"{error.message} Choose another path.", "warning")
                self.ask("Export to:", self._export, path)
            else:
                self.say(f"Wrote {written}")

        self.act("Exporting", export)


class ComparedSide(NamedTuple):
    result: AttemptView
    diffs: dict[str, Sequence[Line]]


class ComparePage(ListPage[tuple[ComparedSide, ComparedSide], FileComparison]):
    about = "How two attempts at the task differ. Each diff is against the same starting point."
    BINDINGS: ClassVar[Keys] = [
        key("enter,i", "inspect", "both diffs", "Both diffs of the file, on the whole screen"),
        key("right_square_bracket", "other(1)", "other attempt", "Compare with the next attempt"),
        key("left_square_bracket", "other(-1)", "", "Compare with the previous attempt"),
    ]
    columns = (Column("Verdict"), Column("File", flexible=True, is_path=True))
    follows_records = False
    crumb, caption, identity = "Compare", "Files", "path"

    def __init__(self, result: AttemptView, attempts: Sequence[AttemptView]) -> None:
        super().__init__()
        self.result = result
        self.others = [each for each in attempts if each.run_id != result.run_id]
        self.other = max(0, sum(each.number < result.number for each in self.others) - 1)

    def read(self) -> tuple[ComparedSide, ComparedSide]:
        def side(result: AttemptView) -> ComparedSide:
            diffs = draw_diffs(result)
            return ComparedSide(result, {diff.file.change.path: diff.lines for diff in diffs})

        first, second = sorted((self.others[self.other], self.result), key=lambda r: r.number)
        return side(first), side(second)

    def show(self, loaded: tuple[ComparedSide, ComparedSide]) -> None:
        self.summary.show(
            [
                Line(
                    dotted((f"Attempt {r.number}", "bold"), badge(r.verdict), summarise(r.changes))
                )
                for r, _ in loaded
            ]
        )
        comparisons = compare_results(loaded[0].result, loaded[1].result)
        self.table.show(comparisons, "Neither has a result of its own to compare.")

    def cells(self, item: FileComparison) -> Sequence[Part]:
        if item.verdict in ("same", "different") or self.loaded is None:
            return badge(item.verdict), item.path
        holder = self.loaded[item.verdict == "only-second"].result
        return badge("different", f"only in {holder.number}"), item.path

    def describe(self, item: FileComparison) -> Details:
        lines: list[Line] = []
        for result, diffs in self.loaded or ():
            lines += heading(f"Attempt {result.number}")
            lines += diffs.get(item.path) or [Line("It left this file alone.", "dim")]
        return item.path, lines[1:]

    def offers(self) -> Offers:
        return {"other": len(self.others) > 1}

    def action_other(self, step: int) -> None:
        self.other = (self.other + step) % len(self.others)
        self.reload()
