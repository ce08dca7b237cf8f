"""What each agent of a benchmark really was, and what differs between two of them."""

from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import asdict

from ariadne_kit.records.attempt_result import AttemptResult
from ariadne_kit.records.events import AgentSetup
from ariadne_kit.repo.instructions import is_instruction
from ariadne_kit.text import listed, shortened

_MOST_FILES = 8


class Identity(AgentSetup, frozen=True, kw_only=True):
    versions: tuple[str, ...]
    """Of its program, in the order in which they ran. More than one means an upgrade."""
    models: tuple[str, ...]
    """Those that really answered."""
    recorded: bool = True
    """False for a benchmark of a release that did not record set-ups."""


def identity_of(setup: AgentSetup | None, attempts: Iterable[AttemptResult]) -> Identity:
    in_order = sorted(attempts, key=lambda attempt: attempt.started_at)
    return Identity(
        **asdict(setup or AgentSetup()),
        versions=tuple(dict.fromkeys(a.agent_version for a in in_order if a.agent_version)),
        models=tuple(sorted({model for attempt in in_order for model in attempt.models})),
        recorded=setup is not None,
    )


def facts_of(identity: Identity) -> dict[str, str]:
    """All but its files, by the names under which they are shown."""
    facts = {
        "program": identity.program,
        "version": " and then ".join(identity.versions),
        "command": identity.command,
        "model": identity.model,
        "models used": ", ".join(identity.models),
        **identity.settings,
        **{f"${name}": value or '""' for name, value in identity.env.items()},
        "instructions": identity.instructions,
        "personal settings": ", ".join(identity.personal),
    }
    return {name: value for name, value in facts.items() if value}


def differences(old: Identity, new: Identity) -> tuple[str, ...] | None:
    """Such as `model: large → small`. None if a side was not recorded."""
    if not (old.recorded and new.recorded):
        return None
    files = list(_changes(short_hashes(old), short_hashes(new), _without_file))
    if len(files) > _MOST_FILES:
        rest = [change.rpartition(": ")[0] for change in files[_MOST_FILES:]]
        files[_MOST_FILES:] = [f"further files: {listed(rest)}"]
    return (*_changes(facts_of(old), facts_of(new), _without_fact), *files)


def short_hashes(identity: Identity) -> dict[str, str]:
    return {path: hashed[:8] for path, hashed in identity.files.items()}


def _without_fact(name: str) -> str:
    """These two are learned from the attempts, which may never have got as far as telling."""
    return "unknown" if name in ("version", "models used") else "none"


def _without_file(path: str) -> str:
    """Any other file is recorded only if it is laid, and the base may well have its own."""
    return "absent" if is_instruction(path) else "not laid"


def _changes(
    old: Mapping[str, str], new: Mapping[str, str], without: Callable[[str], str]
) -> Iterator[str]:
    for name in {**old, **new}:
        nothing = without(name)
        if (before := old.get(name, nothing)) != (after := new.get(name, nothing)):
            yield f"{name}: {_from_difference(before, after)} → {_from_difference(after, before)}"


def _from_difference(text: str, other: str) -> str:
    """On one line. Of a long text, the part where it begins to differ from the other."""
    same = next((at for at, (a, b) in enumerate(zip(text, other, strict=False)) if a != b), None)
    start = max((min(len(text), len(other)) if same is None else same) - 30, 0)
    is_long = max(len(text), len(other)) > 100
    return shortened(" ".join((f"…{text[start:]}" if start and is_long else text).split()), 100)
