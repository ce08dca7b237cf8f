"""`tasks mine`, `tasks validate` and `tasks upgrade`: sealed trials outside any batch."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Protocol, TypeVar

import trio
from msgspec.structs import replace

from ariadne_kit.attempt import AttemptRequest
from ariadne_kit.attempt.agents import prepare_agents
from ariadne_kit.benchmark.audit.strength import MutantSettings as MutantSettings, measure_strength
from ariadne_kit.benchmark.mining.authors import audit_task
from ariadne_kit.benchmark.mining.commands import SuiteCommands
from ariadne_kit.benchmark.mining.miner import (
    Miner,
    Mining,
    MiningObserver,
    MiningSettings as MiningSettings,
)
from ariadne_kit.benchmark.mining.upgrade import Upgrade, upgrade_task
from ariadne_kit.benchmark.validation import Bench, TaskFault, Validation, Validator, edition_of
from ariadne_kit.benchmark.validation.targets import ancestors_of, is_outdated
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import CURRENT_VERSION, AgentConfig, Project, Task
from ariadne_kit.project.plan import choose_agent
from ariadne_kit.records.events import Budget
from ariadne_kit.records.paths import HOME
from ariadne_kit.records.store import Store
from ariadne_kit.repo import remove_tree
from ariadne_kit.repo.inventory import remove_idle_folders, remove_stale_workspaces
from ariadne_kit.repo.locks import hold_lock
from ariadne_kit.repo.past import Past
from ariadne_kit.repo.support import check_worktree_support
from ariadne_kit.runtime import open_actor, open_nursery

from .run.requests import lone_request
from .run.sandboxes import require_sandbox
from .run.sealing import Sealer
from .tasks import is_for_trials

# Stands in for the project root, so that these trials' records are no part of its history.
_BENCH = f"{HOME}/cache/bench"
# For the commands of a holder that was just killed to be ended.
_LOCK_SECONDS = 5
_Outcome = TypeVar("_Outcome")


class ValidationObserver(Protocol):
    def trying(self, name: str, step: str) -> None: ...

    def checked(self, outcome: Validation | Upgrade) -> None: ...


async def mine_tasks(
    project: Project, settings: MiningSettings, observer: MiningObserver
) -> Mining:
    """If the current actor is cancelled, this winds down and gives what it has kept so far."""
    if project.config.source_version != CURRENT_VERSION:
        raise AriadneError(
            "CONFIG_VERSION_TOO_OLD",
            f"Mined tasks have keys that need version {CURRENT_VERSION} of the configuration.",
            source=project.config_path,
            field="version",
            correction=f"Write `version: {CURRENT_VERSION}`. `ariadne doctor` then says what "
            "else has to change.",
        )
    if settings.rewrite is not None:
        agent = choose_agent(project, settings.rewrite)
        await prepare_agents(project, [agent], Budget())
        settings = replace(settings, rewrite=agent)
    past = await _history(project)
    commits = await trio.to_thread.run_sync(past.commits, settings.revisions)
    commands = await SuiteCommands.choose(project, settings.verify, narrow=settings.narrow)
    async with _open_bench(project, past) as bench:
        miner = Miner(bench, commands, settings, observer)
        async with open_actor("mine"):
            await miner.mine(commits)
    return miner.found


def tasks_to_validate(project: Project, names: Sequence[str]) -> list[Task]:
    """With no names, every task that is made for trials. Raises AriadneError."""
    if names:
        return list({task.id: task for task in map(project.task, names)}.values())
    if tasks := list(filter(is_for_trials, project.tasks.values())):
        return tasks
    raise AriadneError(
        "TASK_NOT_FOUND",
        "No task has a `base`, `hiddenFiles` or a `solution`.",
        source=project.config.tasks.directory,
        correction="Make some with `ariadne tasks mine`, or name a task.",
        exit_code=ExitCode.NOT_FOUND,
    )


async def validate_tasks(
    project: Project,
    tasks: Sequence[Task],
    observer: ValidationObserver,
    *,
    repeats: int,
    concurrency: int,
    strength: MutantSettings | None = None,
) -> list[Validation]:
    """In the order of `tasks`. If the current actor is cancelled, only those that had ended."""

    async def validate(bench: Bench, task: Task) -> Validation:
        bench.forget(task.id)
        on_probe = partial(observer.trying, task.id)
        validator = Validator(bench, task, on_probe)
        validation = await validator.validate(repeats)
        is_sound, solved = validation.status == "valid", validator.solved
        try:
            if validation.code in (None, "no-solution") or solved:
                audit = await audit_task(project, bench.past, task)
                validation = validation.audited(audit, edition_of(project.root, task))
            if strength and is_sound and solved:
                found = await measure_strength(bench, task, solved, strength, on_probe)
                validation = replace(validation, strength=found)
        except (AriadneError, OSError) as error:
            if validation.status != "invalid":
                fault = TaskFault.of(error)
                validation = replace(
                    validation, status="unproven", code=fault.code, message=fault.message
                )
        bench.receipts.save(validation)
        if not validation.logs:
            bench.forget(task.id)
        observer.checked(validation)
        return validation

    return await _on_bench(project, "validate", tasks, validate, concurrency)


def tasks_to_upgrade(project: Project, names: Sequence[str]) -> list[Task]:
    """Those that an earlier release mined, of these or else of all. Raises AriadneError."""
    tasks = {task.id: task for task in map(project.task, names)} if names else project.tasks
    return list(filter(is_outdated, tasks.values()))


async def upgrade_tasks(
    project: Project,
    tasks: Sequence[Task],
    observer: ValidationObserver,
    *,
    verify: str | None,
    narrow: bool,
    concurrency: int,
) -> list[Upgrade]:
    """In the order of `tasks`. If the current actor is cancelled, only those that had ended."""
    if not tasks:
        return []

    async def upgrade(bench: Bench, task: Task) -> Upgrade:
        on_probe = partial(observer.trying, task.id)
        outcome = await upgrade_task(bench, task, on_probe, verify=verify, narrow=narrow)
        observer.checked(outcome)
        return outcome

    return await _on_bench(project, "upgrade", tasks, upgrade, concurrency)


async def _on_bench(
    project: Project,
    name: str,
    tasks: Sequence[Task],
    job: Callable[[Bench, Task], Awaitable[_Outcome]],
    concurrency: int,
) -> list[_Outcome]:
    waiting, ended = iter(tasks), dict[str, _Outcome]()

    async def work(bench: Bench) -> None:
        for task in waiting:
            async with open_actor(task.id):
                ended[task.id] = await job(bench, task)
            await trio.lowlevel.checkpoint()

    past = await _history(project)
    async with _open_bench(project, past) as bench, open_actor(name), open_nursery() as nursery:
        for _ in range(min(concurrency, len(tasks))):
            nursery.start_soon(work, bench)
    return [ended[task.id] for task in tasks if task.id in ended]


async def _history(project: Project) -> Past:
    past = await Past.of(project.root)
    if past.resolve("HEAD") is None:
        raise AriadneError(
            "WORKTREE_COMMIT_REQUIRED",
            "A trial starts from a commit, and this repository has none.",
            correction="Commit your files.",
            exit_code=ExitCode.WORKSPACE,
        )
    pointers = project.config.execution.worktree.lfs == "pointers"
    await check_worktree_support(project.root, lfs_pointers=pointers)
    return past


@asynccontextmanager
async def _open_bench(project: Project, past: Past) -> AsyncIterator[Bench]:
    store, bench = Store(project.root), project.root / _BENCH
    busy = AriadneError(
        "TASKS_BUSY",
        "Another `ariadne tasks` command is running in this project.",
        correction="Wait for it to end.",
        exit_code=ExitCode.REPOSITORY,
    )
    await require_sandbox(project)
    store.prepare()
    async with hold_lock(store.home / "locks" / "tasks.lock", wait=_LOCK_SECONDS, busy=busy):
        await _clear(bench)
        bench.mkdir(parents=True)
        sealer = Sealer(project)

        async def request(task: Task, by: AgentConfig | Path) -> AttemptRequest:
            after = ancestors_of(project, task)
            patches = [(each.id, project.root / each.solution) for each in after if each.solution]
            agent, patch = (None, by) if isinstance(by, Path) else (by, None)
            return await lone_request(
                sealer, task, agent=agent, patch=patch, after=patches, root=bench
            )

        try:
            yield Bench(project, past, bench / "drafts", request)
        finally:
            await remove_idle_folders(project.root)
            await _clear(bench)


async def _clear(bench: Path) -> None:
    """Also of what a command that was killed left behind."""
    if bench.exists():
        await remove_stale_workspaces(bench)
        await trio.to_thread.run_sync(remove_tree, bench)
