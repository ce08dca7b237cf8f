"""Batches that no task file describes: a task given as a prompt, and the revision of a result."""

import os
import re
import textwrap
from pathlib import Path

from msgspec.structs import replace

from ariadne_kit.attempt.feedback import evidence_of
from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import Project, Task, load_project
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.briefs import BRIEF_VERSION, Brief, Revision, read_brief
from ariadne_kit.repo import Conflict, InheritedResult, find_checkout
from ariadne_kit.repo.objects import result_exists
from ariadne_kit.repo.target import Target
from ariadne_kit.runtime import Redactor
from ariadne_kit.text import listed, plain, short_id, shortened
from ariadne_kit.views.attempt import AttemptView

from ..records import Records
from .launch import Launch, StartingPoint, launch_workflow

_NO_FILE = "--prompt"
_CONFLICTS = {
    "modify-delete": "one side deleted it, and the other's version is there",
    "path": "the sides put different things there, of which only one is there now",
}
_BOTH_CHANGED = "both sides changed it; unless it is binary, it has conflict markers"


def load_briefed(root: Path, config: str | None, brief: Brief | None) -> Project:
    """The project, with the brief's task among its own."""
    project = load_project(root, config, need_tasks=brief is None)
    if brief is None:
        return project
    if brief.prompt is None:  # A revision has its agent, and what it builds on, from the attempt.
        task = replace(project.task(brief.task_id), depends_on=(), agent=None)
    else:
        task = Task(id=brief.task_id, name=_title(brief.prompt), file=_NO_FILE, prompt=brief.prompt)
    return replace(project, tasks={**project.tasks, task.id: task})


def launch_prompt(root: Path, config: str | None, prompt: str, overrides: Overrides) -> Launch:
    prompt = _as_text(prompt, "--prompt")
    if not prompt:
        raise AriadneError("USAGE", "--prompt is empty.", correction="Say what the agent is to do.")
    words = re.findall(r"[a-z0-9]+", _title(prompt).lower())
    task_id = "-".join(["prompt", *words[:4]])[:40].rstrip("-")
    brief = Brief(schema_version=BRIEF_VERSION, task_id=task_id, prompt=prompt)
    return launch_brief(root, config, brief, overrides)


def launch_revision(
    records: Records,
    run: str,
    comment: str,
    overrides: Overrides,
    *,
    keep_base: bool,
    config: str | None,
) -> Launch:
    old = records.attempt(run)
    earlier = read_brief(records.store, old.batch_id) if old.batch_id else None
    comments = earlier.revision.comments if earlier and earlier.revision else ()
    comment = _as_text(comment, "The comment")
    brief = Brief(
        schema_version=BRIEF_VERSION,
        task_id=old.task_id,
        prompt=earlier.prompt if earlier else None,
        revision=Revision(run_id=old.run_id, comments=(*comments, comment), keep_base=keep_base),
    )
    return launch_brief(records.root, config or old.record.project.config_path, brief, overrides)


def launch_brief(root: Path, config: str | None, brief: Brief, overrides: Overrides) -> Launch:
    """Raises AriadneError, and writes no record."""
    project, start = load_briefed(root, config, brief), None
    if revision := brief.revision:
        records = Records(project.root)
        old = records.attempt(revision.run_id)
        start = _starting_point(records, old, revision)
        overrides = replace(
            overrides,
            agent=overrides.agent or (old.agent if old.agent in project.config.agents else None),
            isolation="worktree" if start.commit else "shared",
            allow_dirty_base=overrides.allow_dirty_base or revision.keep_base,
        )
    return replace(launch_workflow(project, [brief.task_id], overrides), brief=brief, start=start)


def _title(prompt: str) -> str:
    """Its first line, without the marks that Markdown or `gh issue view` put before a title."""
    line = Redactor(os.environ).redact_text(plain(prompt.partition("\n")[0]))
    return shortened(re.sub(r"^(#+ |title:)", "", line), 72) or "A prompt"


def _as_text(words: str, name: str) -> str:
    if "\0" in words:
        raise AriadneError("USAGE", f"{name} is not text: it holds a NUL byte.")
    return printable(words).replace("\r\n", "\n").strip()


