"""What `ariadne.yml` and task files may say, in their current version."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, json

from ariadne_kit.agent import Price as Price
from ariadne_kit.repo import Globs
from ariadne_kit.text import command_line

CURRENT_VERSION = 5
DEFAULT_AGENT = "default"
HIDDEN_SUFFIX = ".hidden"
"""No test runner, linter or compiler takes a file of such a name for one of the project's."""
MAX_CONCURRENCY = 256
MAX_RETRY_DELAY_MS = 3_600_000

Text = Annotated[str, Meta(min_length=1)]
TimeoutMs = Annotated[int, Meta(ge=1, le=86_400_000)]
Concurrency = Annotated[int, Meta(ge=1, le=MAX_CONCURRENCY)]
Count = Annotated[int, Meta(ge=0)]

FailureMode = Literal["continue", "fail-fast"]
Isolation = Literal["shared", "worktree"]
Retention = Literal["on-failure", "always", "never"]
WorkspaceMode = Literal["mutable", "read-only"]
OutputFormat = Literal["text", "codex", "claude", "acp"]
ModelProtocol = Literal["openai", "anthropic", "gemini"]
CheckRole = Literal["tests", "lint", "types", "build"]
RunnerName = Literal[
    "pytest", "unittest", "node", "jest", "vitest", "mocha", "go", "cargo", "junit"
]

CHECK_KEYS = ("runner", "report", "role", "only")
"""The keys that only a check's command has. Unset, they are in no record and no fingerprint."""
REQUIRED_TESTS_VERSION = 1


class Section(Struct, frozen=True):
    pass


class Exec(Section, frozen=True, tag="exec", tag_field="kind"):
    file: Text
    args: tuple[str, ...] = ()
    runner: RunnerName | UnsetType = UNSET
    report: Text | UnsetType = UNSET
    """A glob for the JUnit XML files that it writes, from the project root."""
    role: CheckRole | UnsetType = UNSET
    only: tuple[Text, ...] | UnsetType = UNSET
    """The test files that its runner is narrowed to, from the project root."""

    @property
    def argv(self) -> tuple[str, ...]:
        return (self.file, *self.args)

    @property
    def display(self) -> str:
        return command_line(self.argv)


class Shell(Section, frozen=True, tag="shell", tag_field="kind"):
    command: Text
    runner: RunnerName | UnsetType = UNSET
    report: Text | UnsetType = UNSET
    role: CheckRole | UnsetType = UNSET
    only: tuple[Text, ...] | UnsetType = UNSET

    @property
    def argv(self) -> tuple[str, ...]:
        return ("/bin/sh", "-c", self.command)

    @property
    def display(self) -> str:
        return self.command


ProcessSpec = Exec | Shell


class McpServer(Section, frozen=True):
    """Either a program that speaks MCP on stdio, or the address of one that speaks HTTP."""

    command: ProcessSpec | None = None
    url: Text | None = None
    headers: dict[str, str] | UnsetType = UNSET
    """For a `url`. `${NAME}` in a value stands for that environment variable."""


class Builtin(Section, frozen=True):
    provider: Literal["anthropic", "openai"]
    model: Text
    base_url: Text | None = None
    api_key_env: Text | None = None
    max_turns: Annotated[int, Meta(ge=1)] = 100
    context_window: Annotated[int, Meta(ge=1)] | None = None
    graphs: tuple[Text, ...] = ()
    mcp_servers: dict[str, McpServer] = {}
    api: Literal["chat", "responses"] | None = None
    thinking: Annotated[int, Meta(ge=1024)] | Literal["adaptive"] | None = None
    max_output_tokens: Annotated[int, Meta(ge=1)] | None = None
    extra_body: dict[str, Any] | None = None


class Gateway(Section, frozen=True):
    """How an agent reaches its model. Loading fills in `protocol` from the agent's program."""

    protocol: ModelProtocol | None = None
    base_url: Text | None = None
    api_key_env: Text | None = None


