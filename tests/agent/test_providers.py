"""What particular providers want of a request, and what they mean by their answers."""

import json
import time
from pathlib import Path

import pytest
from openai.types.responses import ResponseInputItemParam
from pydantic import TypeAdapter

from ariadne_kit.agent import Price, create_client, is_error, read_failure
from ariadne_kit.errors import AriadneError
from ariadne_kit.runtime import seconds_of
from tests.agent.support import DONE, calls
from tests.support.model_server import Call, Failure, ModelServer, Raw, Reply, chunk

LIST = {"index": 0, "id": "a", "function": {"name": "list_files", "arguments": "{}"}}
CALLING = chunk("tool_calls", tool_calls=[LIST])
REFUSES_CHAT = Failure(
    400,
    "Function tools with reasoning_effort are not supported for m in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
)
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "list_files"}
CALL["arguments"] = "{}"
RELEASED_SESSIONS = sorted(Path(__file__).parents[1].glob("promises/stored/*/*/sessions/*.json"))


def said(text, **fields):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "role": "assistant", "content": content, **fields}


def response(*items, end="completed", **fields):
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    done = [{"type": "response.output_item.done", "item": item} for item in items]
    return Raw([*done, {"type": f"response.{end}", "response": {"usage": usage, **fields}}])


@pytest.fixture
def on_responses(make_agent):
    def make(*script, api="responses", **options):
        agent = make_agent(*script, api=api, **options)
        agent.server.more_paths.append("/v1/responses")
        return agent

    return make


async def test_responses_carries_reasoning_across_turns_and_snapshots(on_responses):
    thought = THOUGHT | {"summary": [{"type": "summary_text", "text": "Hmm."}]}
    first = [thought, said("Looking.", id="msg_1", status="completed", phase="commentary"), CALL]
    agent = on_responses(response(*first), response(said("Done.")), response(said("Again.")))
    result = await agent.run("Go.")
    assert (result.text, result.usage.total_tokens) == ("Done.", 220)
    assert agent.streamed == "Looking.Done." and agent.of("observation")[0].text == "Hmm."
    agent.session.restore(json.loads(json.dumps(agent.session.snapshot())))
    await agent.run()
    output = {"type": "function_call_output", "call_id": "a", "output": "No files."}
    for request in agent.requests[1:]:
        body = request.body
        assert body["input"][1:5] == [*first, output]
        TypeAdapter(list[ResponseInputItemParam]).validate_python(body["input"])
        assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
        assert body["tools"][0]["strict"] is False and "workspace" in body["instructions"]


async def test_reasoning_that_is_refused_goes_with_the_ids_that_refer_to_it(on_responses):
    stale = Failure(400, {"error": {"code": "invalid_encrypted_content", "message": "No."}})
    agent = on_responses(response(THOUGHT, CALL), stale, response(said("Done.")))
    assert (await agent.run()).text == "Done."
    sent = json.dumps(agent.requests[-1].body["input"])
    assert "rs_1" not in sent and "fc_1" not in sent


async def test_a_model_that_refuses_chat_is_asked_on_responses_from_then_on(on_responses):
    script = [calls(("list_files",)), DONE, REFUSES_CHAT, *[response(said("Done."))] * 2]
    agent = on_responses(*script, api=None, extra_body={"reasoning_effort": "high"})
    assert [(await agent.run()).text for _ in range(3)] == ["Done."] * 3
    assert [request.path for request in agent.requests[3:]] == ["/v1/responses"] * 2
    body = agent.requests[-1].body
    assert body["reasoning"] == {"effort": "high"} and "reasoning_effort" not in body
    assert [item["type"] for item in body["input"][1:3]] == [
        "function_call",
        "function_call_output",
    ]
    assert not agent.warnings


async def test_a_chosen_api_is_kept(on_responses):
    agent = on_responses(REFUSES_CHAT, DONE, api="chat")
    assert (await agent.run()).text == "Done." and "reasoning turned off" in agent.warnings
    with pytest.raises(AriadneError, match="api is not valid"):
        create_client(model="m", provider="anthropic", api="responses")


