"""One attempt's sandbox: what it holds, what each role may reach, and what it refused."""

import os
import re
import socket
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import trio
from msgspec import Struct
from msgspec.structs import asdict, replace

from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.project.config import AgentConfig, Config, ProcessSpec, SandboxSettings
from ariadne_kit.project.config.hosts import entries_for, is_local, parse_entry
from ariadne_kit.project.config.programs import program_in
from ariadne_kit.records.events import HostRefused
from ariadne_kit.records.run import PassedLimit, ProcessRecord, RefusedHost, Role, SandboxRecord
from ariadne_kit.repo import remove_tree
from ariadne_kit.repo.outside import OutsideWorkspace
from ariadne_kit.runtime import (
    Actor,
    Command,
    HolderLink,
    PlacedCommand,
    Redactor,
    WardenLink,
    current_actor,
    open_actor,
    open_nursery,
    take_turn,
)

from .base import PROXY_NAME, LimitPassed, Sandbox
from .bubblewrap import DOWNLOADS, HOME, PLACE, STAND_IN_ID, Layout, open_bubblewrap, user_name
from .hints import Hints
from .proxy import Proxy
from .registries import Registries
from .variables import admitted
from .view import ShownFiles, project_folders

# Above the ports that the kernel hands out, and the same each time, as a cached preparation needs.
_PROXY_PORT = 61080
_PROXY = f"http://127.0.0.1:{_PROXY_PORT}"
_JAVA_PROXY = " ".join(
    f"-D{scheme}.proxyHost=127.0.0.1 -D{scheme}.proxyPort={_PROXY_PORT}"
    for scheme in ("http", "https")
)
_PROXY_VARIABLES = {
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), _PROXY),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1,::1,0.0.0.0"),
    # These pay no heed to the usual variables.
    "NODE_USE_ENV_PROXY": "1",
    "JAVA_TOOL_OPTIONS": _JAVA_PROXY,
    "YARN_HTTP_PROXY": _PROXY,
    "YARN_HTTPS_PROXY": _PROXY,
}
_OWN_VARIABLES = {
    "HOME": str(HOME),
    "ARIADNE_SANDBOX": "bubblewrap",
    "PIP_CACHE_DIR": f"{DOWNLOADS}/pip",
    "npm_config_cache": f"{DOWNLOADS}/npm",
    # Otherwise each would ask its registry for a newer self, and be reported as refused.
    "npm_config_update_notifier": "false",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
}
_MOST_REFUSALS = 50


class SandboxOrder(Struct, frozen=True, kw_only=True):
    """What a sandbox must know of its attempt."""

    config: Config
    root: Path
    """Where relative paths in the settings start."""
    private: tuple[Path, ...]
    """Folders of the project, and any others that hold answers."""
    agent: AgentConfig | None = None
    checks: tuple[ProcessSpec, ...] = ()
    is_trial: bool = False
    concurrency: int = 1

    @property
    def settings(self) -> SandboxSettings:
        assert self.config.sandbox is not None
        return self.config.sandbox

    def view(self, *also_hidden: Path) -> tuple[ShownFiles, Registries]:
        """This blocks. Raises AriadneError if a listed path is missing."""
        private = (each for folder in self.private for each in project_folders(folder))
        view = ShownFiles(os.environ, private, *also_hidden)
        registries = Registries(os.environ, view.home)
        for path in registries.paths:
            view.show(path)
        preparation = self.config.execution.worktree.preparation
        for spec in (*preparation.commands, *preparation.warm_up, *self.checks):
            view.show_program(spec, from_project=False)
        for spec in self.agent.commands if self.agent else ():
            view.show_program(spec, from_project=True)
        for access, names in (("read", self.settings.read), ("write", self.settings.write)):
            for name in names:
                path = Path(os.path.normpath(self.root / os.path.expanduser(name)))
                view.show(path, "write" if access == "write" else "read", link=True)
                if not (os.path.exists(path) and view.shows(path)):
                    raise _bad_path(f"sandbox.{access}", name, os.path.exists(path))
        return view, registries


def _bad_path(field: str, name: str, exists: bool) -> AriadneError:
    problem = "is a folder that the sandbox has its own of" if exists else "does not exist"
    return AriadneError(
        "SANDBOX_PATH_INVALID",
        printable(f"{name}, which is in {field}, {problem}."),
        field=field,
        correction="Name something in it." if exists else "Create it, or take it off the list.",
        exit_code=ExitCode.REPOSITORY,
    )


