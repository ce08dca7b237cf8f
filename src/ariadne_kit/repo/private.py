"""A workspace of `run` that lies outside the checkout, and has a repository of its own.

That repository borrows the user's objects, and begins with copies of their refs and settings.
"""

import shutil
from collections.abc import Collection
from functools import partial

import trio
from msgspec.structs import replace

from .checkout import Checkout
from .deltas import GITLINK
from .inputs import Cause
from .objects import base_ref
from .outside import OutsideWorkspace
from .overlap import together
from .results import ResultWorkspace


class PrivateWorkspace(ResultWorkspace, OutsideWorkspace):
    _refs: bytes

    async def _create(self) -> None:
        self.record = replace(self.record, private=True)
        source = await self._find_base()
        await trio.to_thread.run_sync(self._claim)
        pin = partial(
            source.git.run, "update-ref", base_ref(self._request.run_id), self._base.commit
        )
        await together(pin, partial(self._read_refs, source), partial(self._borrow, source))
        await self._fill()
        await trio.to_thread.run_sync(self._save)

    def _claim(self) -> None:
        super()._claim()
        self._locate(self._top)
        self._save()

    async def _read_refs(self, source: Checkout) -> None:
        shared = ("refs/heads", "refs/tags", "refs/remotes")
        done = await source.git.run("for-each-ref", "--format=%(objectname) %(refname)", *shared)
        self._refs = done.stdout

    async def _furnish(self) -> tuple[list[str], Collection[str]]:
        assert self._source is not None
        await trio.to_thread.run_sync(self._hand_out)
        return await self._copy_from_checkout(self._source)

    def _hand_out(self) -> None:
        git_dir = self._top / ".git"
        self._shadow.hand_out(git_dir, to_sandbox=self._confinement.is_closed)
        (git_dir / "packed-refs").write_bytes(self._refs)
        shutil.copy2(self._shadow.index, git_dir / "index")

    async def rewind(
        self, *, has_services: bool, in_place: bool = False, patch: str | None = None
    ) -> Cause | None:
        # What was done to a submodule cannot be made again from the result.
        moved = any(delta.new and delta.new.mode == GITLINK for delta in self._kept)
        in_place = moved or self._holds_unsaved_work
        return await super().rewind(has_services=has_services, in_place=in_place)

    async def _leave(self, *, keep: bool) -> None:
        assert self._source is not None
        unpin = partial(self._source.git.ask, "update-ref", "-d", base_ref(self._request.run_id))
        await together(partial(super()._leave, keep=keep), unpin)
