"""A Git folder that only Ariadne uses, through which it reads and writes a workspace's files.

An agent can change the settings, attributes, refs and objects of the repository that it works in,
and the user may run `git gc` there at any moment. So the shadow has a copy of the settings from
before the agent, and objects of its own. It only borrows those that were already committed.
"""

import math
import os
import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import trio

from .checkout import Checkout
from .deltas import GITLINK, Delta, TreeEntry, changed_paths, tree_entries
from .git import CHECKOUT_SECONDS, Git, make_git_dir, nul_separated
from .patches import apply_to_index

ATTRIBUTES = ".gitattributes"
_LISTING = ("config", "--list", "--show-scope", "-z")
_OWN_SCOPES = ("local", "worktree")
# These say where a repository is and how it is stored, or are hooks, or were already followed.
_UNCOPIED = re.compile(
    r"core\.(bare|worktree|repositoryformatversion|hookspath)$|(extensions|hook|include|includeif)\."
)
_HARMLESS = re.compile(
    r"core\.(autocrlf|eol|symlinks|filemode|ignorecase|sparsecheckout\w*)|index\.sparse"
    r"|user\.(name|email)|filter\.lfs\.\w+|remote\..*\.(url|fetch)"
)
_FILTER_COMMAND = re.compile(r"filter\..*\.(clean|smudge|process)")
_PLAIN_LFS = re.compile(r"git[- ]lfs [\w% -]+")
# What Git needs to read the history and the index, and where encrypting filters keep their keys.
_LINKED = ("shallow", "sharedindex.*", "git-crypt", "crypt", "annex")
# The attributes that decide whether a change can be seen. Those for line endings do not.
_UNSET = b"* !diff !filter !ident !working-tree-encoding\n"
_RULE = re.compile(rb'\s*("?)((?<=")(?:\\.|[^"])*|[^\s#]\S*)"?(\s.*)')
_LARGEST_DISGUISED = 16 * 2**20
# By tree. Most attempts of a batch start from the same one.
_last_listing: dict[str, dict[str, str]] = {}


async def personal_settings(git: Git) -> tuple[str, ...]:
    """The user's own and the system's, for `Shadow.create`."""
    listing = await git.fields(*_LISTING)
    pairs = zip(listing[::2], listing[1::2], strict=True)
    return tuple(field for pair in pairs if pair[0] not in _OWN_SCOPES for field in pair)


