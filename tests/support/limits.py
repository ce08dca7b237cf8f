"""The table of docs/limits.md, and the tests that are marked as trying its rows."""

import ast
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]


class Probe(NamedTuple):
    row: str
    test: str
    """As pytest names it."""
    seconds: float = 60
    mib: int = 1024
    """The caps. A marker raises one for a limit that is itself a long wait or a great size."""


def rows():
    """The first cell of each."""
    lines = (ROOT / "docs/limits.md").read_text().splitlines()
    cells = [line.split(" | ")[0][2:] for line in lines if line.startswith("| ")]
    return [cell for cell in cells if cell != "What" and not cell.startswith("**")]


def probes():
    """Read from the source, because collecting would import every test and all that they need."""
    found = []
    for path in sorted((ROOT / "tests").rglob("*.py")):
        if "mark.limit(" not in (source := path.read_text()):
            continue
        for function in ast.parse(source).body:
            for mark in getattr(function, "decorator_list", ()):
                if isinstance(mark, ast.Call) and ast.unparse(mark.func) == "pytest.mark.limit":
                    caps = {each.arg: each.value.value for each in mark.keywords}
                    test = f"{path.relative_to(ROOT)}::{function.name}"
                    found.append(Probe(mark.args[0].value, test, **caps))
    return found