def _starting_point(records: Records, old: AttemptView, revision: Revision) -> StartingPoint:
    root, workspace = records.root, old.record.workspace
    _check_revisable(old)
    if not workspace or old.record.ran_in_checkout or not (checkout := find_checkout(root)):
        return StartingPoint(words=_words(old, revision, "Its work is in the working tree."))
    gains = records.promotions.gains_since(workspace.source_revision)
    commit, inherited = workspace.source_revision, old.ancestors
    if not revision.keep_base:
        commit = gains.head
        inherited = tuple(
            each for each in map(records.as_revised, inherited) if each.run_id not in gains.applied
        )
    assert commit is not None
    is_landed = old.run_id in gains.applied and not revision.keep_base
    own = []
    if old.revision and not is_landed:
        own = [
            InheritedResult(task_id=old.task_id, run_id=old.run_id, result_revision=old.revision)
        ]
    for each in (*inherited, *own):
        if not result_exists(root, each.run_id, each.result_revision):
            raise _refusal(
                f"The result of {each.task_id} ({each.run_id}) was discarded or pruned.",
                f"Start afresh with `ariadne rerun {old.batch_id} --task {old.task_id}`.",
            )
    target = Target(checkout)
    below, merged = target.merge(commit, inherited), target.merge(commit, [*inherited, *own])
    if ancestor := below.conflicting:
        raise _refusal(
            f"It builds on the result of {ancestor.task_id}, which conflicts with the branch in "
            f"{listed([each.path for each in below.conflicts])}.",
            f"First `ariadne revise {short_id(ancestor.run_id)}`, or else add --keep-base.",
        )
    if is_landed or (own and merged.tree == below.tree):
        words = _words(old, revision, "Its work is already committed.")
        return StartingPoint(commit=commit, inherited=inherited, words=words)
    where = "It changed nothing."
    if own:
        where = "Its work is in the working tree, uncommitted. What you leave there replaces it."
    return StartingPoint(
        commit=commit,
        inherited=inherited,
        draft=old.revision,
        revises=(*old.revises, old.run_id),
        conflicts=tuple(each.path for each in merged.conflicts),
        words=_words(old, revision, where, merged.conflicts),
    )


def _check_revisable(old: AttemptView) -> None:
    if old.status == "running":
        raise _refusal(f"{old.run_id} is still running.", "Wait for it, or use `ariadne cancel`.")
    if old.trial:
        raise _refusal(f"{old.run_id} is a trial, which measures an agent without help.", None)
    if old.record.workspace is None:
        raise _refusal(
            f"{old.run_id} ended before it had recorded where it worked.",
            f"Go on with `ariadne resume {old.batch_id}`.",
        )


def _refusal(message: str, correction: str | None) -> AriadneError:
    code = ExitCode.PROMOTION
    return AriadneError("RESULT_NOT_REVISABLE", message, correction=correction, exit_code=code)


def _words(
    old: AttemptView, revision: Revision, where: str, conflicts: tuple[Conflict, ...] = ()
) -> str:
    """What follows the task's prompt. The reviewer's newest comment comes last."""
    troubles = []
    if conflicts:
        paths = (f"- {c.path}: {_CONFLICTS.get(c.category, _BOTH_CHANGED)}" for c in conflicts)
        troubles += [
            "The branch has moved since, and conflicts with that work. Resolve each conflict so "
            "that the intent of both sides is kept, and leave no markers:",
            "\n".join(paths),
            f"`git show {old.revision}` shows that work as it was.",
        ]
    if (result := old.record.result) and result.failures:
        failures = " ".join(failure.message for failure in result.failures)
        troubles += [f"It did not pass. {failures}", evidence_of(result)]
    checked = next((p.verification for p in reversed(old.promotions) if p.verification), None)
    if checked and checked.outcome not in (None, "passed", "interrupted"):
        failure = f"When it was to be merged with other work, the checks failed. {checked.failure}"
        troubles += [failure, checked.evidence or ""]
    *earlier, newest = revision.comments
    if not newest and not troubles:
        raise AriadneError(
            "USAGE",
            f"Say what is to change: {old.task_id} passed, and has no conflict to resolve.",
            correction=f'ariadne revise {short_id(old.run_id)} "COMMENT"',
        )
    parts = ["## Revise the earlier attempt", f"This task was attempted before. {where}"]
    if old.last_words:
        parts += ["That attempt ended by saying:", textwrap.indent(old.last_words, "> ")]
    parts += troubles
    if said := "\n\n".join(filter(None, earlier)):
        parts += ["### What the reviewer said of earlier attempts", said]
    if newest:
        parts += ["### What the reviewer says now", newest]
    return "\n\n".join(filter(None, parts))
