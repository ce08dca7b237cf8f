"""Work on the object graph: merges, result commits and their refs. Plain functions block."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from uuid import uuid4

import trio

from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.runtime import temporary_folder
from ariadne_kit.text import listed

from .checkout import Checkout, find_checkout, missing_error, shown_path
from .deltas import GITLINK, SYMLINK, Delta, TreeEntry
from .files import sync_paths
from .git import AUTHOR_EMAIL, AUTHOR_NAME, Git
from .records import Conflict, InheritedResult
from .shadow import Shadow

if TYPE_CHECKING:
    import pygit2

RESULT_REFS = "refs/ariadne/results/"
_STORING_TRIES = 5


class Base(NamedTuple):
    """What a workspace starts from."""

    commit: str
    tree: str


class MergeConflict(Exception):
    def __init__(self, conflicts: Sequence[Conflict]) -> None:
        self.conflicts = tuple(conflicts)


def result_ref(run_id: str) -> str:
    return f"{RESULT_REFS}{run_id}"


def base_ref(run_id: str) -> str:
    """While a private workspace borrows the user's objects, this keeps `git gc` from them."""
    return f"refs/ariadne/bases/{run_id}"


def result_exists(root: Path, run_id: str, revision: str) -> bool:
    """Whether the run's result ref still names `revision`, and that commit is there."""
    checkout = find_checkout(root)
    if checkout is None:
        return False
    repository = checkout.open()
    return ref_target(repository, result_ref(run_id)) == revision and revision in repository


def stored_results(root: Path) -> list[str]:
    """The ids of the runs that have a result ref."""
    checkout = find_checkout(root)
    names = checkout.open().references if checkout else ()
    return sorted(name.removeprefix(RESULT_REFS) for name in names if name.startswith(RESULT_REFS))


def ref_target(repository: pygit2.Repository, name: str) -> str | None:
    from .libgit2 import pygit2

    try:
        return str(repository.references[name].target)
    except (KeyError, ValueError, pygit2.GitError):
        return None


def get_commit(repository: pygit2.Repository, revision: str) -> pygit2.Commit:
    from .libgit2 import pygit2

    found = repository.get(revision)
    if not isinstance(found, pygit2.Commit):
        raise AriadneError(
            "COMMIT_MISSING",
            f"Commit {revision[:12]} is no longer in the repository.",
            correction="Use `ariadne rerun` to produce the result again.",
            exit_code=ExitCode.WORKSPACE,
        )
    return found


def replay(checkout: Checkout, repository: pygit2.Repository, tree: str, revision: str) -> str:
    """`tree` with the change of one result commit. Raises MergeConflict."""
    result = get_commit(repository, revision)
    before = result.parents[0].tree_id
    if tree in (str(before), str(result.tree_id)):  # There is nothing to merge.
        return str(result.tree_id)
    index = _merge_result(checkout, tree, result)
    if index.conflicts is None:
        return str(index.write_tree(repository))
    found = {}
    for ancestor, ours, theirs in index.conflicts:
        path = next(entry.path for entry in (theirs, ours, ancestor) if entry)
        category = "content" if ours and theirs else "modify-delete"
        if ancestor is None:
            category = "add-add" if ours and theirs else "path"
        found[shown_path(path, checkout.prefix)] = category
    raise MergeConflict([Conflict(path=path, category=found[path]) for path in sorted(found)])


def _merge_result(checkout: Checkout, tree: str, result: pygit2.Commit) -> pygit2.Index:
    with _merging(checkout) as merger:
        # So the attributes, such as `merge=union`, are those of the tree that is merged into.
        merger.index.read_tree(tree)
        return _merge(merger, str(result.parents[0].tree_id), tree, str(result.tree_id))


