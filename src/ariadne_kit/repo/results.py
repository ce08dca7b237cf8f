"""A workspace of `run`: it starts from a commit, and its change becomes a result commit."""

import os

import trio
from msgspec.structs import replace

from . import administration
from .capture import ArtifactWriter, draft_artifact
from .checkout import Checkout, require_checkout
from .deltas import GITLINK
from .files import changed_names
from .includes import copy_included
from .isolated import IsolatedWorkspace
from .objects import Base, layer, merge_with_markers, result_ref, store_result
from .shadow import Shadow
from .snapshots import TreeSnapshot
from .submodules import fill_submodules, holds_commit
from .support import no_commit_error
from .workspace import Capture


class ResultWorkspace(IsolatedWorkspace):
    _base: Base
    _source: Checkout | None = None
    _holds_unsaved_work = False
    _changed_filters: tuple[str, ...] = ()
    """Those of the user's repository whose settings changed while the agent ran."""
    _tags = ""

    async def _find_base(self) -> Checkout:
        request = self._request
        if request.source is None or request.source.head is None:
            raise no_commit_error()
        source = await require_checkout(self._root)
        self._base = await trio.to_thread.run_sync(
            layer, source, request.source.head, request.inherited
        )
        self._start = self._base.tree
        self.record = replace(self.record, prepared_revision=self._base.commit)
        self._source = source
        if self._recipe.cache and self._recipe.commands:
            self._tags = await source.git.text("for-each-ref", "refs/tags")
        return source

    async def _borrow(self, source: Checkout) -> None:
        self._shadow = Shadow(self._scratch / "git", self._top, source.prefix)
        await self._shadow.borrow(source, self._base.commit)
        if self._request.lfs_pointers:
            self._shadow.git = self._shadow.git.using(GIT_LFS_SKIP_SMUDGE="1")

    async def _copy_from_checkout(self, source: Checkout) -> tuple[list[str], list[str]]:
        """Returns the included files, and the submodules that stay empty."""
        empty_submodules = await fill_submodules(self._shadow.git, source.top, source.git_dir)
        included = await copy_included(source, self._top)
        self.path = self._top / source.prefix
        self.path.mkdir(parents=True, exist_ok=True)
        return included, empty_submodules

    async def lay_draft(self) -> str | None:
        if (draft := self._request.draft) is None:
            return None
        tree = await merge_with_markers(self._shadow.checkout, self._start, draft)
        deltas = await self._snapshots.deltas(self._start, tree)
        landing, _ = await trio.to_thread.run_sync(self._landing_of, deltas)
        await self._rewrite(landing.prepared_tree, landing.paths)
        return landing.prepared_tree

    def _holds_agents_work(self) -> bool:
        return bool(self._request.inherited)

    def _history(self) -> tuple[str, str]:
        return self._base.commit, f"{self._base.commit} {self._tags}"

    async def _capture(
        self, before: TreeSnapshot, after: TreeSnapshot, writer: ArtifactWriter
    ) -> Capture:
        source, head, base = self._source, self.record.source_revision, self._base
        assert source is not None and head is not None
        self._holds_unsaved_work = True
        tree, omitted = await self._result(after, writer)
        left_out = await self._submodule_work(source, before, after)
        draft = replace(
            draft_artifact(changed=tree != base.tree, omitted=omitted, left_out=left_out),
            source_revision=head,
            prepared_revision=base.commit,
            changed_filters=self._changed_filters or None,
        )

        async def store() -> tuple[str, str]:
            run_id = self._request.run_id
            revision = await store_result(source, self._shadow, run_id, base, tree, head)
            return revision, result_ref(run_id)

        capture = await writer.write_result(base.tree, tree, draft, store)
        self._holds_unsaved_work = left_out is not None
        return capture

    async def _submodule_work(
        self, source: Checkout, before: TreeSnapshot, after: TreeSnapshot
    ) -> str | None:
        """Says what exists only in this workspace's submodules, and so in no result."""
        paths = changed_names(before.in_submodules, after.in_submodules)
        for old, new, *_ in self._kept:
            moved = old and new and old.mode == new.mode == GITLINK
            if new and moved and not await holds_commit(source.top / new.path, new.object_id):
                paths.append(new.path)
        if not paths:
            return None
        message = f"A result cannot hold work done inside a submodule: {self._listed(paths)}."
        self.warnings.append(message)
        return message

    async def close(self, *, passed: bool) -> None:
        if self._source is None:  # Nothing was made.
            self.record = replace(self.record, state="failed", metadata_path=None)
        else:
            await super().close(passed=passed)

    def _retention_reason(self, passed: bool) -> str | None:
        retention = self._request.retention
        if self.record.state == "creating" or retention == "never" or not os.path.isdir(self._top):
            return None
        if self._holds_unsaved_work:
            return administration.UNSAVED_WORK
        if retention == "always":
            return administration.ALWAYS_RETAINED
        return None if passed else "The attempt did not pass."
