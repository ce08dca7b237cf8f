"""The choices that `init` makes or asks for."""

from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.project.config import AgentConfig, Checks, Isolation, ProcessSpec, SandboxSettings

from .detect import Detection
from .sandbox import for_sandbox
from .toolchain import ProposedCheck, Toolchain, command

EXAMPLE_AGENT = AgentConfig(command=command("cat"))
SENSITIVE_FILES = (".env", ".env.*", "**/*.pem", "**/*.key")


class TaskDraft(Struct, frozen=True, kw_only=True):
    id: str
    name: str
    prompt: str
    depends_on: tuple[str, ...] = ()
    verify: tuple[ProcessSpec, ...] | None = None


EXAMPLE_TASK = TaskDraft(
    id="example",
    name="Example task",
    prompt="Describe this project in three sentences. Do not change any file.",
)


class Setup(Struct, frozen=True, kw_only=True):
    agent: AgentConfig = EXAMPLE_AGENT
    other_agents: tuple[AgentConfig, ...] = ()
    """The other programs that are installed, if `agent` is one."""
    verification: tuple[ProcessSpec, ...] = ()
    isolation: Isolation = "shared"
    preparation: tuple[ProcessSpec, ...] = ()
    warm_up: tuple[ProcessSpec, ...] = ()
    concurrency: int = 1
    checks: Checks
    agent_timeout_ms: int = 1_800_000
    command_timeout_ms: int = 1_800_000
    attempts: int = 1
    tasks: tuple[TaskDraft, ...] = (EXAMPLE_TASK,)
    sandbox: SandboxSettings | None = None


def portable_setup(detection: Detection) -> Setup:
    """Runs as it stands on any machine, in any state of the checkout, and spends nothing."""
    in_git = detection.source is not None
    return Setup(
        checks=Checks(
            forbidden_files=SENSITIVE_FILES,
            forbidden_commands=("rm -rf $outside",),
            max_changed_files=25 if in_git else None,
            max_diff_lines=1500 if in_git else None,
        )
    )


def default_setup(detection: Detection) -> Setup:
    isolated = detection.can_use_worktrees
    toolchain = next(iter(detection.toolchains), None)
    strongest = toolchain.checks_for(prepared=isolated)[: toolchain.needed] if toolchain else ()
    agent, *others = detection.agents.values() or [EXAMPLE_AGENT]
    setup = Setup(
        agent=agent,
        other_agents=tuple(others),
        verification=tuple(check.command for check in strongest),
        isolation="worktree" if isolated else "shared",
        preparation=toolchain.preparation if toolchain and isolated else (),
        checks=portable_setup(detection).checks,
        tasks=(task_for(*strongest) if agent.program and strongest else EXAMPLE_TASK,),
    )
    return sandboxed(setup, detection)


def sandboxed(setup: Setup, detection: Detection) -> Setup:
    """With the sandbox on, if that can be."""
    if isinstance(detection.sandbox, str) or setup.isolation == "shared":
        return setup
    fitting = (each for each in detection.toolchains if each.preparation == setup.preparation)
    used = (each for each in detection.toolchains if _verifies_with(setup, each))
    return replace(
        setup,
        sandbox=detection.sandbox,
        agent=for_sandbox(setup.agent),
        other_agents=tuple(map(for_sandbox, setup.other_agents)),
        preparation=setup.preparation + next((each.sandbox_preparation for each in fitting), ()),
        warm_up=tuple(spec for each in used for spec in each.warm_up),
    )


def _verifies_with(setup: Setup, toolchain: Toolchain) -> bool:
    has_its_check = any(check.command in setup.verification for check in toolchain.checks)
    return has_its_check or toolchain.preparation == setup.preparation


def task_for(check: ProposedCheck, *others: ProposedCheck) -> TaskDraft:
    line = " && ".join(each.command.display for each in (check, *others))
    return TaskDraft(
        id=check.name,
        name=f"Make the {check.name} command pass",
        prompt=f"Run `{line}`.\n"
        "If it fails, find the cause and fix it with the smallest sound change.\n"
        "Do not weaken, skip or delete checks. If it passes, change nothing.",
    )
