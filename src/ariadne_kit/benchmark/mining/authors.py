"""Gives a proven task its prompt, from its commit or from an agent, and judges any task's."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import trio
from msgspec.structs import replace

from ariadne_kit.agent import Usage
from ariadne_kit.documents import decode_text, write_atomic
from ariadne_kit.project.config import Project, Task
from ariadne_kit.records.outcomes import UNSCORED
from ariadne_kit.repo.past import Past
from ariadne_kit.text import without_middle

from ..audit.edits import TaskChange, read_change
from ..audit.fairness import audit_prompt, framed, request_in
from ..audit.leaks import CUT, without_code
from ..audit.reliance import Reliance, find_reliance
from ..validation import Audit, Bench, Probe, Receipts, edition_of
from .changes import origin_of
from .drafts import with_keys
from .prompts import cleaned, request_from

SET_ASIDE, AUTHOR, VOUCHED = "setAside", "promptBy", "fair"
"""Keys of a task's `metadata`."""

_LONGEST_DIFF = 40_000
_BRIEF = """\
Write the report that a user of this project would have filed before the change below was made.

Another programmer will get your report and this folder, which does not have the change. Their work
must pass the tests below, which they cannot see.

- Say what goes wrong or is missing, and what should happen instead. Cover all that the tests check,
  with any exact text that they insist on.
- Do not say how to do it. Quote no code of the change, and name nothing private.
- Do not mention the tests or copy their cases. Make up your own examples.
- A list of the new public names and signatures will be added for you.

Change no file. Reply with the report alone, with a title as its first line.
"""


class WrittenPrompt(NamedTuple):
    task: Task
    audit: Audit
    author: str | None
    """The agent that wrote it, unless it is the commit's message."""
    trouble: str | None
    """Why the agent that was asked did not write it."""
    usage: Usage | None = None


async def write_prompt(
    bench: Bench, task: Task, message: str, agent: str | None, on_step: Callable[[str], None]
) -> WrittenPrompt:
    """Put the prompt into the task's file. Raises AriadneError and OSError."""
    change = await read_change(bench.project, bench.past, task)
    reliance = await trio.to_thread.run_sync(find_reliance, change)
    request = await trio.to_thread.run_sync(request_from, message, change)
    written = await trio.to_thread.run_sync(_judge, task, request, None, change, reliance)
    # No wording makes private details fair, so that would be money wasted.
    if agent and written.audit.code != "private-details":
        on_step("rewrite")
        asked = replace(task, prompt=await trio.to_thread.run_sync(_brief, request, change))
        probe = await bench.ask(asked, bench.project.config.agents[agent])
        if not (trouble := _trouble(probe)):
            report = without_code(cleaned(probe.reply, change.code), change.tests)
            written = await trio.to_thread.run_sync(_judge, task, report, agent, change, reliance)
        written = written._replace(trouble=trouble, usage=probe.result.usage)
    await trio.to_thread.run_sync(_store, bench.project.root, written)
    return written


def _store(root: Path, written: WrittenPrompt) -> None:
    task, audit = written.task, written.audit
    metadata = {k: v for k, v in (task.metadata or {}).items() if k not in (SET_ASIDE, AUTHOR)}
    if written.author:
        metadata[AUTHOR] = written.author
    if audit.code:
        edition = edition_of(root, task)
        metadata[SET_ASIDE] = {"code": audit.code, "reason": audit.reason, "edition": edition}
    text = decode_text((root / task.file).read_bytes())
    text = with_keys(text, prompt=f"{task.prompt}\n", metadata=metadata)
    write_atomic(root / task.file, text.encode(), sync=False)


def _brief(request: str, change: TaskChange) -> str:
    code, tests = (
        without_middle("\n".join(edit.diff for edit in edits), _LONGEST_DIFF)
        for edits in (change.code, change.tests)
    )
    parts = {"The commit's message": request, "The change": code, "The tests": tests}
    return "\n".join([_BRIEF, *(f"## {name}\n\n{text}\n" for name, text in parts.items())])


def _trouble(probe: Probe) -> str | None:
    """Why an agent's reply is no report, if it is none."""
    result = probe.result
    ended_well = result.agent and result.agent.status == "passed"
    if not ended_well or result.outcome in (*UNSCORED, "agent_failed") or not probe.reply:
        return f"{probe.why or 'It said nothing.'} Logs: {probe.logs}"
    return "It only repeated its orders." if _BRIEF.partition("\n")[0] in probe.reply else None


def _judge(
    task: Task, request: str, author: str | None, change: TaskChange, reliance: list[Reliance]
) -> WrittenPrompt:
    prompt = framed(request or CUT, change, reliance).strip()
    audit = audit_prompt(prompt, change, reliance, by_user=False, is_message=author is None)
    return WrittenPrompt(replace(task, prompt=prompt), audit, author, None)


async def audit_task(project: Project, past: Past, task: Task) -> Audit:
    """Of a task as it stands, mined or not. Raises AriadneError and OSError."""
    change = await read_change(project, past, task)

    def judge() -> Audit:
        commit = origin_of(past, task)
        said = f"{commit.message} {request_from(commit.message, change)}" if commit else ""
        is_message = bool(commit) and _words(request_in(task.prompt)) <= _words(said)
        by_user = not is_message and not _is_marked(project, task)
        reliance = find_reliance(change)
        return audit_prompt(task.prompt, change, reliance, by_user=by_user, is_message=is_message)

    audit = await trio.to_thread.run_sync(judge)
    return replace(audit, code=None, reason=None) if _is_vouched_for(task) else audit


def is_set_aside(project: Project, task: Task) -> bool:
    """Whether mining or validation found it unfair, and nobody has edited it since. This blocks."""
    if _is_vouched_for(task):
        return False
    return _is_marked(project, task) or Receipts.found_unfair(project.root, task)


def may_be_rewritten(project: Project, task: Task) -> bool:
    """Whether mining set it aside for its words, and they are still not the user's. This blocks."""
    if _is_vouched_for(task) or not _is_marked(project, task):
        return False
    return bool((task.metadata or {})[SET_ASIDE].get("code") != "private-details")


def _is_marked(project: Project, task: Task) -> bool:
    mark = (task.metadata or {}).get(SET_ASIDE)
    return isinstance(mark, dict) and mark.get("edition") == edition_of(project.root, task)


def _is_vouched_for(task: Task) -> bool:
    return (task.metadata or {}).get(VOUCHED) is True


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text))
