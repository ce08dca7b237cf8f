"""Gathers, on the machine that has the project, all that its trials are made from."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import HIDDEN_SUFFIX, Project, Task, TestSide
from ariadne_kit.project.fingerprints import digest
from ariadne_kit.records.store import Store
from ariadne_kit.repo import Layer, Seal
from ariadne_kit.repo.past import Past
from ariadne_kit.text import listed

from .launch import Launch, changed_since
from .setups import Setups

if TYPE_CHECKING:
    from ariadne_kit.repo.seal_inputs import SealInputs


class Sealer:
    """Reads each base and each task's hidden files once, so later edits do not reach a batch."""

    def __init__(self, project: Project, head: str | None = None) -> None:
        """`head` is what a task without a `base` starts from: by default, HEAD."""
        self.project = project
        self._head = head or "HEAD"
        self._lock = trio.Lock()
        self._inputs: SealInputs | None = None
        self._spellings = functools.cache(functools.partial(_spellings, project.root))
        self._withheld = self._spellings(project.config.tasks.directory).union(
            *map(self._answers, project.tasks.values())
        )
        self.setups = Setups(project, self._withheld)
        self._commits: dict[str, str] = {}
        self._bases: dict[tuple[str, frozenset[str]], Seal] = {}
        self._hidden: dict[str, str | None] = {}

    async def seal(
        self,
        task: Task,
        *,
        serves: Task | None = None,
        after: Sequence[tuple[str, Path]] = (),
        change: Path | None = None,
    ) -> Seal:
        """Raises AriadneError.

        A dependency without a base has that of the task that it `serves`. `after` has the id and
        the patch of each task whose change comes first. `change` takes an agent's place.
        """
        async with self._lock:
            inputs = await self._open()
            commit = await self._commit(serves if serves and not task.base else task)
            key = (commit, self._answers(task) - self._withheld)
            if key not in self._bases:
                self._bases[key] = await inputs.seal(commit, self._withheld | key[1])
            if (folder := task.hidden_files) and folder not in self._hidden:
                self._hidden[folder] = await self._pack_hidden(inputs, task, folder)
        side = task.test_side or TestSide()
        # Checks turn to the reference when a kept test fails, or a hidden one is skipped.
        may_need_it = task.required_tests or task.hidden_files
        solution = self.project.root / task.solution if task.solution and may_need_it else None
        return replace(
            self._bases[key],
            test_side=side.paths,
            not_test_side=side.product,
            removed=side.deleted,
            hidden=self._hidden[folder] if folder else None,
            layers=tuple([Layer(task_id, await inputs.patch(patch)) for task_id, patch in after]),
            change=await inputs.patch(change) if change else None,
            solution=await inputs.patch(solution) if solution and solution.is_file() else None,
        )

    async def _pack_hidden(self, inputs: "SealInputs", task: Task, folder: str) -> str | None:
        root = self.project.root
        if missing := await self._missing_files(task):
            raise AriadneError(
                "TASK_INCOMPLETE",
                f"The task {task.id} lacks {listed(missing)}, so its verdicts would be wrong.",
                source=task.file,
                correction="Restore what is missing (Git may be ignoring it where the task was "
                "mined), or remove the task and run `ariadne tasks mine --again`."
                if task.test_side
                else "Run `ariadne tasks upgrade`, which takes it from the task's commit.",
            )
        # The code under test has no need to know which tests decide.
        listing = task.required_tests.file if task.required_tests else None
        return await inputs.hidden(
            root / folder,
            without=[root / listing] if listing else [],
            suffix=HIDDEN_SUFFIX if task.test_side else "",
        )

    async def _missing_files(self, task: Task) -> list[str]:
        if not (task.test_side or task.metadata):  # It was not mined, so nothing lists them.
            return []
        from ariadne_kit.benchmark.mining.upgrade import missing_files

        past = await Past.of(self.project.root)
        return await trio.to_thread.run_sync(missing_files, self.project, past, task)

    def _answers(self, task: Task) -> frozenset[str]:
        """The paths that no trial may see."""
        required = task.required_tests.file if task.required_tests else None
        names = filter(None, (task.file, task.hidden_files, task.solution, required))
        return frozenset(path for name in names for path in self._spellings(name))

    async def _open(self) -> "SealInputs":
        from ariadne_kit.repo.seal_inputs import SealInputs

        if self._inputs is None:
            pointers = self.project.config.execution.worktree.lfs == "pointers"
            self._inputs = await SealInputs.open(self.project.root, lfs_pointers=pointers)
        return self._inputs

    async def _commit(self, task: Task) -> str:
        revision = task.base or self._head
        commit = self._commits.get(revision) or (await Past.of(self.project.root)).resolve(revision)
        if commit is None:
            raise missing_base(f"the task {task.id}", task.file, revision)
        if not self._commits:
            Store(self.project.root).prepare()  # It hides the cache from Git.
        self._commits[revision] = commit
        return commit


def missing_base(whose: str, file: str, revision: str | None) -> AriadneError:
    return AriadneError(
        "TASK_BASE_NOT_FOUND",
        f"The base of {whose} is not a commit of this repository.",
        source=file,
        field="base",
        value=revision,
        correction="Correct it, or fetch it: a shallow clone needs `git fetch --unshallow`.",
        exit_code=ExitCode.REPOSITORY,
    )


async def seal_trials(sealer: Sealer, launch: Launch) -> dict[str, str]:
    """Seal every task now, so that a fault is found before anything is spent.

    Returns a hash for each task. Raises AriadneError, also if a resumed batch had other hashes.
    """
    agents = launch.agents
    for agent in agents:
        await sealer.setups.overlay(agent)
    if launch.kind != "trials":
        return {}
    tasks, hashes = launch.project.tasks, {}
    for task_id, serves in dict.fromkeys((u.task_id, u.serves) for u in launch.units):
        seal = await sealer.seal(tasks[task_id], serves=tasks.get(serves or ""))
        if agents:
            await sealer.setups.overlay(agents[0], seal.base.commit)
        if serves is None or task_id not in hashes:
            hashes[task_id] = digest((seal.base.commit, seal.hidden))[:16]
    changed = [name for name, then in launch.seals.items() if hashes.get(name) != then]
    if changed and launch.relation:
        raise changed_since(
            launch.relation.source_batch_id,
            f"The base or the hidden files of {listed(changed)} have changed since that batch ran.",
        )
    return hashes


def _spellings(root: Path, name: str) -> frozenset[str]:
    """A path from the root, as it is written and where its links lead."""
    top, path = os.path.join(root, ""), os.path.join(root, name)
    paths = (os.path.normpath(path), os.path.realpath(path))
    return frozenset(each.removeprefix(top) for each in paths if each.startswith(top))