class AgentConfig(Section, frozen=True):
    """An agent's settings, with one of `command`, `program` and `builtin`.

    Loading fills in `model_label`, `output`, the `command` of a `program`, and what it `extends`.
    """

    command: ProcessSpec | None = None
    builtin: Builtin | None = None
    timeout_ms: TimeoutMs = 600_000
    model_label: Text | None = None
    output: OutputFormat | None = None
    price: Price | None = None
    program: Text | None = None
    model: Text | None = None
    args: tuple[str, ...] = ()
    """Further options for a `program`."""
    gateway: Gateway | None = None
    extends: Text | None = None
    env: dict[str, str] | None = None
    """Variables that the agent gets, and preparation and checks do not."""
    files: dict[str, Text | None] | None = None
    """For each path in the workspace, the file or folder that the agent finds there, or nothing."""

    @property
    def commands(self) -> list[ProcessSpec]:
        """What is started for it: its own command, or those of its MCP servers."""
        servers = self.builtin.mcp_servers.values() if self.builtin else ()
        return [spec for spec in (self.command, *(server.command for server in servers)) if spec]


class Tasks(Section, frozen=True):
    directory: Text = ".ariadne/tasks"


class VerificationConfig(Section, frozen=True):
    commands: tuple[ProcessSpec, ...] = ()
    timeout_ms: TimeoutMs = 300_000


class Preparation(Section, frozen=True):
    commands: tuple[ProcessSpec, ...] = ()
    timeout_ms: TimeoutMs = 600_000
    cache: bool | None = None
    """None where the configuration does not say."""
    inputs: tuple[Text, ...] = ()
    warm_up: tuple[ProcessSpec, ...] = ()
    """Commands that only fill a tool's cache. What they read is no input, and they may fail."""


class Worktree(Section, frozen=True):
    retention: Retention = "on-failure"
    preparation: Preparation = Preparation()
    lfs: Literal["content", "pointers"] = "content"
    private: bool = False


class Execution(Section, frozen=True):
    termination_grace_ms: Annotated[int, Meta(ge=100, le=30_000)] = 2_000
    concurrency: Concurrency = 1
    failure_mode: FailureMode = "continue"
    isolation: Isolation = "shared"
    worktree: Worktree = Worktree()
    max_log_bytes: Annotated[int, Meta(ge=65_536)] = 16 * 2**20
    max_pause_ms: Annotated[int, Meta(ge=0, le=604_800_000)] = 6 * 3_600_000


class Checks(Section, frozen=True):
    forbidden_files: tuple[Text, ...] = ()
    forbidden_commands: tuple[Text, ...] = ()
    max_changed_files: Count | None = None
    max_diff_lines: Count | None = None
    protected_files: tuple[Text, ...] | None = None
    """None stands for the default list."""


class Judge(Section, frozen=True):
    """The settings of the judge, which has either `command` or `builtin`."""

    model_label: Text
    command: ProcessSpec | None = None
    builtin: Builtin | None = None
    timeout_ms: TimeoutMs = 600_000
    price: Price | None = None


class Benchmarking(Section, frozen=True):
    judge: Judge | None = None
    blind_candidate_identity: bool = True
    verify_in_place: bool = False
    instructions: Literal["current", "base"] | None = None
    """Whose instruction files a trial gets. None is `base`, with a warning if today's differ."""


class SandboxSettings(Section, frozen=True):
    network: tuple[Text, ...] = ()
    """What every command may reach. See `hosts`."""
    preparation_network: tuple[Text, ...] = ()
    """What counts as a package registry, beside those that the machine is configured with."""
    proxy_for_checks: bool = True
    """Whether the checks get the variables that name the proxy, which upset some HTTP mocks."""
    read: tuple[Text, ...] = ()
    write: tuple[Text, ...] = ()
    env: tuple[Text, ...] = ()
    memory_mb: Annotated[int, Meta(ge=16, le=2**30)] | None = 4096
    processes: Annotated[int, Meta(ge=1, le=2**22)] | None = 512


