"""Checks a project's set-up before anything is spent on it."""

from .examine import examine
from .findings import Finding, Report

__all__ = ["Finding", "Report", "examine"]
