"""What applying results would commit. Confirming lands exactly that, or nothing."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from msgspec.structs import replace

from ariadne_kit.app.review.apply import ApplyFailed, apply_results
from ariadne_kit.app.review.plan import ApplyOrder
from ariadne_kit.app.review.preview import ApplyPreview, preview_apply
from ariadne_kit.errors import AriadneError
from ariadne_kit.text import listed

from ..descriptions import attention_lines
from ..look import (
    BLANK,
    Line,
    change_lines,
    command_line,
    error_lines,
    facts,
    heading,
    marked,
    styled,
)
from ..page import Keys, Offers, ReadingPage, TextPage, key
from ..workbench import on_trio
from .plan import ask_to_revise


class ApplyPage(ReadingPage[ApplyPreview]):
    about = (
        "Each result, with the unapplied results that it builds on, becomes one commit. All land, "
        "or none. If the branch or a result changes after this preview, nothing is applied."
    )
    BINDINGS: ClassVar[Keys] = [
        key("space", "acknowledge", "accept risks", "Accept the risks that are listed"),
        key("enter", "apply", "apply", "Make the commits"),
        key("v", "verify", "verify", "Whether the checks must first pass on the combination"),
        key("n", "branch", "new branch", "Commit to a new branch, and leave the checkout alone"),
        key("m", "revise", "revise", "Have the agent resolve the conflict"),
        key("x", "leave_out", "leave it out", "Go on without the result that conflicts"),
    ]
    # What is confirmed must be what was read, so only `r` makes a new preview.
    follows_records = False
    crumb = "Apply"

    def __init__(self, run_ids: Sequence[str]) -> None:
        super().__init__()
        self.order = ApplyOrder(tuple(run_ids), verify=len(run_ids) > 1)
        self._accepted: tuple[str, ApplyOrder] | None = None
        """The preview whose risks were accepted."""
        self._stop: Callable[[], None] | None = None

    async def load(self) -> ApplyPreview:
        try:
            return await on_trio(lambda: preview_apply(self.bench.root, self.order))
        except AriadneError as error:
            if error.code != "PROMOTION_NO_CHECKS":
                raise
        self.say("There are no checks to verify with.", "warning")
        self.order = replace(self.order, verify=False)
        return await self.load()

    def show(self, loaded: ApplyPreview) -> None:
        if conflict := loaded.conflict:
            self.pager.show([*error_lines(conflict), *_conflict_lines(loaded)])
            return
        changes, tasks = loaded.preflight.changes, [each.task_id for each in loaded.included]
        lines = [Line(f"Commit {listed(tasks)} to {loaded.destination}?", "bold yellow"), BLANK]
        if loaded.risks or loaded.flagged:
            lines.append(_box(self._is_accepted(loaded), "I accept these risks (Space)"))
            for result in loaded.flagged:
                lines += attention_lines(result.attention, result.last_words, result.task_id)
            lines += [*(marked("warning", risk.message) for risk in loaded.risks), BLANK]
        lines.append(marked("passed", "It applies without conflict."))
        if loaded.was_checked:
            lines.append(marked("passed", "The branch will hold the very files that were checked."))
        lines.append(_box(loaded.checks is not None, "Run the checks on it first (v)"))
        lines += map(command_line, loaded.checks.lines if loaded.checks else ())
        if loaded.commits[1:]:
            lines += heading("A commit each, in this order")
            lines += (Line(c.label, lead=f"  {n}. ") for n, c in enumerate(loaded.commits, 1))
        lines += [*change_lines(changes), BLANK]
        lines += facts(
            ("Onto", f"{loaded.source.branch or 'HEAD'} at {loaded.head[:12]}"),
            ("Includes", ", ".join(tasks)),
            ("Fingerprint", loaded.fingerprint[:16]),
        )
        self.pager.show(lines)

    def _is_accepted(self, preview: ApplyPreview) -> bool:
        return self._accepted == (preview.fingerprint, preview.order)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "back" and self._stop:
            return True
        # A new branch is the way around a dirty checkout, and its name may be what is refused.
        if action == "branch" and self.problem and not self.has_class("asking"):
            return True
        return super().check_action(action, parameters)

    def offers(self) -> Offers:
        preview = self.current
        is_clean = not preview.conflict
        return {
            **dict.fromkeys(("apply", "verify", "branch"), is_clean),
            "acknowledge": is_clean and (preview.risks or preview.flagged),
            "leave_out": preview.without_conflicting,
            # An agent meets a conflict only once the other side has landed.
            "revise": preview.conflict and not preview.without_conflicting,
        }

    def action_back(self) -> None:
        return self._stop() if self._stop else super().action_back()

    def action_acknowledge(self) -> None:
        accepted = (self.current.fingerprint, self.current.order)
        self._accepted = None if self._accepted == accepted else accepted
        self.repaint()

    def action_verify(self) -> None:
        self._change(replace(self.order, verify=not self.order.verify))

    def action_branch(self) -> None:
        def use(name: str) -> None:
            self._change(replace(self.order, branch=name.strip() or None))

        self.ask("New branch (none for this one):", use, self.order.branch or "")

    def _change(self, order: ApplyOrder) -> None:
        self.order, self.loaded = order, None  # Enter must wait for the new preview.
        self.reload()

    def action_leave_out(self) -> None:
        self._change(replace(self.order, runs=self.current.without_conflicting))

    def action_revise(self) -> None:
        if culprit := self.current.preflight.conflicting:
            ask_to_revise(self, culprit.run_id)

    def action_apply(self) -> None:
        preview = self.current
        if (preview.risks or preview.flagged) and not self._is_accepted(preview):
            self.say("Read the risks, and accept them with Space.", "warning")
            return
        root, order, fingerprint = self.bench.root, preview.order, preview.fingerprint

        def started(stop: Callable[[], None]) -> None:
            self._stop = stop if order.verify else None

        async def apply() -> None:
            try:
                applied = await on_trio(
                    lambda: apply_results(root, order, fingerprint=fingerprint), started
                )
            except InterruptedError:
                self.say("Stopped.", "warning")
                return self._change(order)
            finally:
                self._stop = None
            for warning in applied.warnings:
                self.bench.warn(warning)
            return self.close(" ".join(filter(None, (applied.headline, applied.verified))))

        self.act("Running the checks. Esc stops them" if order.verify else "Applying", apply)

    def refused(self, error: AriadneError) -> None:
        lines = error_lines(error)
        if isinstance(error, ApplyFailed) and (failure := error.promotion.failure):
            lines += _conflict_lines(error)
            if (found := error.promotion.verification) and found.evidence:
                lines += [BLANK, *map(Line, found.evidence.splitlines())]
            if failure.manual_recovery_required:
                lines += heading("To put the checkout right")
                lines += map(command_line, failure.recovery_commands)
        self.open(TextPage("Not applied", lines))
        self.loaded = None


def _box(is_ticked: bool, words: str) -> Line:
    return Line(words, "bold", ("[x] ", "bold green") if is_ticked else ("[ ] ", "bold"))


def _conflict_lines(of: ApplyPreview | ApplyFailed) -> list[Line]:
    conflicts = of.preflight.conflicts if isinstance(of, ApplyPreview) else of.promotion.conflicts
    lines = [marked("failed", styled(c.path, "  ", (c.category, "dim"))) for c in conflicts or ()]
    return [*heading("Conflicts"), *lines] if lines else []
