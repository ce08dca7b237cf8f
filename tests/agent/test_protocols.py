"""What the providers document, and what servers that only resemble them send."""

import json

import pytest

from ariadne_kit.agent import define_tool
from tests.agent.support import DONE, calls
from tests.support.model_server import Failure, Raw, Reply, chunk

YES = json.dumps(chunk("stop", content="Yes."))
LIST = {"index": 0, "id": 7, "function": {"name": "list_files", "arguments": "{}"}}
THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}
UNNAMED = [
    {"type": "content_block_start", "content_block": {"type": "text", "text": "Yes."}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    {"type": "message_stop"},
]


@pytest.mark.parametrize(
    ("provider", "answer"),
    [
        ("openai", Raw([chunk(content="Yes."), "[DONE]"])),
        ("openai", Raw(f"event: ping\n\nretry: 9\n\ndata:\n\n: alive\n\ndata: {YES}\n\n")),
        ("openai", Raw([chunk(content=[THOUGHT, {"text": "Ye"}]), chunk("stop", content=["s."])])),
        ("openai", Raw([{**json.loads(YES), "usage": {"prompt_tokens": 5.0}}])),
        ("openai", Raw([YES, "[DONE]", "{oops"], "text/plain")),
        ("anthropic", Raw([*map(json.dumps, UNNAMED), "[DONE]"])),
    ],
)
async def test_an_odd_stream_that_is_whole_is_an_answer(make_agent, provider, answer):
    agent = make_agent(answer, provider=provider)
    assert (await agent.run()).text == agent.streamed == "Yes."
    assert [e.text for e in agent.of("observation")] == ["Hmm."] * ("Hmm." in str(answer))


@pytest.mark.parametrize(
    ("events", "kind", "words"),
    [
        ([chunk("abort", content="Ha"), "[DONE]"], "outage", "ended before"),
        ([chunk(reasoning="Hm"), "[DONE]"], "outage", "ended before"),
        ([chunk(content="Ha"), {"object": "error", "code": 400}, "[DONE]"], "other", "mid-stream"),
        ("event: error\ndata: Gateway down\n\n", "outage", "Gateway down"),
        (["[" * 200_000], "outage", "cannot be read"),
    ],
    ids=["abandoned", "no answer", "vLLM", "plain error", "nested"],
)
async def test_done_does_not_make_a_broken_reply_whole(make_agent, events, kind, words):
    failure = (await make_agent(Raw(events)).run()).failure
    assert failure.kind == kind and words in failure.message


async def test_a_call_goes_back_with_a_valid_id_and_name(make_agent, provider):
    agent = make_agent(calls(("functions.read file\ud83d", {}, "\ud83d")), DONE, provider=provider)
    assert (await agent.run()).status == "completed"
    assert '"name": "functions_read_file_"' in json.dumps(agent.requests[1].body["messages"])


async def test_geminis_signature_goes_back_with_its_call(make_agent):
    signed = {"google": {"thought_signature": "opaque"}}
    agent = make_agent(Raw([chunk(tool_calls=[{**LIST, "extra_content": signed}]), "[DONE]"]), DONE)
    await agent.run()
    [call] = agent.requests[1].body["messages"][2]["tool_calls"]
    assert (call["id"], call["extra_content"]) == ("7", signed)


async def test_what_newer_openai_models_refuse_is_learnt(make_agent):
    limit = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    effort = "Function tools with reasoning_effort are not supported for m in /v1/chat/completions."
    script = [Failure(400, limit), Failure(400, effort), calls(("list_files",)), DONE, DONE]
    agent = make_agent(*script, max_output_tokens=50)
    assert (await agent.run()).text == "Done."
    body = agent.requests[-1].body
    assert (body["max_completion_tokens"], body["reasoning_effort"]) == (50, "none")
    assert "max_tokens" not in body and agent.warnings.count("reasoning turned off") == 1
    await agent.client.ask("No tools.")
    assert "reasoning_effort" not in agent.requests[-1].body


async def test_adaptive_thinking_is_asked_to_show_itself(make_agent):
    agent = make_agent(DONE, provider="anthropic", thinking="adaptive")
    await agent.run()
    assert agent.requests[0].body["thinking"] == {"type": "adaptive", "display": "summarized"}


async def test_a_request_larger_than_the_rate_limit_is_compacted_not_awaited(make_agent):
    words = "Request too large for m on tokens per min (TPM): Limit 3000, Requested 4500."
    agent = make_agent(Reply("Long. " * 2000), Failure(429, words), Reply("Summary."), DONE)
    await agent.run()
    assert (await agent.run("Go on.")).text == "Done."
    assert "Summary." in agent.requests[-1].user_text


async def test_alternatives_at_the_top_of_a_schema_are_told_in_words(make_agent, provider):
    either = [{"properties": {key: {"type": "string"}}, "required": [key]} for key in ("id", "url")]
    tool = define_tool(lambda args: "found", name="find", schema={"oneOf": either})
    agent = make_agent(tools=[tool], provider=provider)
    good, bad = await agent.use_all("find", [{"id": "a"}, {}])
    assert good.result == "found" and bad.error.startswith("Invalid arguments")
    sent = agent.requests[0].body["tools"][-1]
    sent = sent.get("function", sent)
    schema = sent.get("parameters") or sent["input_schema"]
    assert schema == {"type": "object", "properties": {"id": {}, "url": {}}}
    assert json.dumps(either) in sent["description"]