class BubblewrapSandbox(Sandbox):
    """It is started with the first command, and again whenever the workspace is made anew."""

    is_closed = True
    stand_in_id = STAND_IN_ID
    _actor: Actor
    _nursery: trio.Nursery
    _layout: Layout
    _registries: Registries

    def __init__(
        self, order: SandboxOrder, workspace: OutsideWorkspace, redactor: Redactor
    ) -> None:
        self._order, self._settings, self._workspace = order, order.settings, workspace
        self._redactor = redactor
        agent = order.agent or AgentConfig()
        self._program = program_in(agent.command)[0] if agent.command else None
        self._signed_in = None if agent.gateway else self._program
        """The agent's program, if it needs its own login."""
        self._proxy = Proxy(os.environ, self._note_refusal)
        self._role: Role = "preparation"
        self._inherited: dict[Role, Mapping[str, str]] = {}
        self._view: ShownFiles | None = None
        self._running: _LiveHolder | None = None
        self._is_stale = False
        self._starting = trio.Lock()
        self._refused: dict[RefusedHost, None] = {}
        self._limit: PassedLimit | None = None
        self._limit_seen = trio.Event()
        workspace.confine(self, self._furnish)

    def inside(self, text: str | os.PathLike[str]) -> str:
        if "/" not in (text := os.fspath(text)):  # As most variables, which all pass through here.
            return text
        return text.replace(str(self._workspace.side_folder()), str(PLACE))

    def outside(self, path: str | os.PathLike[str]) -> str:
        folder = str(self._workspace.side_folder())
        return re.sub(rf"^{PLACE}(?=/|$)", lambda _: folder, os.fspath(path))

    def confine(self, command: Command) -> Command:
        env = {name: self.inside(value) for name, value in (command.env or {}).items()}
        argv, cwd = [self.inside(word) for word in command.argv], self.inside(command.cwd)
        return PlacedCommand(
            **asdict(replace(command, argv=argv, cwd=cwd, env=env)), warden=self._warden
        )

    def _furnish(self, borrowed: Sequence[Path]) -> None:
        """Make the fresh home, beside a workspace that no command has touched. This blocks."""
        folder = self._workspace.side_folder()
        self._is_stale = True
        if self._view is None:
            # The folder that holds every attempt's own may lie in one that is shown.
            view, self._registries = self._order.view(folder.parents[2])
            for path in borrowed:
                view.show(path)
            files = self._signed_in.login_files(os.environ) if self._signed_in else {}
            # One in a listed folder is reached through that folder's link.
            logins = {
                name: file
                for name, file in files.items()
                if not any(map(Path(name).is_relative_to, view.in_home))
            }
            self._view, self._layout = view, Layout(view, logins)
        home = folder / "home"
        for name in (".cache", ".config", ".local/share"):
            (home / name).mkdir(parents=True, exist_ok=True)
        self._layout.make_mount_points(folder)
        copies = {Path(name): text for name, text in self._registries.settings.items()}
        # Outer ones first, and a link before a copy of the same name.
        for path in sorted({*self._view.in_home, *copies}):
            if any((home / each).is_symlink() for each in path.parents):
                continue
            (home / path).parent.mkdir(parents=True, exist_ok=True)
            if path in self._view.in_home:
                remove_tree(home / path)
                (home / path).symlink_to(self._view.home / path)
            else:
                (home / path).write_text(copies[path], errors="replace")

    def variables(self, environ: Mapping[str, str], role: Role) -> Mapping[str, str]:
        if role in self._inherited:
            return self._inherited[role]
        listed, also = self._settings.env, ""
        if role == "agent" and self._program:
            also = self._program.own_variables
            listed += self._signed_in.token_variables if self._signed_in else ()
        own = _OWN_VARIABLES | dict.fromkeys(("USER", "LOGNAME"), user_name())
        variables = admitted(environ, listed, also)
        if role != "verification" or self._settings.proxy_for_checks:
            own |= _PROXY_VARIABLES
            if java := variables.get("JAVA_TOOL_OPTIONS"):
                own["JAVA_TOOL_OPTIONS"] += f" {java}"
        allowed = self._allowed(role)
        if not any(each in allowed for each in self._registries.hosts):
            own["UV_OFFLINE"] = "1"  # uv would not use its cache without asking the registry.
        return self._inherited.setdefault(role, variables | own)

    def _allowed(self, role: Role) -> tuple[str, ...]:
        settings = self._settings
        if role == "preparation":
            return (*settings.network, *settings.preparation_network, *self._registries.hosts)
        if role == "agent" and not self._order.is_trial:
            return self._allowed("preparation")
        return settings.network

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with open_nursery() as nursery:
            serving = await nursery.start(self._serve)
            yield
            serving.cancel()

    async def _serve(self, task_status: trio.TaskStatus[trio.CancelScope]) -> None:
        attempt = current_actor()
        async with (
            open_actor(PROXY_NAME, winds_down=True) as self._actor,
            open_nursery() as self._nursery,
        ):
            task_status.started(self._nursery.cancel_scope)
            with self._actor.interruptible():
                await trio.sleep_forever()
            # An attempt cannot go on without its proxy, and needs it while it winds down.
            attempt.cancel(self._actor.cancel_reason or "user")
            await trio.sleep_forever()

    async def enter(self, role: Role, providers: Iterable[str] = ()) -> None:
        if self._passed_limit():
            raise LimitPassed
        self._role, running = role, await self._started()
        named = (
            each for text in providers for each in (text, *entries_for(text)) if parse_entry(each)
        )
        allowed = (*self._allowed(role), *named)
        self._proxy.allow(allowed)
        # A registry's port is there to refuse on, whether or not this attempt had to prepare.
        for host, port in filter(None, map(parse_entry, (*allowed, *self._allowed("preparation")))):
            if port and is_local(host) and port not in running.forwarded:
                running.forwarded.add(port)
                await self._forward(running, host, port)

    async def _forward(self, running: "_LiveHolder", host: str, port: int) -> None:
        """Make a port of this machine's loopback appear on the sandbox's."""
        for address in ("127.0.0.1", "::1") if host in ("localhost", "::1") else (host,):
            try:
                listener = await _listen(running.holder, address, port)
            except OSError as error:
                if address == "::1":  # IPv6 may be turned off.
                    continue
                raise AriadneError(
                    "SANDBOX_PORT_UNAVAILABLE",
                    f"Port {port} cannot be forwarded into the sandbox: {error.strerror or error}.",
                    correction="Use a port above 1023 that the attempt's own commands leave free.",
                    exit_code=ExitCode.REPOSITORY,
                ) from None
            running.nursery.start_soon(self._proxy.serve, listener, (host, port))

    async def listen(self) -> list[trio.SocketListener]:
        return [await _listen((await self._started()).holder, "127.0.0.1", 0)]

    async def _warden(self) -> WardenLink:
        return (await self._started()).holder.warden()

    async def _started(self) -> "_LiveHolder":
        async with self._starting:
            if (old := self._running) and (self._is_stale or old.holder.last_words is not None):
                self._passed_limit()
                old.nursery.cancel_scope.cancel()
                await old.ended.wait()
                self._running = None
            if self._running is None:
                self._is_stale = False
                async with take_turn():
                    self._running = await self._nursery.start(self._run)
            return self._running

    async def _run(self, task_status: "trio.TaskStatus[_LiveHolder]") -> None:
        own, ended = self._workspace.scratch / "sandbox", trio.Event()
        grace = self._order.config.execution.termination_grace_ms / 1000
        await trio.to_thread.run_sync(remove_tree, own)
        folder = self._workspace.side_folder()
        try:
            async with (
                open_bubblewrap(self._layout, folder, own, self._settings, grace) as holder,
                open_nursery() as nursery,
            ):
                nursery.start_soon(
                    self._proxy.serve, await _listen(holder, "127.0.0.1", _PROXY_PORT)
                )
                task_status.started(_LiveHolder(holder, nursery, ended, set()))
                await holder.wait()
                self._passed_limit()
        finally:
            ended.set()

    def _passed_limit(self) -> PassedLimit | None:
        said = self._running.holder.last_words if self._running else None
        if said and not self._limit:
            self._limit = PassedLimit(
                kind="memory" if said == "memory" else "processes", role=self._role
            )
            self._limit_seen.set()
        return self._limit

    async def wait_for_limit(self) -> None:
        await self._limit_seen.wait()

    def _note_refusal(self, entry: str) -> None:
        refusal = RefusedHost(host=self._redactor.redact_text(entry), role=self._role)
        if refusal not in self._refused and len(self._refused) < _MOST_REFUSALS:
            self._refused[refusal] = None
            self._actor.emit(HostRefused(host=refusal.host, role=refusal.role))

    def record(self, failed: Sequence[ProcessRecord] = ()) -> SandboxRecord:
        record = SandboxRecord(
            kind="bubblewrap",
            memory_mb=self._settings.memory_mb,
            processes=self._settings.processes,
            concurrency=self._order.concurrency,
            refused=tuple(self._refused),
            passed_limit=self._passed_limit(),
        )
        if not (failed and self._view):
            return record
        agents_own = (self._order.agent and self._order.agent.env) or {}
        hints = Hints(failed, self._view, self._registries, {**os.environ, **agents_own})
        return replace(
            record,
            unseen_paths=hints.paths(Path(self.outside(HOME)), is_trial=self._order.is_trial),
            unseen_variables=hints.variables(
                self.variables(os.environ, "agent"), self._settings.env
            ),
            stumbled_on_proxy=self._role == "verification" and hints.speak_of(_PROXY_PORT),
            uv_was_offline=hints.uv_was_offline(),
        )


class _LiveHolder(Struct):
    holder: HolderLink
    nursery: trio.Nursery
    ended: trio.Event
    forwarded: set[int]


async def _listen(holder: HolderLink, address: str, port: int) -> trio.SocketListener:
    made = await holder.new_socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
    try:
        made.bind((address, port))
        made.listen(socket.SOMAXCONN)
    except OSError:
        made.close()
        raise
    return trio.SocketListener(trio.socket.from_stdlib_socket(made))
