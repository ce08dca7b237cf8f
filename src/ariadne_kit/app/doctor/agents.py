"""Agent settings under which a run would look fine and do nothing, or fail only after it began."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from ariadne_kit.errors import AriadneError
from ariadne_kit.gateway.upstream import Upstream
from ariadne_kit.project.config import AgentConfig, Builtin, Project
from ariadne_kit.project.config.programs import AgentProgram, personal_influences, program_in
from ariadne_kit.text import listed

from .findings import Finding, failed, from_error, passed, warning


async def check_program(prefix: str, agent: AgentConfig) -> list[Finding]:
    """Check its flags, version and gateway, without contacting the provider or showing the key."""
    from ariadne_kit.attempt.agents.launch import version_of

    assert agent.command is not None
    findings = []
    program, arguments = program_in(agent.command)
    if program:
        findings.append(_check_flags(f"{prefix}.flags", program, arguments))
    if program and agent.program and (version := await version_of(agent.program)):
        hosts = "" if agent.gateway else f" By default it talks to {listed(program.hosts)}."
        findings.append(passed(f"{prefix}.version", f"{program.title} is {version}.{hosts}"))
    if agent.gateway:
        upstream, check = Upstream(agent.gateway), f"{prefix}.gateway"
        if problem := upstream.key_problem:
            findings.append(failed(check, problem, "Export your API key under that name."))
        else:
            key = f"the key in {upstream.key_variable}" if upstream.key else "no key"
            findings.append(passed(check, f"Its requests go to {upstream.name}, with {key}."))
    return findings


def check_setup(prefix: str, agent: AgentConfig, project: Project) -> Iterator[Finding]:
    """These are only warnings, since a file may be made just before the benchmark that needs it."""
    if not project.config.sandbox and (personal := personal_influences(agent)):
        message = f"Your personal settings would get into its trials: {listed(personal)}."
        remedy = "Give it as a `program`, in place of `command`, to keep them out of a benchmark."
        yield warning(f"{prefix}.personal", message, remedy)
    check, sources = f"{prefix}.files", filter(None, (agent.files or {}).values())
    if missing := [source for source in sources if not os.path.exists(project.root / source)]:
        remedy = "Write each source's path from the project root."
        yield warning(check, f"It cannot start without {listed(missing)}.", remedy)
    elif agent.files and project.config.execution.isolation == "shared":
        message = "It has `files`, so `run` will refuse to start it in your own checkout."
        yield warning(check, message, "Set `execution.isolation: worktree`.")


def _check_flags(check: str, program: AgentProgram, arguments: str) -> Finding:
    for pitfall in program.pitfalls:
        if re.search(pitfall.pattern, arguments) and not (pitfall.only_as_root and os.geteuid()):
            report = failed if pitfall.is_fatal else warning
            return report(check, pitfall.message, pitfall.remedy)
    return passed(check, f"{program.name} may edit files unattended.")


def check_builtin(prefix: str, builtin: Builtin, root: Path) -> Iterator[Finding]:
    """Check its key and its graphs, without contacting the provider or showing the key."""
    from ariadne_kit.attempt.agents.readiness import client_for

    check = f"{prefix}.key"
    try:
        if problem := client_for(builtin).key_problem:
            yield failed(check, problem, "Export your API key under that name.")
        else:
            yield passed(check, "It has a key, or its server is not known to need one.")
    except AriadneError as error:
        yield from_error(check, error)
    for number, graph in enumerate(builtin.graphs, start=1):
        check = f"{prefix}.graph.{number}"
        if os.path.isfile(root / graph):
            yield passed(check, f"{graph} exists.", str(root / graph))
        else:
            yield failed(check, f"{graph} does not exist.", "Write its path from the project root.")
