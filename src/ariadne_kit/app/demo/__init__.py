"""The demo's scratch repository: a small billing library with four real bugs, and their tests."""

from .scratch import create_demo_repository
from .story import STORY, went_as_scripted

__all__ = ["STORY", "create_demo_repository", "went_as_scripted"]
