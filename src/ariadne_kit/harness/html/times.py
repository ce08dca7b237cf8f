"""The times in a record, which may be missing or damaged."""

from datetime import UTC, datetime


def seconds(stamp: str | None) -> float | None:
    try:
        return datetime.fromisoformat(stamp or "").timestamp()
    except ValueError:
        return None


def moment(stamp: str | None) -> str:
    if (at := seconds(stamp)) is None:
        return "an unknown time"
    return f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"
