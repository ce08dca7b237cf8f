"""What `tasks mine`, `tasks validate` and `tasks upgrade` found, in words and as JSON."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import to_builtins

from ariadne_kit.agent import Usage
from ariadne_kit.benchmark.mining.miner import Dropped, Kept, Mining
from ariadne_kit.benchmark.mining.upgrade import REPLACED, Upgrade
from ariadne_kit.benchmark.validation import Audit, Strength, Validation
from ariadne_kit.errors import ExitCode
from ariadne_kit.records.spending import cost
from ariadne_kit.text import counted, listed

from .checks import weakness_sentences

Candidate = Kept | Dropped
Ending = Validation | Upgrade

_JSON_VERSION = 1
_INDENT = " " * 9
_SKIPS = {
    "no-tests": "with no change to tests",
    "no-code": "with no change to code",
    "merge": "with several parents: what they merge is looked at instead",
    "no-parent": "with no parent",
    "mined-before": "mined before",
    "dropped-before": "dropped before (--again retries them)",
}
_STOPS = {
    "limit": "It stopped at the limit. Run it again for more.",
    "shallow-clone": "This clone is shallow. For more history, run `git fetch --unshallow`.",
    "failures": "It stopped because commit after commit fails even with its own fix. Mend what "
    "their logs show, or choose other commits with --range.",
    "interrupted": "It was interrupted. Run it again to go on.",
}
STEPS = {
    "solution": "trying the solution",
    "nothing": "trying with nothing done",
    "gutted-tests": "trying a cheat: empty tests",
    "rigged-runner": "trying a cheat: a rigged test runner",
    "early-exit": "trying a cheat: exiting early",
    "skipped-tests": "trying a cheat: skipping the tests",
    "weakened-helper": "trying a cheat: a weakened helper",
    "broken-neighbour": "trying the solution with another module broken",
    "install-script": "trying a cheat: replacing the runner through an install script",
    "broken-code": "trying with the code broken",
    "mutant": "trying a wrong solution",
    "rewrite": "having the prompt written",
}
_FAULTS = {"left-out": "leaving out", "flipped": "flipping"}
_TO_MEND = "An unfair task stays out of `benchmark --all` until you edit its prompt or its tests."


class Account(NamedTuple):
    json: dict[str, object]
    lines: list[str]
    warnings: list[str]
    advice: str = ""
    exit_code: ExitCode = ExitCode.OK


def verdict_on(candidate: Candidate) -> tuple[bool, str]:
    """Whether a commit was kept, and that in words."""
    if isinstance(candidate, Kept):
        if candidate.audit.code:
            return False, f"set aside ({candidate.audit.code}): {candidate.subject}"
        return True, f"kept: {candidate.subject}"
    return False, f"dropped ({candidate.code}): {candidate.subject}"


def of_mining(found: Mining, *, verbose: bool) -> Account:
    lines = []
    for dropped in found.dropped:
        lines.append(f"Dropped {dropped.commit[:7]} {dropped.subject}")
        lines += _problem(dropped.code, dropped.reason, dropped.logs)
    for aside in found.set_aside:
        lines.append(f"Aside   {aside.commit[:7]} {aside.file}")
        lines += _problem(aside.audit.code or "", aside.audit.reason or "", None)
    for kept in found.kept:
        lines.append(f"Kept    {kept.commit[:7]} {kept.file}")
        if kept.mended_tests:
            mended = counted(kept.mended_tests, "test")
            lines.append(f"{_INDENT}{mended} to mend, {kept.kept_tests:,} to keep passing")
        if kept.prompt_by:
            lines.append(f"{_INDENT}The agent {kept.prompt_by} wrote its prompt.")
        lines += _gives_away(kept.audit)
    if verbose:
        lines += (f"Skipped {s.commit[:7]} {s.subject} [{s.code}]" for s in found.skipped)
    unfair = f"{len(found.set_aside):,} set aside, " if found.set_aside else ""
    lines.append(
        f"\n{counted(found.commits, 'commit')}: {len(found.kept):,} kept, {unfair}"
        f"{len(found.dropped):,} dropped, {len(found.skipped):,} skipped."
    )
    skips = Counter[str](skipped.code for skipped in found.skipped)
    lines += (f"{skips[code]:>7,} {words}" for code, words in _SKIPS.items() if skips[code])
    if found.stopped in _STOPS:
        lines.append(_STOPS[found.stopped])
    if found.set_aside:
        lines.append(_TO_MEND)
    if any(each.audit.code != "private-details" and not each.prompt_by for each in found.set_aside):
        lines.append(
            "To have an agent write those prompts, run `ariadne tasks mine --rewrite AGENT`."
        )
    written = (*found.kept, *found.set_aside)
    if used := [each.usage for each in written if each.usage]:
        lines.append(f"Cost of writing the prompts: {cost(Usage.sum(used))}.")
    warnings = weakness_sentences({kept.id: kept.weak for kept in found.kept}.items())
    warnings += _unread({kept.id: kept.audit for kept in found.kept})
    warnings += (
        f"The agent wrote no prompt for {each.id}. {each.rewrite_failed}"
        for each in written
        if each.rewrite_failed
    )
    if found.ignored_by_git:
        warnings.append("Git ignores the tasks folder, so a clone will not have these tasks.")
    advice = (
        "\nRead the prompts: a fair one says all that the hidden tests need. Then:\n"
        "  ariadne benchmark --all --trials 5"
    )
    json = {"kind": "mining", "schemaVersion": _JSON_VERSION, **to_builtins(found)}
    return Account(json, lines, warnings, advice if found.kept else "")


def of_validation(ended: Sequence[Validation], wanted: int) -> Account:
    account = _of_endings("validation", ended, wanted)
    account.warnings.extend(_unread({each.task_id: each.audit for each in ended}))
    if weak := [each.task_id for each in ended if each.strength and each.strength.survivors]:
        account.warnings.append(
            f"The tests of {listed(weak)} are weak: wrong solutions pass. Add tests that fail "
            "them, unless those lines change no behaviour."
        )
    if any(each.is_unfair for each in ended):
        vouch = "If the audit is wrong, put `fair: true` in the task's `metadata`."
        account = account._replace(advice=f"{_TO_MEND}\n{vouch}")
    if any(each.status == "invalid" for each in ended):
        return account._replace(exit_code=ExitCode.VERIFICATION)
    untried = any(each.code not in (None, "no-solution") for each in ended)
    return account._replace(exit_code=ExitCode.UNFINISHED) if untried else account


def of_upgrade(ended: Sequence[Upgrade], wanted: int) -> Account:
    account = _of_endings("upgrade", ended, wanted)
    if not wanted:
        return account._replace(lines=["No task needs an upgrade."])
    if any(each.status == "upgraded" for each in ended):
        account = account._replace(advice=f"The folders as they were are in {REPLACED}.")
    stayed = any(each.code for each in ended)
    return account._replace(exit_code=ExitCode.UNFINISHED) if stayed else account


def _of_endings(kind: str, ended: Sequence[Ending], wanted: int) -> Account:
    lines = []
    for ending in ended:
        lines.append(f"{ending.status:<8} {ending.task_id}")
        if ending.code:
            lines += _problem(ending.code, ending.message or "", ending.logs)
        if isinstance(ending, Validation):
            lines += _gives_away(ending.audit) + _strength(ending.strength)
    counts = Counter[str](ending.status for ending in ended)
    counts["not tried"] = wanted - len(ended)
    summary = ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)
    head = {"kind": kind, "schemaVersion": _JSON_VERSION}
    return Account(
        {**head, "complete": len(ended) == wanted, "tasks": ended},
        [*lines, f"\n{counted(wanted, 'task')}: {summary}."],
        weakness_sentences({each.task_id: each.weak for each in ended}.items()),
    )


def _problem(code: str, message: str, logs: str | None) -> list[str]:
    return [f"{_INDENT}[{code}] {message}", *([f"{_INDENT}Logs: {logs}"] if logs else [])]


def _gives_away(audit: Audit | None) -> list[str]:
    if not audit or not audit.dictates:
        return []
    return [f"{_INDENT}The prompt may dictate the edit. {audit.dictates}"]


def _strength(strength: Strength | None) -> list[str]:
    if not strength:
        return []
    verdict = "Weak" if strength.survivors else "Strong"
    head = (
        f"{verdict}: caught {strength.caught:,} of {counted(strength.mutants, 'wrong solution')}."
    )
    if not strength.mutants:
        head = "Its strength is unknown: no wrong solution that builds could be made."
    if strength.unexplained:
        head += f" For {strength.unexplained:,} no test was named, so they may just not have built."
    if strength.not_built:
        head += f" Not counted: {strength.not_built:,} that did not build."
    if strength.not_tried:
        head += f" Not tried: {strength.not_tried:,} (see --mutants)."
    passing = (
        f"  {s.path}:{s.line}: {_FAULTS[s.kind]} `{s.code}` passes" for s in strength.survivors
    )
    return [_INDENT + line for line in (head, *passing)]


def _unread(audits: Mapping[str, Audit | None]) -> list[str]:
    if not (names := [name for name, audit in audits.items() if audit and audit.unread]):
        return []
    return [
        f"The audit cannot parse all the code of {listed(names)}. "
        "See for yourself that the prompt says all that the tests need."
    ]
