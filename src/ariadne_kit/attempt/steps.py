"""An attempt, top to bottom: workspace, prepare, agent, capture, verify, policies, record."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

import trio

from ariadne_kit.errors import AriadneError
from ariadne_kit.records.events import AttemptPhase, Phase
from ariadne_kit.records.run import Attention, RunRecord
from ariadne_kit.records.store import Store
from ariadne_kit.repo import Snapshot, make_workspace
from ariadne_kit.runtime import Actor, current_actor, limit_winding_down
from ariadne_kit.sandbox import LimitPassed

from .agents import run_agent
from .attention import needs_attention
from .checking import run_checks
from .commands import Commands
from .doubt import check_beyond_doubt
from .exhibits import ExhibitCollector
from .findings import Findings
from .machine import watch_machine
from .preparing import Preparer, recipe_of
from .recording import finished_record, running_record
from .request import AttemptRequest
from .sandboxing import sandbox_notes

# How long a cancelled attempt may take, beyond the grace period, to save what the agent did.
_WIND_DOWN_SECONDS = 60
# Removing a worktree with a large `node_modules/` on a slow disk.
_CLOSE_SECONDS = 300


async def run_attempt(request: AttemptRequest) -> RunRecord:
    """Run as an actor that winds down. The record is also on disk when this returns it.

    Whatever goes wrong is an outcome, except OSError from writing the record itself.
    """
    store = Store(Path(request.root))
    with ExitStack() as logs:
        attempt = _Attempt(request, logs)
        record = running_record(request, attempt.findings, attempt.commands.redactor)
        store.write_run(record)
        await attempt.run()
    record = finished_record(record, request, attempt.findings, attempt.workspace.record)
    await trio.to_thread.run_sync(store.write_run, record)
    return record


class _Attempt:
    def __init__(self, request: AttemptRequest, logs: ExitStack) -> None:
        self.request = request
        self.actor = current_actor()
        recipe = recipe_of(request.config)
        self.workspace = make_workspace(Path(request.root), request.workspace, recipe)
        self.commands = Commands(request, self.workspace, logs)
        self.findings = Findings(request, self.commands.observed, self.commands.redactor)
        # Not a method, which would tie the preparer back to this object. Such a circle, with all
        # that the attempt has found, would stay in memory until the next full garbage collection.
        self.enter = partial(_enter, request, self.findings, self.actor)
        self.preparer = Preparer(self.commands, self.findings, partial(self.enter, "preparing"))

    async def run(self) -> None:
        findings = self.findings
        grace = self.request.config.execution.termination_grace_ms / 1000
        try:
            with limit_winding_down(grace + _WIND_DOWN_SECONDS) as winding_down:
                async with (
                    watch_machine(self.workspace, findings),
                    self.commands.sandbox.opened(),
                    self.preparer.services(),
                ):
                    with suppress(LimitPassed):
                        await self.steps()
                await self.note_attention()
            findings.cut_short |= winding_down.cancelled_caught
        except Exception as error:
            findings.note_error(error)
        finally:
            findings.note_sandbox(self.commands.sandbox, cancelled=bool(self.actor.cancel_reason))
            skipped = self.request.verification[len(findings.verification) :]
            findings.skip_verification([self.commands.display(spec) for spec in skipped])
            self.enter("workspace_cleanup")
            passed = findings.settle() == "passed"
            with trio.move_on_after(_CLOSE_SECONDS, shield=True) as closing:
                await self.workspace.close(passed=passed)
            if closing.cancelled_caught:
                findings.warnings.append(
                    f"Its workspace was not removed within {_CLOSE_SECONDS} s. "
                    "Use `ariadne worktree clean`."
                )
            findings.warnings += [*self.workspace.warnings, *self.commands.warnings]
            if findings.sandbox:
                notes = sandbox_notes(self.request, findings.sandbox, passed=passed)
                findings.warnings += map(" ".join, notes)

    async def steps(self) -> None:
        findings, workspace = self.findings, self.workspace
        self.enter("workspace_creating")
        with self.actor.interruptible():
            await workspace.create()
        if self.actor.cancel_reason:
            findings.cut_short = True
            return
        findings.reach("workspace_ready")
        if not await self.preparer.for_agent():
            return
        prepared = bool(findings.preparation_rounds)
        before = findings.noted(await workspace.baseline(prepared=prepared))
        draft = await workspace.lay_draft()
        await workspace.lay_overlay()
        may_verify = await self.work()
        with self.blaming_wreckage():
            await workspace.lift_overlay()
            after = await self.capture(before)
            findings.is_unrevised = draft is not None and after.tree == draft
            await self.keep_exhibits()
            await self.check_protected_files()
            if workspace.interference:
                findings.blame("infra_failed", "ATTEMPTS_COLLIDED", workspace.interference)
                return
            if not may_verify or not self.request.verification:
                return
            if self.actor.cancel_reason:
                findings.cut_short = True
                return
            if checked := await self.preparer.for_check(after):
                await self.verify(checked)

    async def work(self) -> bool:
        """Run the agent, and say whether there is any point in verifying."""
        if not self.request.agent:
            from ariadne_kit.repo.sealed import SealedWorkspace

            seal = self.request.workspace.seal
            if seal and seal.change and isinstance(self.workspace, SealedWorkspace):
                await self.workspace.lay_patch(seal.change)
            return True
        self.enter("agent_running")
        run = self.findings.agent = await run_agent(self.request.agent, self.commands)
        self.findings.reach("agent_finished")
        if run is None or run.outage or run.process.cleanup.error:
            return False
        return run.process.status not in ("spawn-failed", "interrupted")

    async def capture(self, before: Snapshot) -> Snapshot:
        self.enter("capturing_changes")
        after = self.findings.noted(await self.workspace.snapshot())
        self.findings.by_agent = await self.workspace.compare(before, after)
        (folder := self.commands.artifacts).mkdir(parents=True, exist_ok=True)
        self.findings.capture = await self.workspace.capture(
            before, after, folder, self.commands.redactor.redact
        )
        return after

    async def keep_exhibits(self) -> None:
        request, changes = self.request, self.findings.by_agent.changes
        if request.keep_exhibits and request.task.benchmark:
            forbidden, redactor = request.config.checks.forbidden_files, self.commands.redactor
            files = ExhibitCollector(Path(request.root), self.workspace.path, forbidden, redactor)
            context = request.task.benchmark.context_files
            await trio.to_thread.run_sync(files.save, changes, context, request.artifacts)

    async def check_protected_files(self) -> None:
        if protection := self.commands.protection():
            preparation = self.request.config.execution.worktree.preparation.commands
            changes, checks = self.findings.by_agent.changes, self.request.verification
            self.findings.breaches = await trio.to_thread.run_sync(
                protection.breaches, self.workspace, changes, preparation, checks
            )

    async def verify(self, checked: Snapshot) -> None:
        findings, seal = self.findings, self.request.workspace.seal
        is_watched = self.request.workspace.watches_files

        async def see_what_checks_did() -> None:
            nonlocal is_watched
            if is_watched:
                is_watched = False
                findings.reach("collecting_trace")
                final = findings.noted(await self.workspace.snapshot())
                findings.by_verification = await self.workspace.compare(checked, final)

        async def lay_solution() -> bool:
            await see_what_checks_did()
            with suppress(AriadneError):  # The reference may no longer fit its base.
                return bool(seal and await self.preparer.for_check(checked, patch=seal.solution))
            return False

        self.enter("verifying")
        reference = lay_solution if seal and seal.solution else None
        afresh = partial(self.preparer.for_check, checked)
        check = partial(run_checks, self.commands, findings, afresh, reference)
        await check_beyond_doubt(self.request, findings, check, afresh)
        await see_what_checks_did()

    async def note_attention(self) -> None:
        request, redact = self.request, self.commands.redactor.redact_text
        if (request.agent or request.regrades) and self.findings.capture:
            flags = needs_attention(request, self.findings, self.workspace)
            reads_files = bool(self.findings.by_agent.changes)
            found = await trio.to_thread.run_sync(list, flags) if reads_files else flags
            self.findings.attention = [Attention(f.code, redact(f.message)) for f in found]

    @contextmanager
    def blaming_wreckage(self) -> Iterator[None]:
        """Files that the agent left unusable are its failure, and earn it no second try."""
        try:
            yield
        except Exception as error:
            if not (self.request.agent and self.workspace.is_wrecked(error)):
                raise
            message = f"The agent left its workspace unusable: {AriadneError.of(error).message}"
            self.findings.blame("agent_failed", "WORKSPACE_WRECKED", message)


def _enter(request: AttemptRequest, findings: Findings, actor: Actor, phase: Phase) -> None:
    if phase.startswith("workspace") and request.workspace.strategy == "shared":
        return
    findings.reach(phase)
    actor.emit(AttemptPhase(task_id=request.task.id, run_id=request.run_id, phase=phase))
