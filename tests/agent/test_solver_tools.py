import json
from pathlib import Path

from ariadne_kit.agent import solver_tools

LOAN = Path(__file__).parents[2] / "examples/loan.yaml"


async def test_each_session_has_its_own_values_in_a_graph(make_agent):
    tools = solver_tools(LOAN, prefix="loan_")
    agent, other = make_agent(tools=tools), make_agent(tools=tools)
    values = {"principal": 300_000, "annual_rate": 0.06, "years": 30}
    known = json.loads((await agent.use("loan_set_values", values=values)).result)["known"]
    assert round(known["payment"], 2) == 1798.65
    assert agent.requests[0].system.count("whose names begin with loan_") == 1
    assert "did you mean 'years'" in (await agent.use("loan_set_values", values={"yeras": 1})).error
    assert json.loads((await other.use("loan_get_state")).result)["known"] == {}
