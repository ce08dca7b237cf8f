import json
from pathlib import Path

import pytest

from ariadne_kit.agent import define_tool
from tests.agent.support import DONE, calls
from tests.support.model_server import Call, Failure, Reply

OVERFLOW = json.loads((Path(__file__).parent / "llama/llama-chat-overflow.json").read_text())
TASK = "Count the pages, and mind the gap."


@define_tool
async def page(size: int):
    return "word " * size


def size_of(request):
    return len(json.dumps(request.body)) // 4


def model_that_reads(pages, size, window, *, overflow=None, summary=None):
    remaining = [pages]

    def answer(request):
        if size_of(request) > window:
            return overflow or Failure(400, "this request should have been compacted")
        if not request.tool_names:
            return summary or Reply("Read some pages.")
        remaining[0] -= 1
        made = [Call("page", {"size": size})] * 2 if remaining[0] >= 0 else []
        return Reply("" if made else "Done.", made, usage=(size_of(request), 10))

    return answer


def compactions(agent):
    return sum(event.status == "compacting" for event in agent.of("status"))


async def test_the_context_never_overflows_and_the_task_survives(make_agent, provider):
    agent = make_agent(tools=[page], provider=provider, context_window=8000)
    agent.server.script = model_that_reads(20, 300, 8000)
    result = await agent.run(TASK)
    assert (result.status, agent.streamed) == ("completed", "Done.")
    assert 2 <= compactions(agent) <= 5
    assert agent.requests[-1].user_text.startswith(TASK)
    assert agent.requests[-1].user_text.count("Read some pages.") == 1
    assert len(agent.of("usage")) == len(agent.requests)


async def test_results_larger_than_the_window_are_cut(make_agent):
    agent = make_agent(tools=[page], context_window=4096)
    agent.server.script = model_that_reads(2, 5000, 4096)
    assert (await agent.run(TASK)).status == "completed"
    assert "characters left out" in agent.requests[-1].results[-1]


@pytest.mark.parametrize(
    ("body", "learns_the_window"),
    [
        (OVERFLOW, True),
        ("prompt is too long: 5000 tokens > 4096 maximum", True),
        ("This model's maximum context length is 4096 tokens.", True),
        ({"error": {"code": "context_length_exceeded", "message": "Too long."}}, False),
    ],
)
async def test_an_overflow_is_compacted_and_retried(make_agent, body, learns_the_window):
    agent = make_agent(tools=[page])
    agent.server.script = model_that_reads(12, 200, 4096, overflow=Failure(400, body))
    assert (await agent.run(TASK)).status == "completed"
    overflows = sum(size_of(request) > 4096 for request in agent.requests)
    assert compactions(agent) > 1
    assert (overflows == 1) == learns_the_window


async def test_an_overflow_is_retried_only_once(make_agent):
    too_long = Failure(400, OVERFLOW)
    agent = make_agent(DONE, too_long, Reply("A summary."), too_long, DONE)
    await agent.run()
    assert "exceeds the available context size" in (await agent.run()).failure.message
    assert len(agent.requests) == 4


async def test_a_prompt_that_cannot_fit_does_not_spoil_the_session(make_agent):
    agent = make_agent()
    agent.server.script = model_that_reads(0, 0, 4096, overflow=Failure(400, OVERFLOW))
    assert "shorten the prompt" in (await agent.run("word " * 9000)).failure.message
    assert (await agent.run("A shorter one.")).status == "completed"


async def test_the_servers_count_is_believed_over_the_estimate(make_agent):
    dense = Reply(calls=[Call("page", {"size": 1})], usage=(7000, 10))
    script = [calls(("page", {"size": 1})), dense, Reply("A summary."), DONE]
    agent = make_agent(*script, tools=[page], context_window=8000)
    assert ((await agent.run()).text, compactions(agent)) == ("Done.", 1)


async def test_without_a_summary_an_excerpt_stands_in(make_agent):
    agent = make_agent(tools=[page], context_window=8000)
    agent.server.script = model_that_reads(9, 300, 8000, summary=Failure(400))
    assert (await agent.run(TASK)).status == "completed"
    assert "an excerpt of the history stands in" in agent.warnings
    assert "Agent calls page" in agent.requests[-1].user_text
