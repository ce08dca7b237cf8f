"""Reads this package's stored files, and refuses those of a later release."""

from pathlib import Path
from typing import TypeVar

import msgspec

from ariadne_kit.errors import AriadneError, ExitCode

Stored = TypeVar("Stored")


def read_stored(root: Path, name: str, shape: type[Stored], newest: int) -> Stored | None:
    """None if it is missing or damaged. Raises AriadneError if its version is above `newest`."""
    try:
        fields = msgspec.json.decode((root / name).read_bytes(), type=dict[str, object])
        require_version(name, fields.get("schemaVersion"), newest)
        return msgspec.convert(fields, shape)
    except (OSError, ValueError):
        return None


def require_version(what: str, version: object, newest: int) -> None:
    """To take it for absent would be to overwrite it."""
    if isinstance(version, int) and version > newest:
        raise AriadneError(
            "RECORD_VERSION_UNSUPPORTED",
            f"{what} has version {version}, which needs a newer Ariadne.",
            correction="Upgrade Ariadne to read it.",
            exit_code=ExitCode.NOT_FOUND,
        )