async def merge_with_markers(checkout: Checkout, tree: str, revision: str) -> str:
    """Like `replay`, but a file in conflict gets Git's markers, for an agent to resolve.

    One that cannot hold markers is as the result has it, or as `tree` does if the result has none.
    """
    repository = checkout.open()
    result = get_commit(repository, revision)
    index = await trio.to_thread.run_sync(_merge_result, checkout, tree, result)
    conflicts = list(index.conflicts or ())
    for path in {entry.path for sides in conflicts for entry in sides if entry}:
        del index.conflicts[path]
    for ancestor, ours, theirs in conflicts:
        if ours and theirs and not {ours.mode, theirs.mode} & {SYMLINK, GITLINK}:
            texts = [repository[e.id].read_raw() if e else b"" for e in (ours, ancestor, theirs)]
            with temporary_folder("merge") as folder:
                files = [folder / name for name in ("branch", "before", "your change")]
                for file, text in zip(files, texts, strict=True):
                    file.write_bytes(text)
                # It writes into the first file, and fails to say that there are conflicts.
                await Git(folder).ask("merge-file", "--diff3", *(f.name for f in files))
                if (marked := files[0].read_bytes()) != texts[0]:
                    theirs.id = repository.create_blob(marked)
        if kept := theirs or ours:
            index.add(kept)
    return str(index.write_tree(repository))


@contextmanager
def _merging(checkout: Checkout) -> Iterator[pygit2.Repository]:
    """The repository without the user's index, which libgit2 cannot read if split or sparse."""
    from .libgit2 import pygit2

    flags = pygit2.enums.RepositoryOpenFlag
    with temporary_folder("merge") as folder:
        (folder / "HEAD").write_text("ref: refs/heads/main\n")
        (folder / "commondir").write_bytes(os.fsencode(checkout.common_dir) + b"\n")
        yield pygit2.Repository(str(folder), flags.NO_SEARCH | flags.BARE)


def _merge(merger: pygit2.Repository, ancestor: str, ours: str, theirs: str) -> pygit2.Index:
    from .libgit2 import pygit2

    # Finding renames reads every added and deleted file, which a partial clone may not have.
    for flags in (pygit2.enums.MergeFlag.FIND_RENAMES, pygit2.enums.MergeFlag(0)):
        with suppress(KeyError):
            return merger.merge_trees(ancestor, ours, theirs, flags=flags)
    raise missing_error("a version of a file that both sides changed")


def layer(checkout: Checkout, source: str, results: Sequence[InheritedResult]) -> Base:
    """The source with each ancestor's own change, once. Raises AriadneError on a conflict."""
    repository = checkout.open()
    base = Base(source, str(get_commit(repository, source).tree_id))
    results = list({result.result_revision: result for result in results}.values())
    for position, result in enumerate(results):
        commit = get_commit(repository, result.result_revision)
        try:
            tree = replay(checkout, repository, base.tree, result.result_revision)
        except MergeConflict as conflict:
            paths = [each.path for each in conflict.conflicts]
            rivals = _rivals(checkout, repository, result, results[:position], set(paths))
            raise _conflict_error(rivals, result.task_id, paths) from None
        if str(commit.parent_ids[0]) == base.commit:
            base = Base(result.result_revision, tree)
        else:
            parents = [base.commit, result.result_revision]
            base = Base(_commit(repository, f"Merge task {result.task_id}", tree, parents), tree)
    return base


def _rivals(
    checkout: Checkout,
    repository: pygit2.Repository,
    result: InheritedResult,
    earlier: Sequence[InheritedResult],
    paths: set[str],
) -> list[str]:
    """The tasks that `result` did not see, narrowed to those that touched `paths`."""

    def touches(other: InheritedResult) -> bool:
        commit = get_commit(repository, other.result_revision)
        deltas = commit.parents[0].tree.diff_to_tree(commit.tree).deltas
        return any(shown_path(delta.new_file.path, checkout.prefix) in paths for delta in deltas)

    unseen = [
        other
        for other in earlier
        if not repository.descendant_of(result.result_revision, other.result_revision)
    ]
    return [other.task_id for other in [each for each in unseen if touches(each)] or unseen]


