"""What an apply was asked for, and the commits and the checks that follow from that."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.project.config import ProcessSpec, Project, load_project
from ariadne_kit.project.masking import masked
from ariadne_kit.records.promotions import Promotion, Promotions
from ariadne_kit.repo import InheritedResult
from ariadne_kit.repo.branches import RUN_TRAILER
from ariadne_kit.repo.objects import result_ref
from ariadne_kit.repo.target import Target
from ariadne_kit.runtime import Redactor
from ariadne_kit.text import counted, short_id
from ariadne_kit.views.attempt import AttemptView

from ..records import Records
from .management import refusal


class ApplyOrder(Struct, frozen=True):
    """What `ariadne apply` was asked for."""

    runs: tuple[str, ...]
    verify: bool = False
    branch: str | None = None
    """A branch to make, in place of moving the current one."""


class PlannedCommit(NamedTuple):
    result: AttemptView
    included: tuple[InheritedResult, ...]
    """Its ancestors that neither the branch nor an earlier commit has, then the result itself."""

    @property
    def label(self) -> str:
        *ancestors, last = (each.task_id for each in self.included)
        if not ancestors:
            return last
        return f"{last} and {counted(len(ancestors), 'ancestor')} ({', '.join(ancestors)})"

    def own_record(self, record: Promotion) -> Promotion:
        """The record of an apply that this commit stopped, so that no other's history has it."""
        run_ids = tuple(each.run_id for each in self.included)
        return replace(record, run_id=self.result.run_id, included_run_ids=run_ids)


class PlannedChecks(NamedTuple):
    project: Project
    commands: tuple[ProcessSpec, ...]

    @classmethod
    def of(cls, project: Project, results: Sequence[AttemptView]) -> "PlannedChecks":
        """The project's checks, and the results' own.

        Not those of a result that another builds on, whose check may demand that a test fails.
        """
        outgrown = {ancestor.task_id for result in results for ancestor in result.ancestors}
        own = (project.tasks.get(each.task_id) for each in results if each.task_id not in outgrown)
        commands = [*project.config.verification.commands]
        for task in filter(None, own):
            commands += [spec for spec in task.verify or () if spec not in commands]
        return cls(project, tuple(commands))

    @property
    def lines(self) -> list[str]:
        redactor = Redactor(os.environ)
        return [masked(spec, redactor).display for spec in self.commands]


async def plan_commits(
    records: Records, target: Target, head: str, named: dict[str, AttemptView]
) -> tuple[PlannedCommit, ...]:
    """One for each named result: in the order given, but after those that it builds on."""
    commits: list[PlannedCommit] = []
    placed: set[str] = set()

    async def place(result: AttemptView) -> None:
        placed.add(result.run_id)
        ancestors = [a if a.run_id in named else records.as_revised(a) for a in result.ancestors]
        for ancestor in ancestors:
            if ancestor.run_id in named and ancestor.run_id not in placed:
                await place(named[ancestor.run_id])
        along = [
            ancestor
            for ancestor in ancestors
            if ancestor.run_id not in placed
            and await _still_needed(target, head, ancestor, records.promotions)
        ]
        placed.update(ancestor.run_id for ancestor in along)
        commits.append(PlannedCommit(result, (*along, result.as_inherited)))

    for result in named.values():
        if result.run_id not in placed:
            await place(result)
    return tuple(commits)


def plan_checks(root: Path, config: str, results: Sequence[AttemptView]) -> PlannedChecks:
    project = load_project(root, config, need_tasks=False)
    if not (checks := PlannedChecks.of(project, results)).commands:
        raise refusal(
            "PROMOTION_NO_CHECKS",
            "There are no checks to verify with. Nothing was changed.",
            f"Add `verification.commands` to {project.config_path}, or leave out --verify.",
        )
    return checks


async def _still_needed(
    target: Target, head: str, ancestor: InheritedResult, promotions: Promotions
) -> bool:
    name, trailer = f"{ancestor.task_id} ({ancestor.run_id})", f"{RUN_TRAILER}: {ancestor.run_id}"
    if promotions.discarding(ancestor.run_id):
        raise refusal(
            "DEPENDENCY_RESULT_DISCARDED",
            f"The result builds on that of {name}, which was discarded.",
            "Run the task again.",
        )
    if promotions.state(ancestor.run_id, applicable=True) == "reverted":
        run = short_id(ancestor.run_id)
        raise refusal(
            "DEPENDENCY_RESULT_REVERTED",
            f"The result builds on that of {name}, which was applied and then reverted.",
            f'To bring that back, name {run} too. To mend it: `ariadne revise {run} "COMMENT"`.',
        )
    applied = promotions.application(ancestor.run_id)
    if applied is None:
        is_pruned = not await target.has_commit(result_ref(ancestor.run_id))
        return not (is_pruned and await target.mentions(head, trailer))
    commit = applied.commit_of(ancestor.run_id) or applied.post_apply_revision
    commit = commit or ancestor.result_revision
    # After a rebase the commit is another, and after a squash so is its message.
    if (
        await target.contains(head, commit)
        or await target.mentions(head, trailer)
        or await target.has_change(head, ancestor)
        or await trio.to_thread.run_sync(promotions.branches.has_reformatted, commit)
    ):
        return False
    if not await application_of(target, promotions, ancestor.run_id):
        return True
    raise refusal(
        "DEPENDENCY_PROMOTION_NOT_ON_TARGET",
        f"The result builds on that of {name}, which was applied to {applied.target_branch} "
        "but is not in the history of this branch.",
        f"Bring it here with `git cherry-pick {commit[:12]}`, or switch to a branch that has it.",
    )


async def application_of(target: Target, promotions: Promotions, run_id: str) -> Promotion | None:
    """The apply that holds a result. One to a new branch is undone by deleting that branch."""
    applied = promotions.application(run_id)
    if applied and applied.new_branch and not await target.is_kept(applied.promotion_commit or ""):
        return None
    return applied
