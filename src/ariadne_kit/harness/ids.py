"""The ids of batches and attempts."""

import os
import re

from ariadne_kit.runtime import timestamp

ID_PATTERN = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{10}")

_last_id = ""


def new_id() -> str:
    """An id that sorts by time, and after every other that this process has made."""
    global _last_id
    moment = re.sub(r"[-:.]", "", timestamp())
    suffix = int.from_bytes(os.urandom(5)) >> 1
    if _last_id.startswith(moment):
        suffix = int(_last_id[-10:], 16) + 1 + (suffix >> 8)
    _last_id = f"{moment}-{suffix:010x}"
    return _last_id