def _conflict_error(rivals: list[str], task_id: str, paths: list[str]) -> AriadneError:
    other = ", ".join(rivals) or "the source commit"
    return AriadneError(
        "DEPENDENCY_RESULT_CONFLICT",
        f"The results of {other} and {task_id} conflict in {listed(paths)}.",
        correction=f"Make {task_id} depend on {other}, so that it starts from that work."
        if rivals
        else f"Use `ariadne rerun` to run {task_id} on the current commit.",
        exit_code=ExitCode.WORKSPACE,
    )


def transplant(checkout: Checkout, base: str, deltas: Iterable[Delta]) -> tuple[str, list[str]]:
    """Make changes, which were made after preparation, to the tree from before it.

    Returns the tree, and the paths where preparation's edits could not be told from the agent's.
    """
    from .libgit2 import pygit2

    repository = checkout.open()
    index = pygit2.Index()
    index.read_tree(repository[base].peel(pygit2.Tree))
    added, mixed = [], []
    for old, new, *_ in deltas:
        original = None
        if old and old.path in index:
            found = index[old.path]
            original = TreeEntry(old.path, found.mode, str(found.id))
            index.remove(old.path)
        if old and new and original and original != old:
            with _merging(checkout) as merger:
                merged = _merge_file(merger, old, original, new)
            if merged is None:
                mixed.append(new.path)
            new = merged or new
        if new:
            added.append(new)
    for entry in added:
        index.add(_index_entry(entry))
    return str(index.write_tree(repository)), mixed


def _merge_file(
    repository: pygit2.Repository, prepared: TreeEntry, original: TreeEntry, final: TreeEntry
) -> TreeEntry | None:
    """`original` with the edits between `prepared` and `final`."""
    if {prepared.mode, original.mode, final.mode} & {SYMLINK, GITLINK}:
        return final

    # Merging trees of one file keeps the content as bytes, whatever its encoding.
    def tree_of(entry: TreeEntry) -> pygit2.Oid:
        builder = repository.TreeBuilder()
        builder.insert("file", entry.object_id, entry.mode)
        return builder.write()

    index = repository.merge_trees(tree_of(prepared), tree_of(original), tree_of(final))
    if index.conflicts is not None:
        return None
    merged = index["file"]
    return TreeEntry(final.path, merged.mode, str(merged.id))


def _index_entry(entry: TreeEntry) -> pygit2.IndexEntry:
    from .libgit2 import pygit2

    mode = pygit2.enums.FileMode(entry.mode)
    return pygit2.IndexEntry(entry.path, pygit2.Oid(hex=entry.object_id), mode)


async def store_result(
    source: Checkout, shadow: Shadow, run_id: str, base: Base, tree: str, head: str
) -> str:
    """Commit `tree` onto `base` under the run's ref in `source`, to survive a power cut.

    Until the ref exists, `git gc --prune=now` takes loose objects for rubbish. So they stay in the
    shadow up to the last moment, and if a gc is at work they are also put in a pack, which it
    leaves alone because it did not see it when it began.
    """
    from .libgit2 import pygit2

    def commit() -> tuple[str, list[str]]:
        repository = shadow.checkout.open()
        revision = _commit(repository, f"Ariadne result {run_id}", tree, [base.commit])
        names = [name for name in _added_objects(repository, revision, head) if name in repository]
        _copy_loose(shadow.folder / "objects", source.common_dir / "objects", names)
        _sync_loose(source, names)
        return revision, names

    def is_whole(repository: pygit2.Repository) -> bool:
        return all(name in repository for name in names)

    def publish() -> bool | None:
        """Says whether the ref's objects are safe from a gc. None if it could not be made."""
        repository, ref = source.open(), source.common_dir / result_ref(run_id)
        if not is_whole(repository):
            return None
        repository.references.create(result_ref(run_id), revision, force=True)
        sync_paths([ref, ref.parent])
        return not (source.common_dir / "gc.pid").exists() and is_whole(source.open())

    revision, names = await trio.to_thread.run_sync(commit)
    for _ in range(_STORING_TRIES):
        is_safe = None
        # A gc also removes empty folders, such as the one that the ref is about to be put in.
        with suppress(pygit2.GitError, OSError, KeyError):
            is_safe = await trio.to_thread.run_sync(publish)
        if not is_safe:
            await _copy_packed(source, shadow, names)
        if is_safe is not None:
            return revision
    raise AriadneError(
        "RESULT_NOT_STORED",
        f"The result could not be stored as {result_ref(run_id)}.",
        correction="Check that the repository can be written to.",
        exit_code=ExitCode.WORKSPACE,
    )


