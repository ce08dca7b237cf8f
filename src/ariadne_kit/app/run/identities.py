"""Records what a benchmark's agents are, and warns of what would make their trials mislead."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import trio

from ariadne_kit.attempt.agents.launch import version_of
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import AgentConfig, Task
from ariadne_kit.project.config.programs import executable_of, personal_influences, version_number
from ariadne_kit.project.masking import masked, masked_config
from ariadne_kit.records.events import AgentSetup
from ariadne_kit.repo.instructions import is_instruction
from ariadne_kit.repo.overlay import Overlay, PastFile, link_target
from ariadne_kit.repo.past import Past
from ariadne_kit.runtime import Redactor
from ariadne_kit.text import listed

from .launch import Launch, changed_since
from .setups import Setups

# These keys have a field of their own in the record, or only name the agent.
_NO_SETTINGS = ("command", "program", "model", "args", "env", "files", "extends", "builtin.model")


async def survey_setups(launch: Launch, setups: Setups) -> tuple[dict[str, AgentSetup], list[str]]:
    """Each agent's record, and the warnings. Writes nothing.

    Raises AriadneError, also if the batch that this one resumes had other files.
    """
    if launch.kind != "trials" or launch.regrade:
        return launch.setups, []
    project, past = launch.project, await Past.of(launch.project.root)
    tasks = [project.tasks[task_id] for task_id in launch.plan.selected_roots]
    bases = await trio.to_thread.run_sync(
        lambda: {task.id: past.resolve(task.base or "HEAD") or "" for task in tasks}
    )
    has_users_home = not (launch.cluster or project.config.sandbox)
    redactor, records = Redactor(os.environ), {}
    shown = masked_config(project.config, redactor)["agents"]
    # For each task, the texts that some agent will be given and that its base does not have.
    news: defaultdict[str, set[tuple[str, bytes]]] = defaultdict(set)
    loose_links: set[str] = set()
    warnings: list[str] = []
    for name in launch.agents:
        hashes: defaultdict[str, set[str]] = defaultdict(set)
        for task_id, base in bases.items():
            then, laid = await setups.instructions_at(base), await setups.overlay(name, base)
            files = Overlay(then).then(laid).files
            loose_links.update(_loose_links(laid, files, from_head=not project.tasks[task_id].base))
            for path, file in files.items():
                hashes[path].add(hashlib.sha256(file.content).hexdigest())
                if then.get(path) != file:
                    news[task_id].add((path, file.content))
        agent = project.config.agents[name]
        removed, missing = await _removals(agent, setups, past, set(bases.values()))
        if missing:
            warnings.append(
                f"The `files` of the agent {name} remove {listed(missing)}, "
                "but no trial has such a file or folder."
            )
        records[name] = AgentSetup(
            program=agent.program,
            command=masked(agent.command, redactor).display if agent.command else None,
            model=agent.builtin.model if agent.builtin else agent.model,
            env=_variables(name, project.config.agents, shown),
            settings=_settings(name, agent, shown[name], removed),
            instructions=project.config.benchmarking.instructions or "base",
            files={path: _one_hash(found) for path, found in sorted(hashes.items())},
            personal=personal_influences(agent) if has_users_home else (),
        )
    _refuse_other_files(launch, records)
    warnings += [*_about_agents(launch, records), *await _leaks(launch, past, tasks, news)]
    if loose_links:
        warnings.append(
            f"Trials get only a link for {listed(sorted(loose_links))}, and may not find what you "
            "find there. Put a copy in the project, and name that in the agent's `files`."
        )
    if project.config.benchmarking.instructions is None:
        warnings += await _outdated_instructions(setups, bases)
    return records, warnings


def _loose_links(laid: Overlay, files: Collection[str], *, from_head: bool) -> Iterator[str]:
    """Those that lead out of the repository, or to what an old commit has in its own way."""
    for path, file in laid.files.items():
        if file.link:
            target = link_target(path, file)
            is_laid = any(f"{each}/".startswith(f"{target}/") for each in files)
            if f"{target}/".startswith(("/", "../")) or not (is_laid or from_head):
                yield path


def _variables(
    name: str, agents: Mapping[str, AgentConfig], shown: Mapping[str, Any]
) -> dict[str, str]:
    """Secrets that differ are told apart by a number, since even a hash could give one away."""
    variables = {}
    for key, text in shown[name].get("env", {}).items():
        alike = (each for each in agents if shown[each].get("env", {}).get(key) == text)
        values = {each: (agents[each].env or {})[key] for each in alike}
        number = list(dict.fromkeys(values.values())).index(values[name]) + 1
        variables[key] = f"{text} (value {number})" if number > 1 else text
    return variables


async def _removals(
    agent: AgentConfig, setups: Setups, past: Past, bases: Collection[str]
) -> tuple[list[str], list[str]]:
    """What its `files` remove, other than instructions, and what they would but is not there."""
    removed, missing = [], []
    for place in (place for place, source in (agent.files or {}).items() if source is None):
        today = await setups.today()
        is_there = (
            past.ignores(place)  # Preparation may make it.
            or any(base and past.holds(base, place) for base in bases)
            or any(f"{path}/".startswith(f"{past.prefix}{place}/") for path in today)
        )
        if not is_there:
            missing.append(place)
        elif not is_instruction(place):  # The lack of its hash tells of that.
            removed.append(place)
    return removed, missing


def _settings(
    name: str, agent: AgentConfig, shown: Mapping[str, Any], removed: list[str]
) -> dict[str, str]:
    flat: dict[str, Any] = {"files removed": ", ".join(removed)} if removed else {}
    for key, value in shown.items():
        is_group = key in ("builtin", "gateway")
        flat |= {f"{key}.{k}": v for k, v in value.items()} if is_group else {key: value}
    if agent.model_label in (name, agent.model):
        flat.pop("model_label", None)
    return {
        key: value if isinstance(value, str) else json.dumps(value, default=str)
        for key, value in flat.items()
        if key not in _NO_SETTINGS and value not in ([], {})
    }


def _one_hash(hashes: set[str]) -> str:
    """For a file that differs between the tasks' bases, the hash of its hashes."""
    if len(hashes) == 1:
        return next(iter(hashes))
    return hashlib.sha256("".join(sorted(hashes)).encode()).hexdigest()


