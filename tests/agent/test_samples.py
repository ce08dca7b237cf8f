"""The manual's samples and the examples, with only the server's address changed."""

import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from tests.agent.support import DONE, calls
from tests.support.model_server import ModelServer

ROOT = Path(__file__).parents[2]


def test_the_manuals_samples_run(workspace, monkeypatch):
    samples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/agent-sdk.md").read_text(), re.S)
    shutil.copytree(ROOT / "examples", workspace / "examples")
    monkeypatch.chdir(workspace)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    with ModelServer(lambda request: DONE) as server:
        exec("\n".join(samples).replace("http://localhost:11434/v1", server.base_url()), {})
    assert len(server.requests) == 4
    assert {"set_values", "price_set_values"} <= set(server.requests[-1].tool_names)


@pytest.mark.parametrize(
    ("name", "call", "result"),
    [
        ("quickstart", ("list_files",), "No files."),
        ("tools", ("close_ticket", {"number": 7}), "Closed."),
    ],
)
def test_an_example_runs(workspace, monkeypatch, capsys, name, call, result):
    monkeypatch.chdir(workspace)
    monkeypatch.setattr(sys, "argv", [name])
    monkeypatch.setattr("builtins.input", lambda question: "y")
    with ModelServer([calls(call), DONE]) as server:
        monkeypatch.setenv("BASE_URL", server.base_url())
        runpy.run_path(str(ROOT / f"examples/agent_{name}.py"))
    assert server.requests[-1].results == [result]
    assert capsys.readouterr().out.endswith("Done.\n")