async def test_text_is_shown_once_however_responses_sends_it(on_responses):
    deltas = [{"type": "response.output_text.delta", "delta": piece} for piece in ("Ye", "s.")]
    item, end = response(said("Yes.")).events
    whole = response(output=[said("Yes.")]).events
    for events in ([*deltas, item, *whole], [*deltas, end], whole, [*deltas, *whole]):
        agent = on_responses(Raw(events))
        assert (await agent.run()).text == agent.streamed == "Yes."


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (Raw(response(said("Ha")).events[:1]), "outage"),
        (response(end="failed", error={"code": "server_error", "message": "Oh."}), "outage"),
        (Raw([{"type": "error", "code": "rate_limit_exceeded", "message": "Oh."}]), "rate_limit"),
        (response(end="incomplete", incomplete_details={"reason": "content_filter"}), "other"),
        (response({"type": "message", "content": [{"refusal": "No."}]}), "other"),
    ],
)
async def test_a_response_that_is_no_answer_fails(on_responses, answer, kind):
    assert (await on_responses(answer).run()).failure.kind == kind


async def test_a_call_cut_off_on_responses_does_not_run(on_responses):
    cut = {"end": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    script = [response(THOUGHT, **cut), response(CALL | {"arguments": ""}, **cut)]
    agent = on_responses(*script, response(said("Done.")))
    assert (await agent.run()).text == "Done."
    assert "output limit" in agent.results[0].error


@pytest.mark.parametrize(
    ("delta", "sent"),
    [
        ({"reasoning_content": "PLAN"}, {"reasoning_content": "PLAN"}),
        ({"reasoning": "PLAN"}, {"reasoning": "PLAN"}),
        ({"content": "<think>PLAN</think>"}, {"content": "<think>PLAN</think>\n\n"}),
        2 * ({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "PLAN"}]}]},),
    ],
)
async def test_reasoning_goes_back_as_it_came_until_the_next_prompt(make_agent, delta, sent):
    agent = make_agent(Raw([chunk(**delta), CALLING]), DONE, DONE)
    await agent.run()
    await agent.run()
    assert sent.items() <= agent.requests[1].body["messages"][2].items()
    assert "PLAN" not in json.dumps(agent.requests[2].body)


@pytest.mark.parametrize(
    ("words", "is_sent"),
    [
        ("The `reasoning_content` in the thinking mode must be passed back to the API.", True),
        ("messages.1: property 'reasoning_content' is unsupported", False),
        ("{'type': 'extra_forbidden', 'loc': ['assistant', 'reasoning_content']}", False),
    ],
)
async def test_a_server_says_whether_it_wants_reasoning(make_agent, words, is_sent):
    thinks = Reply(calls=[Call("list_files")], thinking="PLAN")
    agent = make_agent(thinks, Failure(400, words), DONE, Failure(400, words))
    assert (await agent.run()).text == "Done."
    assert "reasoning_content" in (await agent.run()).failure.message
    assert ["PLAN" in json.dumps(request.body) for request in agent.requests[2:]] == [is_sent] * 2


async def test_openrouters_details_are_joined_and_go_back(make_agent):
    text = {"type": "reasoning.text", "index": 0}
    sealed = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in "xy"]
    pieces = [text | {"text": "Let"}, text | {"text": " me."}, text | {"signature": "s"}, *sealed]
    agent = make_agent(Raw([*(chunk(reasoning_details=[p]) for p in pieces), CALLING]), DONE)
    await agent.run()
    details = agent.requests[1].body["messages"][2]["reasoning_details"]
    assert details == [text | {"text": "Let me.", "signature": "s"}, *sealed]


@pytest.mark.parametrize("model", ["anthropic/claude-x", "openai/gpt-x"])
async def test_claude_behind_openrouter_is_marked_for_caching(workspace, model):
    with ModelServer([DONE]) as server:
        client = create_client(model=model, base_url=server.base_url())
        await client.create_session(workspace).complete("Go.")
    marks = json.dumps(server.requests[0].body).count('"cache_control": {"type": "ephemeral"}')
    assert marks == (2 if "claude" in model else 0)


async def test_a_prompt_after_a_tool_result_is_put_in_order_for_mistral(make_agent):
    refusal = Failure(400, "Unexpected role 'user' after role 'tool'")
    agent = make_agent(calls(("list_files",)), refusal, DONE, max_turns=1)
    assert [(await agent.run()).status for _ in range(2)] == ["failed", "completed"]
    roles = [message["role"] for message in agent.requests[-1].body["messages"]]
    assert roles[-3:] == ["tool", "assistant", "user"]


