"""Makes tasks for trials out of a project's history."""

from ..validation.targets import is_mined
from .authors import audit_task, is_set_aside
from .commands import SuiteCommands
from .miner import Dropped, Kept, Miner, Mining, MiningObserver, MiningSettings
from .upgrade import REPLACED, Upgrade, is_outdated, missing_files, upgrade_task

__all__ = [
    "REPLACED",
    "Dropped",
    "Kept",
    "Miner",
    "Mining",
    "MiningObserver",
    "MiningSettings",
    "SuiteCommands",
    "Upgrade",
    "audit_task",
    "is_mined",
    "is_outdated",
    "is_set_aside",
    "missing_files",
    "upgrade_task",
]