class Shadow:
    def __init__(self, folder: Path, top: Path, prefix: str) -> None:
        self.folder = folder
        self.checkout = Checkout(top, prefix, folder, folder)
        self.index = folder / "index"
        self.git = Git(top).using(
            GIT_DIR=folder,
            GIT_WORK_TREE=top,
            GIT_CONFIG_GLOBAL=folder / "global-config",
            GIT_CONFIG_NOSYSTEM="1",
        )
        self.settings: dict[str, str] = {}
        """The last value of each, as it was before the agent."""
        self._own_attributes = b""
        self._overridden = False

    def create(self, excludes: bytes, settings: Sequence[str]) -> None:
        """With no history, and none of any repository's settings. This blocks."""
        make_git_dir(self.folder, {"info/exclude": excludes})
        self._own_attributes = (self.folder / "info" / "attributes").read_bytes()
        self._copy_settings(settings)

    async def borrow(self, source: Checkout, commit: str | None) -> None:
        """With the objects and the settings of the user's repository, and `commit` as its HEAD."""
        listing = await source.git.fields(*_LISTING)
        await trio.to_thread.run_sync(self._borrow, source, commit, listing)

    def _copy_settings(self, listing: Sequence[str]) -> list[str]:
        """Copies the user's and the system's, and returns the repository's own."""
        outer, local = [], []
        for scope, entry in zip(listing[::2], listing[1::2], strict=True):
            key, _, value = entry.partition("\n")
            self.settings[key] = value
            if scope in _OWN_SCOPES and not _UNCOPIED.match(key):
                local.append(entry)
            elif scope != "command" and not _UNCOPIED.match(key):
                outer.append(entry)
                # An identity from `includeIf` would not apply in a folder somewhere else.
                local += [entry] if key.startswith("user.") else []
        (self.folder / "global-config").write_bytes(_config_file(outer))
        return local

    def _borrow(self, source: Checkout, commit: str | None, listing: list[str]) -> None:
        folder, common = self.folder, source.common_dir
        self._own_attributes = _read(common / "info/attributes")
        make_git_dir(folder, {
            "config": b"",
            "objects/info/alternates": os.fsencode(common / "objects") + b"\n",
            "info/attributes": self._own_attributes,
            "info/exclude": _read(common / "info/exclude"),
            **({"HEAD": f"{commit}\n".encode()} if commit else {}),
        })  # fmt: skip
        local = self._copy_settings(listing)
        lfs = common / (self.settings.get("lfs.storage") or "lfs")
        with (folder / "config").open("ab") as file:
            file.write(_config_file([*local, f"lfs.storage\n{lfs}"]))
        if patterns := _read(source.git_dir / "info/sparse-checkout"):
            (folder / "info/sparse-checkout").write_bytes(patterns)
        for home in {source.git_dir, common}:
            for found in (each for name in _LINKED for each in home.glob(name)):
                with suppress(FileExistsError):
                    (folder / found.name).symlink_to(found)

    def hand_out(self, git_dir: Path, *, to_sandbox: bool = False) -> None:
        """Make `git_dir` a repository for the agent, with copies of what this one borrowed.

        A sandbox gets only harmless settings: others hold passwords, or name what it cannot see.
        """
        names = ["HEAD", "shallow", "objects/info/alternates", "info/attributes", "info/exclude"]
        names += ["info/sparse-checkout"] if to_sandbox else ["info/sparse-checkout", "config"]
        held = (name for name in names if (self.folder / name).exists())
        make_git_dir(git_dir, {name: _read(self.folder / name) for name in held})
        if to_sandbox:
            harmless = (
                f"{k}\n{v or 'true'}" for k, v in self.settings.items() if _HARMLESS.fullmatch(k)
            )
            with (git_dir / "config").open("ab") as file:
                file.write(_config_file(re.sub(r"(?<=://)[^/]*@", "", each) for each in harmless))

    def distrust_files(self, root: Path) -> None:
        """From now on, have Git run nothing that the files hold, and fetch nothing that they name.

        A filter's command may be a script of the project's, so it is run in the user's checkout,
        which holds `root`.
        """
        # An empty or a relative entry would mean a folder among the files.
        searched = os.environ.keys() & {"PATH", "LD_LIBRARY_PATH"}
        self.git = self.git.using(
            **{n: ":".join(filter(os.path.isabs, os.environ[n].split(":"))) for n in searched}
        )
        leave = f"unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE; cd {shlex.quote(str(root))}"
        leave += "/.." * self.checkout.prefix.count("/") + " || exit; "
        entries = [
            f"{key}\n{leave.replace('%', '%%' if 'process' not in key else '%')}{command}"
            for key, command in self.settings.items()
            if _FILTER_COMMAND.fullmatch(key) and command and not _PLAIN_LFS.fullmatch(command)
        ]
        # It outranks `.lfsconfig`. What the start needs has been fetched by now.
        entries.append("lfs.url\nfile:///dev/null")
        with (self.folder / "config").open("ab") as file:
            file.write(_config_file(entries))

    def keep_attributes_of(self, tree: str) -> None:
        """Measure by the attributes in `tree`, whatever the files now say. This blocks.

        `info/attributes` outranks every `.gitattributes`, so their rules are repeated there.
        """
        home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
        personal = self.settings.get("core.attributesfile") or home / "git/attributes"
        parts = [_UNSET, _read(Path(os.path.expanduser(personal)))]
        entries = (each for each in self.entries(tree) if each.path.split("/")[-1] == ATTRIBUTES)
        for entry in sorted(entries, key=lambda each: each.path.count("/")):
            parts += _rules_from_top(posixpath.dirname(entry.path), self.content(entry) or b"")
        (self.folder / "info/attributes").write_bytes(b"\n".join([*parts, self._own_attributes]))
        self._overridden = True

    def unmask(self, deltas: Iterable[Delta]) -> bool:
        """Treat as text the files that only a few NUL bytes make binary. Says whether any did."""
        paths = [
            delta.new.path
            for delta in deltas
            if delta.binary
            and delta.new
            and _is_disguised(self.content(delta.new, at_most=_LARGEST_DISGUISED) or b"")
        ]
        with (self.folder / "info/attributes").open("ab") as file:
            file.writelines(b'\n"/%s" diff\n' % _quoted(path) for path in paths)
        self._overridden |= bool(paths)
        return bool(paths)

    def _follow_attributes(self) -> None:
        """Files are written as a checkout of the result would write them."""
        if self._overridden:
            (self.folder / "info/attributes").write_bytes(self._own_attributes)
            self._overridden = False

    async def check_out(self, tree: str) -> None:
        """Fill an empty working tree."""
        self._follow_attributes()
        self.index.unlink(missing_ok=True)
        git = self.git.setting("checkout.workers=0").within(CHECKOUT_SECONDS)
        await git.run("read-tree", "--reset", "-u", tree)

    async def indexed(self, tree: str) -> Git:
        """Git with an index that holds `tree`, until this is next called."""
        git = self.git.using(GIT_INDEX_FILE=self.folder / "indexed").setting("index.sparse=false")
        await git.run("read-tree", tree)
        return git

    async def write(self, git: Git, paths: Iterable[str]) -> None:
        """Write these files of the index that `git` has, over whatever is in their way."""
        self._follow_attributes()
        await git.run("checkout-index", "--force", "-z", "--stdin", stdin=nul_separated(paths))

    async def patched(self, tree: str, patch: Path) -> str:
        """`tree` with a patch. Raises GitError if it does not fit.

        Its paths may start at the top of the repository or at the project's root.
        """
        git = await self.indexed(tree)
        await apply_to_index(git, patch, self.checkout.prefix)
        return await git.text("write-tree")

    def entries(self, tree: str) -> Iterator[TreeEntry]:
        return tree_entries(self.checkout, tree)

    def listing(self, start: str, tree: str) -> dict[str, str]:
        """The mode and the id of each file in `tree`. Quick if that is much like `start`."""
        from .libgit2 import pygit2

        if (files := _last_listing.get(start)) is None:
            files = {each.path: f"{each.mode:o} {each.object_id}" for each in self.entries(start)}
            _last_listing.clear()
            _last_listing[start] = files
        files, repository = dict(files), self.checkout.open()
        old, new = (repository[each].peel(pygit2.Tree) for each in (start, tree))
        for path in (os.fsdecode(b"/".join(each)) for each in changed_paths(old, new)):
            files.pop(path, None)
            if path and path in new and not isinstance(entry := new[path], pygit2.Tree):
                files[path] = f"{entry.filemode:o} {entry.id}"
        return files

    def held(self, tree: str, paths: Collection[str]) -> set[str]:
        """Those of `paths` that are files or links in `tree`."""
        return self._of_type("blob", tree, [path for path in paths if path[-1] != "/"])

    def folders(self, tree: str, paths: Collection[str]) -> set[str]:
        """Those of `paths` that are folders in `tree`. The top is the empty path."""
        return self._of_type("tree", tree, paths)

    def _of_type(self, name: str, tree: str, paths: Collection[str]) -> set[str]:
        from .libgit2 import pygit2

        if not paths:
            return set()
        root = self.checkout.open()[tree].peel(pygit2.Tree)
        found = ((path, root[path] if path else root) for path in paths if not path or path in root)
        return {path for path, entry in found if entry.type_str == name}

    def content(self, entry: TreeEntry | None, *, at_most: float = math.inf) -> bytes | None:
        """None for no file, or one that is too large."""
        if entry is None:
            return None
        if entry.mode == GITLINK:
            return b""
        repository = self.checkout.open()
        _, size = repository.odb.read_header(entry.object_id)
        return repository[entry.object_id].read_raw() if size <= at_most else None


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() else b""


