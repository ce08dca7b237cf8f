"""The limits that a host sets on what a session may do."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct


class Policy(Struct, frozen=True, kw_only=True):
    """What it forbids is refused before it happens, and no approval overrides that."""

    forbidden_commands: Sequence[str] = ()
    """Rules such as `git push`, matched against every command in a shell line."""
    is_forbidden_file: Callable[[str], bool] | None = None
    """Given a path relative to the workspace, with forward slashes: may it not be changed?"""
    read_only: bool = False
    """Withhold every tool that may change something, `run_command` included."""
    env: Mapping[str, str] | None = None
    """The environment of commands; by default ours. Model keys are taken out of either."""
    grace: float = 2.0
    """Seconds between TERM and KILL when a command is ended."""

    def __post_init__(self) -> None:
        if isinstance(self.forbidden_commands, str):
            raise TypeError("forbidden_commands is a list of rules, not one string")
