"""Walks the history, tries each candidate as a task, and keeps those that prove sound."""

import os
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Literal, Protocol

import trio
from msgspec import Struct, field

from ariadne_kit.agent import Usage
from ariadne_kit.documents import Record, printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Task
from ariadne_kit.project.fingerprints import digest
from ariadne_kit.repo import remove_tree
from ariadne_kit.repo.past import PastCommit
from ariadne_kit.runtime import open_actor, open_nursery
from ariadne_kit.text import plain, shortened

from ..validation import Audit, Bench, TaskFault, edition_of, environment_of
from ..validation.imports import ImportReader
from .authors import WrittenPrompt, may_be_rewritten, write_prompt
from .changes import Candidate, Skip, classify, origin_of
from .commands import SuiteCommands
from .drafts import Draft, draft_task
from .ledger import Ledger
from .proof import prove

MOST_FAILURES_IN_A_ROW = 20
"""Far enough back, nothing runs in today's environment, and each try costs a preparation."""

_OnStep = Callable[[str], None]
_DOES_NOT_RUN = ("solution-fails", "preparation-failed", "not-run")


class MiningSettings(Struct, frozen=True, kw_only=True):
    revisions: str
    limit: int
    concurrency: int
    verify: str | None = None
    narrow: bool = False
    again: bool = False
    rewrite: str | None = None
    """The agent that writes the prompts."""


class Kept(Record, frozen=True, kw_only=True):
    """A task that was written. If its audit has a `code`, it is set aside."""

    id: str
    commit: str
    subject: str
    file: str
    vague_prompt: bool
    mended_tests: int
    kept_tests: int
    weak: str | None = None
    """Why its check is easy to fool, if it is."""
    audit: Audit
    prompt_by: str | None = None
    """The agent that wrote its prompt, if one did."""
    rewrite_failed: str | None = None
    usage: Usage | None = None
    """What that agent used, if it tells."""


class Dropped(Record, frozen=True, kw_only=True):
    commit: str
    subject: str
    code: str
    reason: str
    logs: str | None = None


class Skipped(Record, frozen=True, kw_only=True):
    commit: str
    subject: str
    code: Skip


class Mining(Struct, kw_only=True, rename="camel"):
    """What mining has found so far."""

    commits: int = 0
    kept: list[Kept] = field(default_factory=list)
    set_aside: list[Kept] = field(default_factory=list)
    """Sound, but not fair until someone edits them."""
    dropped: list[Dropped] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    """The commits that were no candidates."""
    ignored_by_git: bool = False
    """Whether Git ignores the whole folder of the tasks, so that they would not be committed."""
    stopped: Literal["limit", "end-of-history", "shallow-clone", "failures", "interrupted"] = (
        "interrupted"
    )


class MiningObserver(Protocol):
    def trying(self, name: str, step: str) -> None: ...

    def decided(self, name: str, verdict: Kept | Dropped) -> None: ...