def _refuse_other_files(launch: Launch, records: Mapping[str, AgentSetup]) -> None:
    pairs = (
        (then.files.items(), records[name].files.items()) for name, then in launch.setups.items()
    )
    if changed := sorted({path for then, now in pairs for path, _ in then ^ now}):
        assert launch.relation is not None
        message = f"The agents would get other files than when that batch ran: {listed(changed)}."
        raise changed_since(launch.relation.source_batch_id, message)


def _about_agents(launch: Launch, records: Mapping[str, AgentSetup]) -> Iterator[str]:
    agents = launch.project.config.agents
    for name, record in records.items():
        if record.personal:
            yield (
                f"Your personal settings get into the trials of {name}, because it is a "
                f"`command`: {listed(record.personal)}. Give it as a `program` to keep them out."
            )
        own, parent = agents[name], agents.get(agents[name].extends or "")
        if parent and own.price and own.price == parent.price:
            models = {each.builtin.model if each.builtin else each.model for each in (own, parent)}
            if len(models) > 1 or own.program != parent.program:
                yield (
                    f"The agent {name} has another model than {own.extends}, but the same `price`. "
                    "Give it its own, or `price: null` for that of the price table."
                )


async def _leaks(
    launch: Launch, past: Past, tasks: list[Task], news: Mapping[str, set[tuple[str, bytes]]]
) -> list[str]:
    """Files written since a task's fix may well describe it."""
    leaks: list[tuple[str, str]] = []
    for task in (each for each in tasks if each.solution and news.get(each.id)):
        from ariadne_kit.benchmark.audit.edits import read_change
        from ariadne_kit.benchmark.audit.leaks import leaked_code

        with suppress(AriadneError, OSError):  # `tasks validate` reports a solution that is unfit.
            edits = (await read_change(launch.project, past, task)).code
            for path, content in news[task.id]:
                if leaked_code(content.decode(errors="replace"), edits):
                    leaks.append((task.id, path))
    if not leaks:
        return []
    ids, paths = (sorted(set(names)) for names in zip(*leaks, strict=True))
    return [
        f"What an agent gets in {listed(paths)} holds code from the solution of {listed(ids, 50)}, "
        "which may pass only for that reason. Leave those tasks out, or take the code out."
    ]


async def _outdated_instructions(setups: Setups, bases: Mapping[str, str]) -> list[str]:
    def texts(files: Mapping[str, PastFile]) -> set[tuple[str, bytes]]:
        # Git may check a file out with other line ends.
        return {(path, file.content.replace(b"\r\n", b"\n")) for path, file in files.items()}

    differing = {}
    for task_id, base in bases.items():
        then, today = await setups.instructions_at(base), (await setups.update(base)).files
        if changes := texts(then) ^ texts(today):
            differing[task_id] = {path for path, _ in changes}
    if not differing:
        return []
    return [
        f"The trials of {listed(list(differing))} get the instruction files of their base commit, "
        f"which differ from today's: {listed(sorted(set().union(*differing.values())))}. Set "
        "`benchmarking.instructions` to `current`, or to `base` if that is what you want."
    ]


class VersionWatch:
    """Notices when an agent's program is no longer the version that earlier attempts had."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._seen: defaultdict[str, list[str]] = defaultdict(list)

    async def before_resuming(self) -> list[str]:
        """Warnings of the upgrades in the earlier batches, and of any since then."""
        launch, agents = self._launch, self._launch.project.config.agents
        attempts = [(launch.units[e.unit].agent, a) for e in launch.inherited for a in e.attempts]
        attempts.sort(key=lambda each: each[1].started_at)
        found = [self.note(name, attempt.agent_version) for name, attempt in attempts]
        for name in () if launch.cluster or launch.regrade else list(self._seen):
            if program := executable_of(agents[name]):
                line = await version_of(program, {**os.environ, **(agents[name].env or {})})
                found.append(self.note(name, version_number(line)))
        return [warning for warning in found if warning]

    def note(self, agent: str, version: str | None) -> str | None:
        """A warning, if it is news."""
        if not version or (number := version_number(version) or version) in self._seen[agent]:
            return None
        earlier = listed(self._seen[agent])
        self._seen[agent].append(number)
        return earlier and (
            f"The program of the agent {agent} changed from version {earlier} to {number}, "
            "so its results here mix them."
        )
