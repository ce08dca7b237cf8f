"""A workspace for a trial: a repository of its own, with one commit, outside the project."""

import posixpath
import shutil
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from ariadne_kit.errors import AriadneError, ExitCode

from . import administration
from .archives import archived_contents, archived_paths, lay_archive
from .capture import ArtifactWriter, draft_artifact
from .checkout import PREPARATION_CACHE, project_path
from .deltas import GITLINK, SYMLINK, Delta, TreeEntry, describe
from .files import clear, folders_above, remove_if_empty, walk
from .git import AUTHOR_EMAIL, AUTHOR_NAME, BRANCH, CHECKOUT_SECONDS, GitError, make_git_dir
from .globs import Globs
from .inputs import Cause, Listing
from .isolated import Landing, paths_of
from .outside import OutsideWorkspace
from .overlay import LaidOverlay, Overlay
from .shadow import Shadow
from .snapshots import TreeSnapshot
from .workspace import EDIT_BYTES, Capture, Edit, Recipe, Snapshot, WorkspaceRequest

if TYPE_CHECKING:
    import pygit2

# The same for every trial: a real date would say where in history the task lies.
_COMMIT_TIME = 946_684_800


class SealedWorkspace(OutsideWorkspace):
    _commit: str
    _handed_out: list[str]
    """The files of the shadow that the agent's repository has copies of."""
    _deltas: list[Delta]
    _own_landing: Landing
    _dropped: frozenset[str] = frozenset()
    """What the change did on the test side."""

    def __init__(self, root: Path, request: WorkspaceRequest, recipe: Recipe) -> None:
        super().__init__(root, request, recipe)
        assert request.seal is not None
        self._seal = seal = request.seal
        # Beside the seal's files, which outlast `root` when mining and on a cluster's worker.
        self._cache = Path(seal.folder).with_name(Path(PREPARATION_CACHE).name)
        self._packs = {
            f".git/objects/pack/pack-{seal.base.tree}.pack": seal.file(seal.base.pack),
            f".git/objects/pack/pack-{seal.base.tree}.idx": seal.file(seal.base.pack_index),
        }
        # A preparation that makes a tag of its own would clash with ours, or be overruled.
        self._tags = () if "git tag" in " ".join(recipe.commands) else seal.base.tags
        self._test_side, self._exceptions = Globs(seal.test_side), Globs(seal.not_test_side)
        self.path = self._top = self._scratch
        self.record = replace(self.record, source_revision=seal.base.commit)

    async def _create(self) -> None:
        await trio.to_thread.run_sync(self._claim)
        self._start = self._seal.base.tree
        await self._apply_layers()
        await trio.to_thread.run_sync(self._commit_start)
        await self._fill()
        self.record = replace(self.record, workspace_path=str(self._top))

    def _claim(self) -> None:
        super()._claim()
        self.path = self._top / self._seal.prefix
        if hidden := self._seal.hidden:
            self.hidden_paths = frozenset(archived_paths(self._seal.file(hidden)))
        self._shadow = Shadow(self._scratch / "git", self._top, self._seal.prefix)
        self._shadow.create(self._seal.excludes, self._seal.git_settings)
        for name, pack in self._packs.items():
            (self._shadow.folder / name.removeprefix(".git/")).symlink_to(pack.resolve(strict=True))

    async def _apply_layers(self) -> None:
        for layer in self._seal.layers:
            try:
                self._start = await self._shadow.patched(self._start, self._seal.file(layer.patch))
            except GitError as error:
                raise _conflict_error(layer.task_id, error) from error

    def _commit_start(self) -> None:
        folder = self._shadow.folder
        self._commit = self._commit_alone(self._shadow.checkout.open(), self._start, folder)
        # Now, while the shadow holds nothing but the start.
        self._handed_out = [*walk(folder, "objects"), *walk(folder, "refs")]

    def _commit_alone(
        self, repository: "pygit2.Repository", tree: str, git_dir: Path, tags: Iterable[str] = ()
    ) -> str:
        """Make the tree's commit the whole history, with the base's tags and then these."""
        from .libgit2 import pygit2

        author = pygit2.Signature(AUTHOR_NAME, AUTHOR_EMAIL, _COMMIT_TIME, 0)
        commit = str(repository.create_commit(None, author, author, "Start\n", tree, []))
        (git_dir / BRANCH).write_text(f"{commit}\n")
        # Of several tags on one commit, `git describe` gives the latest.
        for number, name in enumerate(dict.fromkeys((*self._tags, *tags))):
            tagger = pygit2.Signature(AUTHOR_NAME, AUTHOR_EMAIL, _COMMIT_TIME + number, 0)
            if f"refs/tags/{name}" in repository.references:
                repository.references.delete(f"refs/tags/{name}")
            repository.create_tag(name, commit, pygit2.enums.ObjectType.COMMIT, tagger, f"{name}\n")
        return commit

    async def lay_overlay(self) -> None:
        await super().lay_overlay()
        if self._laid and self._laid.displaces:
            await self._forget_displaced()

    async def _forget_displaced(self) -> None:
        """Leave the agent's repository only what its refs lead to, and so no replaced file."""
        from .libgit2 import pygit2

        git_dir = self._top / ".git"
        repository = pygit2.Repository(str(git_dir), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
        tips = "".join(f"{ref.resolve().target}\n" for ref in repository.references.iterator())
        # With the shadow's settings, because preparation could have changed that repository's.
        git = self._shadow.git.using(GIT_OBJECT_DIRECTORY=git_dir / "objects")
        checksum = await git.setting("pack.packSizeLimit=0").within(CHECKOUT_SECONDS).text(
            "pack-objects", "--quiet", "--revs", "--window=0", git_dir / "objects/pack/pack",
            stdin=tips.encode(),
        )  # fmt: skip
        stale = [path for path in walk(git_dir, "objects") if checksum not in path]
        await trio.to_thread.run_sync(clear, git_dir, [*stale, "logs"])

    def _lay_overlay(self, overlay: Overlay) -> LaidOverlay:
        """The agent's own repository has them committed, as if they had always been there.

        Otherwise `git status` would differ between set-ups, and `git stash` would undo one.
        """
        from .libgit2 import pygit2

        laid, git_dir = super()._lay_overlay(overlay), self._top / ".git"
        if laid.changes:
            repository = pygit2.Repository(str(git_dir), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
            index = repository.index
            for path in (each for each in laid.changes if each in index):
                index.remove(path)
            for path in (each for each, file in laid.changes.items() if file):
                index.add(path)
            index.write()
            # Preparation may have made tags of its own, which `git describe` must still find.
            names = [name for name in repository.references if name.startswith("refs/tags/")]
            tags = (name.removeprefix("refs/tags/") for name in names)
            self._commit_alone(repository, str(index.write_tree()), git_dir, tags)
        return laid

    async def _furnish(self) -> tuple[list[str], Collection[str]]:
        return await trio.to_thread.run_sync(self._hand_out), self._seal.base.empty_submodules

    def _hand_out(self) -> list[str]:
        git_dir = self._top / ".git"
        make_git_dir(git_dir, {"info/exclude": self._seal.excludes})
        for name in self._handed_out:
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._shadow.folder / name, git_dir / name)
        shutil.copy2(self._shadow.index, git_dir / "index")
        self.path.mkdir(parents=True, exist_ok=True)
        included = self._seal.included
        return (
            lay_archive(self._seal.file(included), self._top, overwrite=False) if included else []
        )

    def _holds_agents_work(self) -> bool:
        return bool(self._seal.layers)

    def _history(self) -> tuple[str, str]:
        # The commit is made up, so only its tags can mean anything to a build.
        return self._commit, " ".join(self._tags)

    async def lay_patch(self, name: str) -> None:
        """Apply one of the seal's patches, in an agent's place. Raises AriadneError."""
        landing = await self._landing_of_patch(name, lambda deltas: deltas)
        await self._rewrite(landing.prepared_tree, landing.paths)

    async def _landing_of_patch(
        self, name: str, choose: Callable[[list[Delta]], list[Delta]]
    ) -> Landing:
        try:
            patch, tree = self._seal.file(name), self._start
            tree = await self._shadow.patched(tree, patch) if patch.stat().st_size else tree
        except GitError as error:
            raise AriadneError(
                "PATCH_DOES_NOT_APPLY",
                f"The patch does not fit the task's base: {' '.join(error.message.split())}",
                exit_code=ExitCode.WORKSPACE,
            ) from error
        deltas = choose(await self._snapshots.deltas(self._start, tree))
        return (await trio.to_thread.run_sync(self._landing_of, deltas))[0]

    async def _capture(
        self, before: TreeSnapshot, after: TreeSnapshot, writer: ArtifactWriter
    ) -> Capture:
        tree, omitted = await self._result(after, writer)
        self._deltas = await self._snapshots.deltas(before.tree, after.tree)
        draft = draft_artifact(changed=tree != self._start, omitted=omitted)
        draft = replace(
            draft,
            source_revision=self._seal.base.commit,
            applicable=False,
            ineligible_reason=draft.ineligible_reason or "A trial leaves a patch, but no commit.",
        )
        capture = await writer.write_result(self._start, tree, draft)
        code = self._code_side(self._kept)
        if dropped := self._landing.paths - paths_of(code):
            self._dropped = dropped
            self._landing = (await trio.to_thread.run_sync(self._landing_of, code))[0]
        self._own_landing = self._landing
        return capture

    def _is_test_side(self, path: str) -> bool:
        name = project_path(path, self._seal.prefix)
        return self._test_side.matches(name) and not self._exceptions.matches(name)

    def _code_side(self, deltas: list[Delta]) -> list[Delta]:
        """Without the test side, and without a file or link in the place of one of its folders."""
        singles = list(_without_renames(deltas))
        tests = {each.paths[0] for each in singles if self._is_test_side(each.paths[0])}
        deleted = (each.paths[0] for each in singles if not each.new and each.paths[0] in tests)
        folders = {folder[:-1] for path in deleted for folder in folders_above(path)}
        chosen = [each for each in singles if each.paths[0] not in tests | folders]
        return chosen if tests else deltas

    def edits(self, protects: Callable[[str], bool]) -> list[Edit]:
        """New files count even if Git ignores them, unless it ignores their whole folder."""
        prefix, shadow = self._seal.prefix, self._shadow

        def wanted(path: str) -> bool:
            return protects(project_path(path, prefix))

        edits = []
        for delta in (each for each in _without_renames(self._deltas) if wanted(each.paths[0])):
            old = shadow.content(delta.old)
            new = shadow.content(delta.new, at_most=EDIT_BYTES)
            if delta.new and (new is None or delta.new.mode == SYMLINK):
                new = self._read(delta.new.path) or new or b""
            edits.append(Edit(describe(delta, prefix), old, new))
        strays = [p for p in self._after.loose if p not in self._prepared.marks and wanted(p)]
        known = shadow.folders(self._after.tree, set(map(posixpath.dirname, strays)))
        for path in (each for each in sorted(strays) if posixpath.dirname(each) in known):
            change = describe(Delta(None, TreeEntry(path, 0o100644, "")), prefix)
            change = replace(change, change_type="ignored", new=None)
            edits.append(Edit(change, None, self._read(path)))
        return edits

    def _read(self, path: str) -> bytes:
        """What a program would find there, through any link."""
        with suppress(OSError):
            if (self._top / path).is_file():
                with (self._top / path).open("rb") as file:
                    return file.read(EDIT_BYTES)
        return b""

    async def rewind(
        self, *, has_services: bool, in_place: bool = False, patch: str | None = None
    ) -> Cause | None:
        last, self._landing = self._landing, self._own_landing
        if patch:
            self._landing = await self._landing_of_patch(patch, self._code_side)
        in_place = in_place and last is self._landing
        if in_place:
            await self._rewrite(self._before.tree, self._dropped)
        return await super().rewind(has_services=has_services, in_place=in_place)

    def _checked_files(self) -> tuple[Listing, Collection[str]]:
        from .libgit2 import pygit2

        seal, files = self._seal, self._files(self._landing.tree)
        for path in seal.removed:
            files.pop(seal.prefix + path, None)
        for path, mode, content in archived_contents(seal.file(seal.hidden)) if seal.hidden else ():
            files[seal.prefix + path] = f"{mode:o} {pygit2.hash(content)}"
        return files, self._laid_last()

    def _laid_last(self) -> Collection[str]:
        return {self._seal.prefix + path for path in (*self.hidden_paths, *self._seal.removed)}

    async def lay_change(self) -> Snapshot:
        if self._started_over and self._test_side and self._recipe.commands:
            # This preparation ran the agent's scripts, which may have rewritten the tests.
            await self._rewrite(
                self._start, await trio.to_thread.run_sync(self._tests_as_committed)
            )
        return await super().lay_change()

    def _tests_as_committed(self) -> set[str]:
        paths = (each.path for each in self._shadow.entries(self._start) if each.mode != GITLINK)
        return set(filter(self._is_test_side, paths)).difference(self._prepared.outputs)

    async def _lay(self, tree: str, paths: Collection[str]) -> None:
        await self._rewrite(tree, paths)
        if self._laid_last():
            await trio.to_thread.run_sync(self._lay_hidden)

    def _lay_hidden(self) -> None:
        seal = self._seal
        removed = [seal.prefix + path for path in seal.removed]
        clear(self._top, removed)
        remove_if_empty(self._top, (f for path in removed for f in folders_above(path)))
        if seal.hidden:
            lay_archive(seal.file(seal.hidden), self._top, seal.prefix, overwrite=True)

    def _retention_reason(self, passed: bool) -> str | None:
        is_kept = self._request.retention == "always" and self.record.state == "running"
        return administration.ALWAYS_RETAINED if is_kept else None

    def _save(self) -> None:
        """A trial is on record only if its files are kept."""
        if self.record.state == "retained":
            super()._save()


def _conflict_error(task_id: str, error: GitError) -> AriadneError:
    return AriadneError(
        "DEPENDENCY_RESULT_CONFLICT",
        f"The change of {task_id} does not fit this task's base and its other "
        f"dependencies: {' '.join(error.message.split())}",
        correction="Make tasks that edit the same lines depend on one another, "
        "and give them one `base`.",
        exit_code=ExitCode.WORKSPACE,
    )


def _without_renames(deltas: Iterable[Delta]) -> Iterable[Delta]:
    for delta in deltas:
        if len(delta.paths) == 2:
            yield from (Delta(delta.old, None), Delta(None, delta.new))
        else:
            yield delta