def _config_file(entries: Iterable[str]) -> bytes:
    """From entries as `git config --list -z` prints them."""

    def quoted(text: str) -> str:
        return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text).replace("\n", r"\n"))

    lines = []
    for key, has_value, value in (entry.partition("\n") for entry in entries):
        place, _, name = key.rpartition(".")
        section, has_subsection, subsection = place.partition(".")
        lines.append(f"[{section} {quoted(subsection)}]\n" if has_subsection else f"[{section}]\n")
        lines.append(f"\t{name} = {quoted(value)}\n" if has_value else f"\t{name}\n")
    return os.fsencode("".join(lines))


def _rules_from_top(folder: str, rules: bytes) -> Iterator[bytes]:
    """The lines of a folder's `.gitattributes`, with patterns that mean the same from the top."""
    if not folder:
        yield rules.removeprefix(b"\xef\xbb\xbf")
        return
    for found in filter(None, map(_RULE.fullmatch, rules.splitlines())):
        is_quoted, pattern, attributes = found.groups()
        if not is_quoted:
            pattern = re.sub(rb'["\\]', rb"\\\g<0>", pattern)
        depth = b"" if b"/" in pattern.rstrip(b"/") else b"**/"
        yield b'"/%s/%s%s"%s' % (_quoted(folder), depth, pattern.lstrip(b"/"), attributes)


def _quoted(path: str) -> bytes:
    """As the inside of a quoted pattern that matches only itself."""
    literal = re.sub(rb"[][*?\\]", rb"\\\g<0>", os.fsencode(path))
    return re.sub(rb'["\\]', rb"\\\g<0>", literal).replace(b"\n", rb"\n")


def _is_disguised(content: bytes) -> bool:
    undecodable = content.decode(errors="replace").count("\N{REPLACEMENT CHARACTER}")
    return b"\0" in content and 2 * (content.count(b"\0") + undecodable) < content.count(b"\n")