class Miner:
    def __init__(
        self,
        bench: Bench,
        commands: SuiteCommands,
        settings: MiningSettings,
        observer: MiningObserver,
    ) -> None:
        self.found = Mining()
        """It is kept up to date, so it is also right after a cancellation."""
        self._bench, self._project, self._past = bench, bench.project, bench.past
        self._commands, self._settings, self._observer = commands, settings, observer
        self._imports = ImportReader(bench.past)
        environment = digest([environment_of(self._project.config, commands.specs), commands])[:32]
        self._ledger = Ledger(self._project, environment, again=settings.again)
        self._order: dict[str, int] = {}
        self._running = self._failures = 0
        self._one_ended = trio.Event()

    async def mine(self, commits: Iterator[PastCommit]) -> None:
        """Keep the newest commits that qualify, by never trying more than may still be kept."""
        async with open_nursery() as nursery:
            for task, commit in await trio.to_thread.run_sync(self._to_rescue):
                if not await self._has_room():
                    break
                self._order[commit.id] = len(self._order)
                self.found.commits += 1
                self._running += 1
                rescue = partial(self._rescue, task, commit)
                nursery.start_soon(self._decide, task.id, commit.id, commit.message, rescue)
            while await self._has_room():
                if not (candidate := await trio.to_thread.run_sync(self._next, commits)):
                    break
                self._running += 1
                full, job = candidate.commit, partial(self._try, candidate)
                nursery.start_soon(self._decide, full[:12], full, candidate.message, job)
        if len(self.found.kept) >= self._settings.limit:
            self.found.stopped = "limit"
        elif self._failures >= MOST_FAILURES_IN_A_ROW:
            self.found.stopped = "failures"
        else:
            self.found.stopped = "shallow-clone" if self._past.is_shallow else "end-of-history"

    async def _has_room(self) -> bool:
        while (wanted := self._settings.limit - len(self.found.kept)) > 0:
            if self._running < min(wanted, self._settings.concurrency):
                return self._failures < MOST_FAILURES_IN_A_ROW
            self._one_ended = trio.Event()
            await self._one_ended.wait()
        return False

    def _to_rescue(self) -> list[tuple[Task, PastCommit]]:
        """What an earlier run set aside, and an agent's words could make fair."""
        if not self._settings.rewrite:
            return []
        mined = ((task, origin_of(self._past, task)) for task in self._project.tasks.values())
        return [(task, at) for task, at in mined if at and may_be_rewritten(self._project, task)]

    async def _rescue(self, task: Task, commit: PastCommit, on_step: _OnStep) -> None:
        agent = self._settings.rewrite
        written = await write_prompt(self._bench, task, commit.message, agent, on_step)
        last = self._bench.receipts.revise(written.task, written.audit)
        self._record(commit.id, task.name, task.file, written, last.weak if last else None)

    def _next(self, commits: Iterator[PastCommit]) -> Candidate | None:
        for commit in commits:
            trio.from_thread.check_cancelled()
            if commit.id in self._order:  # Its task was rescued, and is counted already.
                continue
            self.found.commits += 1
            found = self._ledger.settled(commit.id) or classify(
                commit, self._project, self._past, self._imports
            )
            if isinstance(found, Candidate):
                self._order[commit.id] = len(self._order)
                return found
            skipped = Skipped(commit=commit.id, subject=_subject(commit.message), code=found)
            self.found.skipped.append(skipped)
        return None

    async def _decide(
        self, name: str, commit: str, message: str, job: Callable[[_OnStep], Awaitable[None]]
    ) -> None:
        async with open_actor(name):
            try:
                await job(partial(self._observer.trying, commit[:7]))
            except (TaskFault, AriadneError, OSError) as error:
                self._drop(commit, message, TaskFault.of(error))
        await trio.to_thread.run_sync(remove_tree, self._bench.staging / commit)
        self._running -= 1
        self._one_ended.set()

    async def _try(self, candidate: Candidate, on_step: _OnStep) -> None:
        bench, agent = self._bench, self._settings.rewrite
        draft = await draft_task(self._project, self._past, candidate)
        self._refuse_clash(draft)
        folder = bench.staging / candidate.commit
        proof = await prove(bench, self._commands, draft, folder, on_step)
        written = await write_prompt(bench, proof.task, candidate.message, agent, on_step)
        self._refuse_clash(draft)  # Others were tried meanwhile.
        edition = edition_of(self._project.root, written.task)
        draft.install(folder)
        bench.receipts.save(proof.validation.audited(written.audit, edition))
        self._failures = 0
        self.found.ignored_by_git = self._past.ignores(draft.file)
        self._ledger.keep(candidate.commit, draft)
        subject = draft.title or _subject(candidate.message)
        self._record(candidate.commit, subject, draft.file, written, proof.validation.weak)

    def _refuse_clash(self, draft: Draft) -> None:
        if os.path.lexists(draft.home) or draft.id in map(str.lower, self._project.tasks):
            raise TaskFault("exists", f"There is already a task or a folder named {draft.id}.")
        if twin := self._ledger.twin_of(draft):
            raise TaskFault("duplicate", f"It makes the same change as {twin}.")

    def _record(
        self, commit: str, subject: str, file: str, written: WrittenPrompt, weak: str | None
    ) -> None:
        task, required = written.task, written.task.required_tests
        kept = Kept(
            id=task.id,
            commit=commit,
            subject=subject,
            file=printable(file),
            vague_prompt=written.audit.code == "vague-prompt",
            mended_tests=len(required.mended) if required else 0,
            kept_tests=len(required.kept) if required else 0,
            weak=weak,
            audit=written.audit,
            prompt_by=written.author,
            rewrite_failed=written.trouble,
            usage=written.usage,
        )
        if not written.trouble:
            self._bench.forget(task.id)
        found = self.found.set_aside if written.audit.code else self.found.kept
        found.append(kept)
        found.sort(key=lambda each: self._order[each.commit])
        self._observer.decided(commit[:7], kept)

    def _drop(self, commit: str, message: str, problem: TaskFault) -> None:
        dropped = Dropped(
            commit=commit,
            subject=_subject(message),
            code=problem.code,
            reason=problem.message,
            logs=problem.logs,
        )
        self._failures += problem.code in _DOES_NOT_RUN
        if not problem.says_nothing_of_task:
            self._ledger.drop(commit)
        self.found.dropped.append(dropped)
        self.found.dropped.sort(key=lambda each: self._order[each.commit])
        self._observer.decided(commit[:7], dropped)


def _subject(message: str) -> str:
    return shortened(plain(message).strip().partition("\n")[0], 100)
