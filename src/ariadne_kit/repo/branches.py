"""What the user's branches hold now: applied results, reverts of them, and what would conflict.

Everything here blocks, and changes no ref and no file of the checkout.
"""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, final

from ariadne_kit.errors import AriadneError

from .checkout import Checkout, find_checkout, read_head
from .deltas import TreePath, changed_paths
from .footprints import Footprint
from .objects import MergeConflict, get_commit, ref_target, replay, result_ref
from .records import InheritedResult

if TYPE_CHECKING:
    import pygit2

RUN_TRAILER = "Ariadne-Run"
"""Names, in the message of a commit that `apply` makes, each result that it holds."""


class Gains(NamedTuple):
    """What HEAD has gained since an earlier commit."""

    head: str | None
    applied: frozenset[str] = frozenset()
    """The runs whose results it has gained, and that were not reverted."""
    is_all_applied: bool = False
    """Whether it has lost nothing, and gained nothing but such results."""
    reverts: Mapping[str, str] = {}
    """The commit that reverts it, by the id of each reverted commit and of each run in one."""


class Undoing(NamedTuple):
    """How the user took an applied result back."""

    revert: str | None
    """The commit that takes it back. None if it is not found, as after a reset or a squash."""


def gains_since(root: Path, start: str | None) -> Gains:
    """It goes by trailers, so a commit that was amended, signed or squashed counts."""
    checkout, head = find_checkout(root), read_head(root)
    if not (checkout and head and start) or start not in (repository := checkout.open()):
        return Gains(head)
    return _gains(repository, head, start)


def _gains(repository: pygit2.Repository, tip: str, start: str) -> Gains:
    applied, reverts = set[str](), dict[str, str]()
    is_all_applied = tip == start or repository.descendant_of(tip, start)
    for commit in _commits(repository, tip, start):
        runs = _runs_in(commit)
        is_all_applied &= bool(runs) or len(commit.parent_ids) > 1
        if str(commit.id) in reverts:  # A revert that was itself reverted undoes nothing.
            continue
        applied.update(run for run in runs if run not in reverts)
        for undone in _reverted_by(repository, commit):
            names = {str(undone.id), *_runs_in(undone)} - applied  # Not those applied again since.
            reverts.update(dict.fromkeys(names, str(commit.id)))
    return Gains(tip, frozenset(applied), is_all_applied, reverts)


def _commits(repository: pygit2.Repository, tip: str, start: str) -> pygit2.Walker:
    """Those that `tip` has and `start` has not, each before its parents."""
    from .libgit2 import pygit2

    commits = repository.walk(tip, pygit2.enums.SortMode.TOPOLOGICAL)
    commits.hide(start)
    return commits


def _runs_in(commit: pygit2.Commit) -> list[str]:
    return re.findall(rf"(?m)^\s*{RUN_TRAILER}: (\S+)", commit.raw_message.decode(errors="replace"))


def _reverted_by(repository: pygit2.Repository, commit: pygit2.Commit) -> Iterator[pygit2.Commit]:
    """The commits that its message says it reverts. For a merge, all that this brought in."""
    for name in re.findall(rb"This reverts commit ([0-9a-f]{7,40})", commit.raw_message):
        with suppress(AriadneError, ValueError):  # It is gone, or its short name fits several.
            if (named := get_commit(repository, name.decode())).parent_ids:
                yield from _commits(repository, str(named.id), str(named.parent_ids[0]))


@final
class _Trail:
    """The commits that `tip` has and `start` has not, read once for all the results of a list."""

    def __init__(self, repository: pygit2.Repository, tip: str, start: str) -> None:
        commits = list(_commits(repository, tip, start))[::-1]
        self.parents = {str(each.id): [*map(str, each.parent_ids)] for each in commits}
        self.results = {str(each.id) for each in commits if _runs_in(each)}
        self._changed: dict[tuple[str, str], frozenset[TreePath]] = {}

    def steps(self, after: str | None = None) -> Iterator[tuple[str, str]]:
        """Each parent with its commit, oldest first: all, or those that descend from `after`."""
        heirs = {after}
        for commit, all_parents in self.parents.items():
            if parents := [each for each in all_parents if not after or each in heirs]:
                heirs.add(commit)
            if len(parents) == 1:  # A merge of two that have a result only repeats what they did.
                yield parents[0], commit

    def changed_in(
        self, repository: pygit2.Repository, step: tuple[str, str]
    ) -> frozenset[TreePath]:
        if step not in self._changed:
            trees = (get_commit(repository, each).tree for each in step)
            self._changed[step] = frozenset(changed_paths(*trees))
        return self._changed[step]