@pytest.mark.parametrize(
    ("reason", "text"),
    [
        ("insufficient_system_resource", "rest."),
        ("function_call_filter: MALFORMED_FUNCTION_CALL", "rest."),
        ("model_length", "Half, rest."),
        ("never_seen", "Half, rest."),
        ("STOP", "Half, "),
    ],
)
async def test_a_cut_reply_is_retried_or_continued_and_counted(
    make_agent, monkeypatch, reason, text
):
    monkeypatch.setattr("random.uniform", lambda *_: 0)
    agent = make_agent(Reply("Half, ", stop=reason), Reply("rest."), max_retries=1)
    result = await agent.run()
    assert (result.text, result.usage.total_tokens) == (text, 110 * len(agent.requests))


async def test_a_reason_that_stays_unknown_is_accepted_with_a_warning(make_agent, provider):
    agent = make_agent(Reply("Done.", stop="odd"), Reply("", stop="odd"), provider=provider)
    assert (await agent.run()).text == "Done."
    assert agent.warnings.count("unknown reason 'odd'") == 1


def error(message="", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, error(type="usage_limit_reached"), "usage_limit"),
        (429, error(code="project_spend_limit_exceeded"), "usage_limit"),
        (402, error("This request requires more credits"), "usage_limit"),
        (403, error("Key limit exceeded (total limit)"), "usage_limit"),
        (403, {"error": "Your team has used all available credits"}, "usage_limit"),
        (429, [error(details=[{"quotaId": "GenerateRequestsPerDayPerProject"}])], "usage_limit"),
        (429, [error("You exceeded your current quota. Please retry in 2s.")], "rate_limit"),
        (200, error("Your requests in eastus2 have exceeded the token rate limit."), "rate_limit"),
        (429, error("Flex capacity unavailable.", code="flex_unavailable"), "outage"),
        (400, [error("API key not valid. Please pass a valid API key.")], "bad_key"),
        (403, error('m requires moderation. Your input was flagged for "violence".'), "other"),
        (200, {"type": "response.failed", "response": error(code="invalid_prompt")}, "other"),
    ],
)
def test_a_failure_is_read_by_its_words_not_only_its_status(status, body, kind):
    assert status != 200 or is_error(body)
    failure = read_failure("It", status, body, {})
    assert (failure.kind, failure.retryable) == (kind, kind in ("rate_limit", "outage"))


def test_a_limit_lifts_when_its_message_says():
    said = ("Please retry after 90 seconds.", "Please try again in 1m30s.")
    for body in (error(resets_at=int(time.time()) + 90), *map(error, said)):
        reset_at = read_failure("It", 429, body, {}).to_event().reset_at
        assert seconds_of(reset_at) == pytest.approx(time.time() + 90, abs=5)


def test_openrouter_passes_on_what_the_provider_behind_it_said():
    body = error("Provider returned error", metadata={"raw": "Bad tool.", "provider_name": "G"})
    assert "(G: Bad tool.)" in str(read_failure("It", 400, body, {}))


async def test_geminis_overflow_starts_a_compaction(make_agent):
    words = "The input token count (4500) exceeds the maximum number of tokens allowed (3000)."
    overflow = Failure(400, [error(words, code=400)])
    agent = make_agent(Reply("Long. " * 2000), overflow, Reply("Summary."), DONE)
    await agent.run()
    assert (await agent.run("Go on.")).text == "Done."
    assert "Summary." in agent.requests[-1].user_text


async def test_azures_query_and_key_header():
    with ModelServer([DONE]) as server:
        url = f"{server.base_url()}/?api-version=2024-10-21"
        await create_client(model="m", base_url=url, api_key="secret").ask("Go.")
    [request] = server.requests
    assert request.path == "/v1/chat/completions?api-version=2024-10-21"
    assert request.headers["api-key"] == "secret"


@pytest.mark.parametrize(("price", "source"), [(None, "genai-prices"), (Price(1, 1), "price")])
async def test_a_run_is_priced(price, source):
    with ModelServer([DONE]) as server:
        client = create_client(model="gpt-5", base_url=server.base_url(), price=price)
        usage = (await client.ask("Go.")).usage
    assert client.knows_cost and usage.cost_source.startswith(source)
    assert usage.cost_usd == pytest.approx(110e-6 if price else 225e-6)


@pytest.mark.parametrize("stored", RELEASED_SESSIONS, ids=lambda path: path.stem)
async def test_a_released_session_goes_on_under_responses(on_responses, stored):
    agent = on_responses(response(said("Done.")))
    agent.session.restore(json.loads(stored.read_bytes()))
    assert (await agent.run()).text == "Done."
    assert "Hello." in json.dumps(agent.requests[0].body["input"])
