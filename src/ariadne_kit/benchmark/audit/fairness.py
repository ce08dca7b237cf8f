"""Decides whether a task's prompt says all that its hidden tests need, and writes what it lacks."""

import re
from collections.abc import Sequence
from itertools import groupby

from ariadne_kit.checks.layout import is_source
from ariadne_kit.documents import printable
from ariadne_kit.text import listed, shortened

from ..validation.receipts import Audit
from .edits import TaskChange
from .leaks import CUT, without_code
from .reliance import Reliance, holds
from .requests import dictates_edit, explains_itself, says_too_little

MOST_STATED = 20
"""Beyond this the interface is a design, which a list cannot convey."""
OPENING = "Make this change to the project:"
CLOSING = (
    "Tests that you cannot see will check the work. Keep the existing behaviour otherwise,\n"
    "and leave the test runner's settings alone."
)
_INTERFACE = "The tests rely on this interface:"
_LONGEST_SUMMARY = 400
_FRAME = re.compile(
    rf"{OPENING}|{CLOSING}|{_INTERFACE}(\n(In |- ).*)*|The tests use these new names: .*"
)


def request_in(prompt: str) -> str:
    """A prompt without the parts that mining adds to every one."""
    return _FRAME.sub("", prompt).strip()


def framed(request: str, change: TaskChange, reliance: Sequence[Reliance]) -> str:
    """The whole prompt, with the interface that the tests need."""
    public = [each for each in reliance if each.is_public and each.kind != "value"][:MOST_STATED]
    lines = [_INTERFACE] if public else []
    for path, group in groupby(sorted(public, key=lambda e: e.path), lambda each: each.path):
        lines.append(f"In {printable(path)}:")
        for each in group:
            purpose = _purpose(each, change)
            lines.append(printable(f"- {each.statement}{f': {purpose}' if purpose else ''}"))
    return "\n\n".join(filter(None, (OPENING, request, "\n".join(lines), CLOSING))) + "\n"


def audit_prompt(
    prompt: str,
    change: TaskChange,
    reliance: Sequence[Reliance],
    *,
    by_user: bool,
    is_message: bool = False,
) -> Audit:
    """`by_user` is false for a commit's message and for an agent's words. This blocks."""
    request = request_in(prompt)
    lacking = [each for each in reliance if _missing(each, prompt)]
    code = reason = None
    if private := [f"`{each.subject}`" for each in lacking if not each.is_public]:
        code = "private-details"
        reason = f"The tests need private details of the solution: {listed(private)}."
    elif lacking:
        code = "unstated"
        missing = [f"`{shortened(need, 60)}`" for e in lacking for need in _missing(e, prompt)]
        reason = (
            f"The tests need what the prompt does not say: {listed([*dict.fromkeys(missing)])}."
        )
    if change.tests and code != "private-details":
        purposes = (purpose for each in reliance if (purpose := _purpose(each, change)) in prompt)
        told = "\n".join([request, *purposes])
        if why := says_too_little(told, change, reliance, by_user=by_user):
            vague = f"The prompt does not say what is wanted. {why}"
            code, reason = "vague-prompt", " ".join(filter(None, (vague, reason)))
    edits = (*change.code, *change.tests)
    return Audit(
        code=code,
        reason=reason and printable(reason),
        dictates=dictates_edit(request, change, reliance)
        or (explains_itself(request) if is_message else None),
        unread=tuple(
            printable(e.path)
            for e in edits
            if is_source(e.path) and (e.is_too_large or not e.new.grammar)
        ),
    )


def _missing(reliance: Reliance, prompt: str) -> list[str]:
    if reliance.kind in ("value", "error"):  # Prose may well give these in another case.
        return [need for need in reliance.needs if need.lower() not in prompt.lower()]
    missing = [need for need in reliance.needs if not holds(prompt, need)]
    declared = reliance.declaration
    if reliance.kind == "name" and declared and len(declared.parameters or ()) > 2:
        # The order of one or two parameters can be guessed from what a function is for.
        names = [name for name in declared.parameters or () if not holds(prompt, name)]
        if names and f"{declared.name}(" not in prompt and f"{declared.owner}(" not in prompt:
            missing.append(declared.signature)
    return missing


def _purpose(reliance: Reliance, change: TaskChange) -> str:
    """What the documentation of something new says that it is for."""
    if reliance.kind != "name" or not reliance.declaration:
        return ""
    summary = shortened(reliance.declaration.summary, _LONGEST_SUMMARY)
    return summary if CUT not in without_code(summary, change.tests) else ""