def _copy_loose(origin: Path, target: Path, names: Iterable[str]) -> None:
    for name in names:
        folder = target / name[:2]
        with suppress(OSError):  # Then the object is packed, or `_copy_packed` will have to do.
            if not folder.exists():
                folder.mkdir()
                shutil.copymode(target, folder)
            if not (folder / name[2:]).exists():
                partial = shutil.copy(origin / name[:2] / name[2:], folder / f"tmp_obj_{uuid4()}")
                os.replace(partial, folder / name[2:])


async def _copy_packed(source: Checkout, shadow: Shadow, names: Iterable[str]) -> None:
    listing = "".join(f"{name}\n" for name in names).encode()
    checksum = await shadow.git.setting("pack.packSizeLimit=0").text(
        "pack-objects", "--quiet", "--window=0", shadow.folder / "pack", stdin=listing
    )

    def install() -> None:
        packs = source.common_dir / "objects" / "pack"
        # Git goes by the index, so that comes last.
        for name in (f"pack-{checksum}.pack", f"pack-{checksum}.idx"):
            partial = shutil.copy(shadow.folder / name, packs / f"{uuid4()}.partial")
            sync_paths([Path(partial)])
            os.replace(partial, packs / name)
        sync_paths([packs])

    await trio.to_thread.run_sync(install)


def sync_objects(checkout: Checkout, repository: pygit2.Repository, tip: str, known: str) -> None:
    """Sync what `tip` and its first parents add to `known`. By default Git syncs only packs."""
    _sync_loose(checkout, list(_added_objects(repository, tip, known)))


def _sync_loose(checkout: Checkout, names: Sequence[str]) -> None:
    objects = checkout.common_dir / "objects"
    folders = {objects / name[:2] for name in names}
    sync_paths([*(objects / name[:2] / name[2:] for name in names), *folders, objects])


def _added_objects(repository: pygit2.Repository, tip: str, known: str) -> Iterator[str]:
    commit = get_commit(repository, tip)
    while str(commit.id) != known:
        parent = commit.parents[0]
        yield str(commit.id)
        yield from _new_objects(commit.tree, parent.tree)
        # Further back is an ancestor's result, which was synced when it was stored.
        if len(parent.parent_ids) < 2:
            break
        commit = parent


def _new_objects(top: pygit2.Tree, old_top: pygit2.Tree) -> Iterator[str]:
    from .libgit2 import pygit2

    pending: list[tuple[pygit2.Object, pygit2.Object | None]] = [(top, old_top)]
    while pending:
        new, old = pending.pop()
        if old is None or old.id != new.id:
            yield str(new.id)
            if isinstance(new, pygit2.Tree):
                before = {e.raw_name: e for e in old} if isinstance(old, pygit2.Tree) else {}
                pending += ((entry, before.get(entry.raw_name)) for entry in new)


async def delete_results(root: Path, run_ids: Iterable[str]) -> None:
    """Delete the result refs that these runs have.

    Through `git`, which is ended gently if we are killed, and so leaves `packed-refs` unlocked.
    """
    checkout = await trio.to_thread.run_sync(find_checkout, root)
    commands = "".join(f"delete {result_ref(run_id)}\n" for run_id in run_ids)
    if checkout and commands:
        await checkout.git.run("update-ref", "--stdin", stdin=commands.encode())


def _commit(repository: pygit2.Repository, subject: str, tree: str, parents: list[str]) -> str:
    from .libgit2 import pygit2

    author = pygit2.Signature(AUTHOR_NAME, AUTHOR_EMAIL)
    return str(repository.create_commit(None, author, author, f"{subject}\n", tree, parents))
