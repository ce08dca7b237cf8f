"""One streaming backend for each protocol. Importing one loads its maker's library."""

import importlib
from typing import TYPE_CHECKING

from .._endpoint import Provider
from .exchange import ModelSettings, Reply, Request
from .failures import ContextOverflow, ModelError, StaleThinking

if TYPE_CHECKING:
    from .base import Backend as Backend

__all__ = [
    "ContextOverflow",
    "ModelError",
    "ModelSettings",
    "Reply",
    "Request",
    "StaleThinking",
    "load_backend",
]


def load_backend(provider: Provider) -> "type[Backend]":
    """The first call takes a second or so: keep it off the loop."""
    backend: type[Backend] = importlib.import_module(f"{__name__}.{provider}").BACKEND
    return backend
