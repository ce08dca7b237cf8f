"""Finds out whether a task can tell good work from bad, with stand-ins for an agent."""

from .probes import Bench, Probe, Role
from .receipts import Audit, Receipts, Strength, Validation, edition_of, environment_of
from .verdicts import DEFAULT_REPEATS, TaskFault, Validator

__all__ = [
    "DEFAULT_REPEATS",
    "Audit",
    "Bench",
    "Probe",
    "Receipts",
    "Role",
    "Strength",
    "TaskFault",
    "Validation",
    "Validator",
    "edition_of",
    "environment_of",
]
