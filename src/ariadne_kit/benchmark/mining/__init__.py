"""Makes tasks for trials out of a project's history."""

from .ledger import Dropped
from .miner import Kept, Miner, Mining, Observer, Settings

__all__ = ["Dropped", "Kept", "Miner", "Mining", "Observer", "Settings"]
