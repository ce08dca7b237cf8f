"""What a batch with a sandbox checks before it begins, and says of it at its end."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

import trio

from ariadne_kit.attempt.sandboxing import KEPT_OUT
from ariadne_kit.checks.manifests import MANIFESTS, read_manifest
from ariadne_kit.documents import decode_text
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Project, Task
from ariadne_kit.project.config.hosts import PUBLIC_REGISTRIES, admitting
from ariadne_kit.records.state import BatchState
from ariadne_kit.repo.past import Past
from ariadne_kit.repo.patches import written_paths
from ariadne_kit.text import counted, listed

from .launch import Launch

_MOST_NOTES = 10


async def require_sandbox(project: Project, agents: Iterable[str] = ()) -> None:
    """Raises AriadneError if the project has a sandbox, and it would not work on this machine."""
    if (config := project.config).sandbox:
        from ariadne_kit.sandbox.readiness import check_sandbox

        await check_sandbox(config, project.root, {name: config.agents[name] for name in agents})


async def ready_sandbox(launch: Launch) -> list[str]:
    """Raises AriadneError. Returns warnings. A cluster's workers are asked when they join."""
    project = launch.project
    if not project.config.sandbox:
        return []
    if not launch.cluster:
        await require_sandbox(project, launch.agents)
    tasks = [project.tasks[task_id] for task_id in launch.plan.order]
    has_agents_in_trials = launch.kind == "trials" and launch.agents
    needing = await registries_needed(project, tasks) if has_agents_in_trials else None
    return [" ".join(needing)] if needing else []


def trials_refusals(state: BatchState) -> Iterator[str]:
    """Gather the sandboxes' warnings, since a benchmark's summary shows no single trial's."""
    results = (attempt for unit in state.units for attempt in unit.attempts)
    notes = Counter(note for each in results for note in each.warnings if note.startswith(KEPT_OUT))
    for note, count in notes.most_common(_MOST_NOTES) if state.started.kind == "trials" else ():
        yield f"In {counted(count, 'trial')}: {note}"


async def registries_needed(project: Project, tasks: list[Task]) -> tuple[str, str] | None:
    """A warning and its remedy, if a task's solution adds what a trial's agent cannot install."""
    settings, solved = project.config.sandbox, [task for task in tasks if task.solution]
    if not (settings and solved) or any(
        admitting(settings.network, host, 443) for host in PUBLIC_REGISTRIES
    ):
        return None
    past = await Past.of(project.root)
    added = {task.id: sorted(await _added(project, past, task)) for task in solved}
    needing = [f"{task_id} ({listed(names, 3)})" for task_id, names in added.items() if names]
    if not needing:
        return None
    return (
        f"The reference solution adds a dependency in {listed(needing, len(needing))}, and in the "
        "sandbox a trial's agent cannot install one to try it.",
        "To let it, list your registry in `sandbox.network`. It could then fetch a newer release "
        "of this project, which holds the fix.",
    )


async def _added(project: Project, past: Past, task: Task) -> set[str]:
    """The packages that the solution's manifests name and the base's do not."""
    added, solution = set[str](), project.root / str(task.solution)
    with suppress(AriadneError, OSError, ValueError, RecursionError):
        # Most solutions touch no manifest, and need no call of Git.
        if any(map(MANIFESTS.matches, written_paths(await trio.Path(solution).read_bytes()))):
            from ariadne_kit.benchmark.validation.targets import ancestors_of

            base, root = past.require(task.base or "HEAD"), project.root
            earlier = [root / a.solution for a in ancestors_of(project, task) if a.solution]
            start = await past.patched(base, earlier)
            for path, new in (await past.patched(base, [*earlier, solution])).items():
                if MANIFESTS.matches(path):
                    file = past.file(base, path)
                    old = start.get(path, file.content if file else b"")
                    added |= _packages(path, new) - _packages(path, old)
    return added


def _packages(path: str, manifest: bytes) -> set[str]:
    named = read_manifest(path, decode_text(manifest)).dependencies if manifest else ()
    return {each.name for each in named if not each.path}
