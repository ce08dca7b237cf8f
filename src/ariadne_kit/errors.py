"""The error that reaches a user as a message rather than a traceback."""

import errno
from collections.abc import Iterable
from enum import IntEnum

_VALUE_LIMIT = 120
_REMEDIES = {
    errno.ENOSPC: "Free some space, then try again.",
    errno.EDQUOT: "Free some space, then try again.",
    errno.EACCES: "Check the owner and permissions of that path and of its folder.",
    errno.EROFS: "Work in a copy of the project that can be written.",
    errno.EMFILE: "Raise the limit with `ulimit -n`, or lower the concurrency.",
}


class ExitCode(IntEnum):
    OK = 0
    USAGE = 2
    NOT_FOUND = 3
    REPOSITORY = 4
    AGENT = 10
    TIMEOUT = 11
    VERIFICATION = 12
    POLICY = 13
    WORKSPACE = 14
    PROMOTION = 15
    JUDGE = 16
    GATE = 17
    UNFINISHED = 18
    INTERNAL = 70
    INFRASTRUCTURE = 75
    """How any agent says that its provider or machine failed, not it."""
    INTERRUPTED = 130


class AriadneError(Exception):
    """Something the user can put right: what happened, where, and what to do about it."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        source: str | None = None,
        line: int | None = None,
        field: str | None = None,
        value: str | None = None,
        expected: str | None = None,
        correction: str | None = None,
        exit_code: ExitCode = ExitCode.USAGE,
    ) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message
        self.source = source
        self.line = line
        self.field = field
        too_long = value is not None and len(value) > _VALUE_LIMIT
        self.value = f"{value[: _VALUE_LIMIT - 1]}…" if value and too_long else value
        self.expected = expected
        self.correction = correction
        self.exit_code = exit_code

    @staticmethod
    def of(error: BaseException) -> "AriadneError":
        """Any exception as something to show: a failed read or write, or else a bug of ours."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, AriadneError):
            return error
        if isinstance(error, OSError):
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            return AriadneError(
                "DISK_FULL" if full else "SYSTEM_ERROR",
                f"{error.strerror or error}.",
                source=None if error.filename is None else str(error.filename),
                correction=_REMEDIES.get(error.errno or 0),
                exit_code=ExitCode.INTERNAL,
            )
        return AriadneError(
            "INTERNAL_ERROR",
            f"{type(error).__name__}: {error}",
            correction="This is a bug in Ariadne. Please report it, with the output of --verbose.",
            exit_code=ExitCode.INTERNAL,
        )

    def __str__(self) -> str:
        place = f"{self.source}:{self.line}" if self.source and self.line else self.source
        details = {
            "Source": place,
            "Field": self.field,
            "Value": self.value,
            "Expected": self.expected,
            "Correction": self.correction,
        }
        lines = [f"{label}: {text}" for label, text in details.items() if text is not None]
        return "\n".join([f"[{self.code}] {self.message}", *lines])

    def to_json(self) -> dict[str, str | int]:
        """The value of `error` in a command's `--json` output."""
        names = ("code", "message", "source", "line", "field", "value", "expected", "correction")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a typo of, for a "did you mean"."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word[:100].lower(), by_lower, n=1)
    return by_lower[matches[0]] if matches else None