class Config(Section, frozen=True, kw_only=True):
    """A loaded configuration. The file's `agent` is `agents["default"]`."""

    version: int = CURRENT_VERSION
    source_version: int | Literal["versionless"] = CURRENT_VERSION
    agents: dict[str, AgentConfig]
    default_agent: str | None = None
    tasks: Tasks = Tasks()
    verification: VerificationConfig = VerificationConfig()
    execution: Execution = Execution()
    checks: Checks = Checks()
    benchmarking: Benchmarking = Benchmarking()
    sandbox: SandboxSettings | None = None

    def checks_for(self, own: tuple[ProcessSpec, ...] | None) -> tuple[ProcessSpec, ...]:
        """The checks of a task whose `verify` is `own`. An empty list turns the usual ones off."""
        return self.verification.commands if own is None else own


class Retry(Section, frozen=True, rename="camel"):
    attempts: Annotated[int, Meta(ge=1, le=10)] = 1
    delay_ms: Annotated[int, Meta(ge=0, le=MAX_RETRY_DELAY_MS)] = 0
    backoff: Literal["fixed", "exponential"] = "fixed"
    feedback: bool = False


class Cap(Section, frozen=True):
    cap: Annotated[int, Meta(ge=0, le=100)]


FailureAction = Literal["zero", "keep", "disqualify"] | Cap


class FailurePolicy(Section, frozen=True):
    agent_failed: FailureAction
    verification_failed: FailureAction
    timeout: FailureAction
    policy_failed: FailureAction


class TaskBenchmark(Section, frozen=True):
    version: Literal[1]
    id: Text
    rubric: dict[int, Text]
    context_files: tuple[Text, ...]
    failure_policy: FailurePolicy


class RequiredTests(Section, frozen=True, kw_only=True):
    """The tests that decide a task, by id. `{*}` in an id stands for any text."""

    mended: tuple[str, ...]
    """The tests that fail before the fix and pass after it."""
    kept: tuple[str, ...] = ()
    """The tests that pass both before and after the fix."""
    file: str | None = None
    """The file that lists them, unless the task file does."""

    def encode(self) -> bytes:
        """The content of a JSON file that lists these tests."""
        lists = {"version": REQUIRED_TESTS_VERSION, "mended": self.mended, "kept": self.kept}
        return json.format(json.encode(lists), indent=2) + b"\n"


class TestSide(Section, frozen=True):
    """The files that belong to a task's check, so that a trial's changes to them do not count."""

    paths: tuple[Text, ...] = ()
    """Globs. Verification finds these files as they are in the base."""
    product: tuple[Text, ...] = ()
    """Globs for the exceptions: the project's own code, which only looks like tests."""
    changed: tuple[Text, ...] = ()
    """Each of these is among the hidden files, with `HIDDEN_SUFFIX` after its name."""
    deleted: tuple[Text, ...] = ()

    def holds(self, path: str) -> bool:
        return Globs(self.paths).matches(path) and not Globs(self.product).matches(path)


class Task(Section, frozen=True, kw_only=True, rename="camel"):
    """A loaded task. Its paths are relative to the project root, and its ids are as declared."""

    id: str
    name: str
    file: str
    prompt: str
    metadata: dict[str, Any] | None = None
    depends_on: tuple[str, ...] = ()
    workspace_mode: WorkspaceMode = "mutable"
    retry: Retry = Retry()
    verify: tuple[ProcessSpec, ...] | None = None
    """None inherits the configuration's commands."""
    agent: str | None = None
    timeout_ms: TimeoutMs | None = None
    benchmark: TaskBenchmark | None = None
    base: str | None = None
    hidden_files: str | None = None
    solution: str | None = None
    required_tests: RequiredTests | None = None
    survey: bool = False
    """Run its checks as under `required_tests`, to learn which tests pass. No file can set it."""
    test_side: TestSide | None = None
