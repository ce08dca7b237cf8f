"""What a sealed workspace is made from. With the files that it names, it needs no repository."""

from pathlib import Path

from msgspec import Struct


class Layer(Struct, frozen=True):
    """The change of a task that this one depends on."""

    task_id: str
    patch: str


class SealedBase(Struct, frozen=True, kw_only=True):
    """A commit's tree, without the answers, and with submodules and LFS content as plain files."""

    commit: str
    tree: str
    pack: str
    pack_index: str
    empty_submodules: tuple[str, ...] = ()


class Seal(Struct, frozen=True, kw_only=True):
    """Files are named after their content, and lie side by side in `folder`."""

    folder: str
    base: SealedBase
    prefix: str
    """The project's folder in the tree, with a final slash; empty at the top."""
    layers: tuple[Layer, ...] = ()
    included: str | None = None
    """An archive of what `.worktreeinclude` names."""
    hidden: str | None = None
    """An archive of the files that only verification sees."""
    excludes: bytes = b""
    """The patterns of the repository's `info/exclude`."""

    @property
    def files(self) -> tuple[Path, ...]:
        patches = (layer.patch for layer in self.layers)
        names = (self.base.pack, self.base.pack_index, self.included, self.hidden, *patches)
        return tuple(self.file(name) for name in dict.fromkeys(names) if name)

    def file(self, name: str) -> Path:
        return Path(self.folder, name)