@final
class Branches:
    """One look at the repository, for views. Where Git cannot be read, it knows of nothing."""

    def __init__(self, root: Path, starts: Sequence[str]) -> None:
        """`starts` has the commit that each apply began at, oldest first."""
        self._root, self._starts = root, starts
        self._gains: dict[str, Gains] = {}
        self._handles: dict[int, pygit2.Repository] = {}
        """One for each thread, kept because it holds the objects that it has read."""
        self._trails: dict[tuple[str, str], _Trail] = {}

    def undoing(self, run_id: str, commit: str, branch: str, start: str) -> Undoing | None:
        """None unless it is certain that the `commit` which an apply added to `start` is undone."""
        with _unless_unreadable():
            if not (repository := self._repository):
                return None
            tips = self._tips(repository, branch)
            for tip in tips:
                gains = self._history(repository, tip)
                revert = gains.reverts.get(run_id) or gains.reverts.get(commit)
                # One from before this apply undid an earlier apply of the same result.
                if (
                    revert
                    and not _holds(repository, start, revert)
                    and not _is_redone(repository, commit, revert, tip)
                ):
                    return Undoing(revert)
            return _undone_by_hand(repository, run_id, commit, start, tips)
        return None

    def undone_parts(
        self, run_id: str, commit: str, branch: str, start: str
    ) -> dict[str, str | None]:
        """Of a result that is still applied: each file in which some of it was taken back.

        With it is the commit that did so, or None if history was rewritten and does not show that.
        """
        with _unless_unreadable():
            if repository := self._repository:
                for tip in self._tips(repository, branch):
                    if parts := self._undone_parts(repository, run_id, commit, start, tip):
                        return parts
        return {}

    def has_reformatted(self, commit: str) -> bool:
        """Whether HEAD has that commit's change, perhaps laid out anew by a formatter."""
        with _unless_unreadable():
            if (repository := self._repository) and self._head:
                change = Footprint(get_commit(repository, commit))
                return change.is_reformatted_in(get_commit(repository, self._head))
        return False

    def moved_to(self, commit: str, branch: str) -> str | None:
        """Another branch that has the commit, if this one no longer does."""
        with _unless_unreadable():
            if repository := self._repository:
                tip = ref_target(repository, f"refs/heads/{branch}")
                if not (tip and _holds(repository, tip, commit)):
                    return _branch_with(repository, commit)
        return None

    def conflicts(self, results: Sequence[InheritedResult]) -> dict[str, list[str]]:
        """Merges them onto HEAD in turn, and gives the paths of each that conflicts, by its run."""
        with _unless_unreadable():
            if self._checkout and self._head:
                return _conflicts(self._checkout, self._head, tuple(results))
        return {}

    @cached_property
    def _checkout(self) -> Checkout | None:
        return find_checkout(self._root)

    @property
    def _repository(self) -> pygit2.Repository | None:
        if self._checkout and (thread := threading.get_ident()) not in self._handles:
            self._handles[thread] = self._checkout.open()
        return self._handles.get(threading.get_ident())

    @cached_property
    def _head(self) -> str | None:
        return read_head(self._root)

    def _tips(self, repository: pygit2.Repository, branch: str) -> list[str]:
        ends = (ref_target(repository, f"refs/heads/{branch}"), self._head)
        return [*dict.fromkeys(filter(None, ends))]

    def _history(self, repository: pygit2.Repository, tip: str) -> Gains:
        if tip not in self._gains:
            self._gains[tip] = _gains(repository, tip, self._oldest_start(repository) or tip)
        return self._gains[tip]

    def _oldest_start(self, repository: pygit2.Repository) -> str | None:
        return next((start for start in self._starts if start in repository), None)

    def _trail(self, repository: pygit2.Repository, tip: str, start: str) -> _Trail:
        if (tip, start) not in self._trails:
            self._trails[tip, start] = _Trail(repository, tip, start)
        return self._trails[tip, start]

    def _undone_parts(
        self, repository: pygit2.Repository, run_id: str, name: str, start: str, tip: str
    ) -> dict[str, str | None]:
        commit, end = get_commit(repository, name), get_commit(repository, tip)
        own = len(_runs_in(commit)) > 1 and ref_target(repository, result_ref(run_id))
        change = Footprint(get_commit(repository, own) if own else commit)
        if not (altered := change.altered_in(end)):  # The usual case, which needs no walk.
            return {}
        trail = self._trail(repository, tip, self._oldest_start(repository) or start)
        steps: Iterator[tuple[str, str]]
        if is_held := name in trail.parents:
            steps = (step for step in trail.steps(after=name) if step[1] not in trail.results)
        else:
            trail = self._trail(repository, tip, start)
            steps = trail.steps()
        culprits: dict[TreePath, str] = {}
        final = end.tree
        for step in steps:
            if paths := altered & trail.changed_in(repository, step):
                old, new = (get_commit(repository, each).tree for each in step)
                undone = (
                    path for path in sorted(paths) if change.is_undone_at(path, old, new, final)
                )
                culprits.update(dict.fromkeys(undone, step[1]))
        # What a later result removes was outgrown, and not rejected.
        parts: dict[TreePath, str | None]
        parts = {path: by for path, by in culprits.items() if by not in trail.results}
        if not is_held and not _branch_with(repository, name) and change.has_trace_in(end):
            # An amend or a squash leaves no commit that takes anything back.
            applied = commit.tree
            for path in sorted(altered.intersection(changed_paths(applied, final))):
                if path not in culprits and change.is_undone_at(path, applied, final, final):
                    parts[path] = None
        return {os.fsdecode(b"/".join(path)): parts[path] for path in sorted(parts)}


