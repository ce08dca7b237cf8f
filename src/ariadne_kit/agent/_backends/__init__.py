"""One streaming backend for each provider. Importing one loads its maker's library."""

import importlib
from typing import TYPE_CHECKING

from .._endpoint import Provider

if TYPE_CHECKING:
    from .base import Backend


def load_backend(provider: Provider) -> "type[Backend]":
    """Import a provider's backend. The first call takes a second or so: keep it off the loop."""
    backend: type[Backend] = importlib.import_module(f"{__name__}.{provider}").BACKEND
    return backend
