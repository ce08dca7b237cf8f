"""The demo's scratch repository: a small billing library with four real bugs, and their tests."""

from .scratch import create_demo_repository

__all__ = ["create_demo_repository"]
