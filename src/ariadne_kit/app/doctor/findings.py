"""What the checks report."""

from typing import Literal, Self

from ariadne_kit.documents import Record, printable
from ariadne_kit.errors import AriadneError

Status = Literal["pass", "warning", "fail"]


class Finding(Record, frozen=True):
    id: str
    status: Status
    message: str
    remediation: str | None = None
    resolved_path: str | None = None
    code: str | None = None
    """The error that `run` would stop with."""
    output: str | None = None
    """The end of a failed command's output."""


class Report(Record, frozen=True):
    checks: tuple[Finding, ...]
    passed: bool
    errors: int
    warnings: int

    @property
    def can_verify(self) -> bool:
        """Whether all that failed concerns agents, which `--verify` does not start."""
        return all(check.status != "fail" or check.id.startswith("agent") for check in self.checks)

    @classmethod
    def of(cls, findings: list[Finding]) -> Self:
        statuses = [finding.status for finding in findings]
        errors = statuses.count("fail")
        return cls(tuple(findings), errors == 0, errors, statuses.count("warning"))


def passed(check: str, message: str, path: str | None = None) -> Finding:
    return Finding(check, "pass", printable(message), resolved_path=path and printable(path))


def warning(check: str, message: str, remediation: str) -> Finding:
    return Finding(check, "warning", printable(message), printable(remediation))


def failed(check: str, message: str, remediation: str) -> Finding:
    return Finding(check, "fail", printable(message), printable(remediation))


def from_error(check: str, error: AriadneError, status: Status = "fail") -> Finding:
    place = f"{error.source}:{error.line}: " if error.source and error.line else ""
    expected = f" Expected {error.expected}." if error.expected else ""
    message = printable(f"{place}{error.message}{expected}")
    return Finding(check, status, message, error.correction, code=error.code)
