import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ariadne_kit.cli import main
from tests.solver.support import EXAMPLES, as_yaml
from tests.support.model_server import Call, ModelServer, Reply

ELECTRICAL = EXAMPLES / "electrical.yaml"


@pytest.fixture
def ariadnet(capfd):
    def run(*arguments):
        with pytest.raises(SystemExit) as caught:
            main(["solver", *map(str, arguments)])
        return caught.value.code, *capfd.readouterr()

    return run


def test_sweep_as_a_table_and_as_csv(ariadnet):
    assert ariadnet("sweep", ELECTRICAL, "V", "6", "12000 mV", "R=6", "--show", "P")[:2] == (
        0,
        "V (volt)  P (watt)\n6         6\n12        24\n",
    )
    spaced = ["total", "--from", "5300", "--to", "5400", "--step", "100", "--show", "seats"]
    header, one, two = ariadnet("sweep", EXAMPLES / "quote.yaml", *spaced, "--csv")[1].splitlines()
    assert (header, one) == ("total (EUR),seats,notes", "5300,53,")
    assert two.startswith('5400,,"ambiguous: ')
    for wrong in (["V"], ["V", "--from", "1", "--to", "2", "--step", "0"], ["V", "1", "V=2"]):
        assert ariadnet("sweep", ELECTRICAL, *wrong)[0] == 2


def test_solve(ariadnet):
    code, out, _ = ariadnet("solve", ELECTRICAL, "V=12000 mV", "--missing", "P")
    assert (code, out) == (
        0,
        "V = 12 volt  (user)\nunknown: I, R, P\n\nP needs one of:\n  I\n  R\n",
    )
    result = json.loads(
        ariadnet("solve", ELECTRICAL, "V=12", "R=0.5", "--explain", "P", "--json")[1]
    )
    assert result["known"] == {"V": 12, "I": 24, "R": 0.5, "P": 288}
    assert result["issues"][0]["kind"] == "violation"
    assert result["explain"]["P"].startswith("P = 288 watt")


def test_solve_says_why_a_value_is_left_open(ariadnet, tmp_path):
    (tmp_path / "g.yaml").write_text(as_yaml("V = I*R"))
    out = ariadnet("solve", tmp_path / "g.yaml", "V=0", "I=0")[1]
    assert "unknown: R\n\nundetermined: e0 (V = I*R) holds whatever R is" in out


def test_solve_and_sweep_pass_on_a_guess_about_a_unit(ariadnet, tmp_path):
    text = as_yaml("y = 2*n").replace("n: {}", "n: {unit: rpm}").replace("y: {}", "y: {unit: 1/s}")
    (tmp_path / "g.yaml").write_text(text.replace("timeout: 100", "units: convert"))
    warning = "e0 (y = 2*n) counts a turn of n as 1"
    assert f"warning: {warning}" in ariadnet("solve", tmp_path / "g.yaml", "n=60")[1]
    for values, start in ((["60", "90", "--csv"], ""), (["0", "60", "90"], "where n is 60, 90: ")):
        _, out, err = ariadnet("sweep", tmp_path / "g.yaml", "n", *values)
        assert (out + err).count(warning) == 1
        assert err.startswith(f"Warning: {start}{warning}")


def test_the_graph_and_the_command_in_the_docs_work(ariadnet, tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES.parent)
    sample, arrays = re.findall(
        r"```yaml\n(.*?)```", Path("docs/reference/solver-graphs.md").read_text(), re.S
    )
    for text in (sample, arrays):
        (tmp_path / "g.yaml").write_text(text)
        assert ariadnet("check", tmp_path / "g.yaml")[::2] == (0, "")
    command, _ = re.findall(r"^ariadnet (.*)", Path("docs/reference/solver.md").read_text(), re.M)
    assert "annual_rate = 0.0599" in ariadnet(*command.split())[1]