# A batch's report and its summary ask the same: of all its results, and of each alone.
@lru_cache(maxsize=1024)
def _conflicts(
    checkout: Checkout, onto: str, results: Sequence[InheritedResult]
) -> dict[str, list[str]]:
    repository, found = checkout.open(), {}
    head = get_commit(repository, onto).tree
    tree, unmerged, touched = str(head.id), list[str](), set[TreePath]()
    with _unless_unreadable():
        for result in results:
            commit = get_commit(repository, result.result_revision)
            own = set(changed_paths(base := commit.parents[0].tree, commit.tree))
            # A merge reads whole trees, so it is put off until a result could conflict.
            if own.isdisjoint(touched) and own.isdisjoint(changed_paths(base, head)):
                unmerged.append(result.result_revision)
            else:
                try:
                    while unmerged:
                        tree = replay(checkout, repository, tree, unmerged.pop(0))
                    tree = replay(checkout, repository, tree, result.result_revision)
                except MergeConflict as conflict:
                    found[result.run_id] = [each.path for each in conflict.conflicts]
            touched |= own
    return found


def _unless_unreadable() -> suppress:
    """Records are still shown where Git lacks an object, or a record names no real one."""
    from .libgit2 import pygit2

    return suppress(AriadneError, pygit2.GitError, LookupError, ValueError, OSError)


def _holds(repository: pygit2.Repository, tip: str, commit: str) -> bool:
    return tip == commit or repository.descendant_of(tip, commit)


def _is_redone(repository: pygit2.Repository, name: str, revert: str, tip: str) -> bool:
    """Whether the change came back after its revert, by a commit that does not say so."""
    with _unless_unreadable():  # A rebase may have replaced the commit, and the revert still holds.
        change = Footprint(get_commit(repository, name))
        then, now = (change.is_mostly_in(get_commit(repository, each)) for each in (revert, tip))
        return now and not then
    return False


def _undone_by_hand(
    repository: pygit2.Repository, run_id: str, name: str, start: str, tips: Sequence[str]
) -> Undoing | None:
    """By the files alone, since neither an ordinary commit nor a reset says what it undid."""
    commit = get_commit(repository, name)
    ends = [get_commit(repository, tip) for tip in tips]
    change = Footprint(commit)
    if len(_runs_in(commit)) > 1 and (own := ref_target(repository, result_ref(run_id))):
        # Its part of the commit can be undone alone, unless it is gone already or all of it is.
        part = Footprint(get_commit(repository, own))
        if not part.is_gone_from(commit) and not any(map(change.is_gone_from, ends)):
            change = part
    found = (_last_without(repository, change, run_id, end, start) for end in ends)
    lacking = list(filter(None, found))
    is_dropped = len(lacking) == len(ends)
    for end in lacking:
        for each in _main_line(repository, end, start):
            if each.parents and not change.is_gone_from(each.parents[0]):
                # What a later result removes was outgrown, and not rejected.
                if not _runs_in(each) and change.is_taken_back_by(each):
                    return Undoing(str(each.id))
                is_dropped = False
                break
            if run_id in _runs_in(each) and change.is_touched_by(each):  # It was amended.
                is_dropped = False
    if not is_dropped or _branch_with(repository, name) or any(map(change.is_reformatted_in, ends)):
        return None
    return Undoing(None)


def _last_without(
    repository: pygit2.Repository, change: Footprint, run_id: str, end: pygit2.Commit, start: str
) -> pygit2.Commit | None:
    """The newest commit that lacks the change, unless it has come back since.

    It need not be `end`, where the lines that were put back may have been edited again.
    """
    if change.is_gone_from(end):
        return end
    if change.is_mostly_in(end):  # The usual case, which needs no walk.
        return None
    edits = []
    for _, group in groupby(_main_line(repository, end, start), change.versions_in):
        each = next(alike := iter(group))
        if change.is_mostly_in(each):
            return None
        if change.is_gone_from(each):
            break
        edits.append([each, *alike][-1])  # The oldest of them made the files so.
    else:
        if change.has_trace_in(end):
            return None
        each = get_commit(repository, start)
    edits = [edit for edit in edits if edit.parents and change.is_touched_by(edit)]
    is_kept = any(run_id in _runs_in(edit) or change.is_written_by(edit) for edit in edits)
    return None if is_kept else each


def _main_line(repository: pygit2.Repository, end: pygit2.Commit, start: str) -> pygit2.Walker:
    line = _commits(repository, str(end.id), start)
    line.simplify_first_parent()
    return line


def _branch_with(repository: pygit2.Repository, commit: str) -> str | None:
    for name in repository.branches.local:
        if _holds(repository, str(repository.branches[name].resolve().target), commit):
            return name
    return None
