"""Finds out whether a task can tell good work from bad, with stand-ins for an agent."""

from .probes import Probe, Prober, RequestMaker
from .receipts import Receipts, Validation, environment_of
from .verdicts import DEFAULT_REPEATS, Problem, Validator

__all__ = [
    "DEFAULT_REPEATS",
    "Probe",
    "Prober",
    "Problem",
    "Receipts",
    "RequestMaker",
    "Validation",
    "Validator",
    "environment_of",
]