def test_explain_and_missing_need_no_name(ariadnet):
    result = json.loads(ariadnet("solve", ELECTRICAL, "V=12", "--explain", "R=6", "--json")[1])
    assert list(result["explain"]) == ["I", "P"]
    result = json.loads(ariadnet("solve", ELECTRICAL, "V=12", "--json", "--missing")[1])
    assert list(result["missing"]) == ["I", "R", "P"]


@pytest.mark.parametrize(
    ("values", "message"),
    [(["V"], "NAME=VALUE"), (["V=1,000"], "'1,000'"), (["V=1", "V=2"], "V is given twice")],
)
def test_a_bad_value_exits_2(ariadnet, values, message):
    code, _, err = ariadnet("solve", ELECTRICAL, *values)
    assert (code, message in err) == (2, True)


def test_check_goes_on_past_a_bad_file(ariadnet, tmp_path):
    failing = tmp_path / "failing.yaml"
    failing.write_text(ELECTRICAL.read_text().replace("P: 24}", "P: 25}"))
    code, out, _ = ariadnet("check", failing, ELECTRICAL)
    assert code == 1
    assert re.search(r"failing.yaml:\d+: test 1: P should be 25, but is 24\nok ", out)
    code, out, _ = ariadnet("check", tmp_path / "absent.yaml", ELECTRICAL, "--json")
    assert (code, [graph["ok"] for graph in json.loads(out)["graphs"]]) == (2, [False, True])


def test_a_graph_reaches_only_the_functions_that_the_named_file_defines(ariadnet, tmp_path):
    graph, code = tmp_path / "g.yaml", tmp_path / "functions.py"
    code.write_text("from math import sqrt\nprint('loading')\ndef double(x): return 2 * x\n")
    text = "variables: {x: , y: }\nrelations:\n"
    text += "- {id: f, kind: function, output: y, fn: %s, inputs: [x]}"
    graph.write_text(text % "double")
    out = ariadnet("solve", graph, "x=4", "--functions", code, "--json")[1]
    assert json.loads(out)["known"]["y"] == 8
    graph.write_text(text % "sqrt")
    assert "'sqrt' was not passed in" in ariadnet("solve", graph, "--functions", code)[2]


def test_tools_and_prompt(ariadnet):
    assert (
        json.loads(ariadnet("tools", ELECTRICAL, "--format", "openai")[1])[0]["type"] == "function"
    )
    assert "## Variables" in ariadnet("prompt", ELECTRICAL)[1]


def test_the_samples_in_the_docs_run_and_the_first_is_light(tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    pages = (
        EXAMPLES.parent / "docs/reference" / name
        for name in ("solver.md", "solver-graphs.md", "solver-tools.md")
    )
    first, *rest = (
        code
        for page in pages
        for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
    )
    light = "import sys\nassert not {'sympy', 'scipy', 'numpy', 'pint', 'trio'} & set(sys.modules)"
    script = "\n".join([first, light, *rest, (EXAMPLES / "quickstart.py").read_text()])
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert out.startswith("{'V': 12, 'I': 2, 'R': 6, 'P': 24}\n")


def test_the_claude_example_sends_errors_and_results_back():
    values = {"principal": 300000, "annual_rate": "6%", "years": 30}
    calls = [Call("set_values", {"values": {"rate": 1}}), Call("set_values", {"values": values})]
    with ModelServer([Reply(calls=calls), Reply("About 1,799.")]) as server:
        env = {
            **os.environ,
            "ANTHROPIC_API_KEY": "k",
            "ANTHROPIC_BASE_URL": server.base_url("anthropic"),
        }
        argv = [sys.executable, EXAMPLES / "claude_agent.py", "What would I pay?"]
        out = subprocess.check_output(argv, env=env, input="\n", text=True)
    results = server.requests[1].body["messages"][-1]["content"]
    assert [result["is_error"] for result in results] == [True, False]
    assert json.loads(results[1]["content"])["known"]["payment"] == pytest.approx(1798.65157)
    assert out.startswith("About 1,799.")
