"""The gateway itself, between a real HTTP client and a scripted provider."""

import json
import threading
import tracemalloc
from contextlib import asynccontextmanager

import httpx2
import pytest
import trio

from ariadne_kit.agent import Usage
from ariadne_kit.gateway.server import Relay
from ariadne_kit.gateway.upstream import Upstream
from ariadne_kit.project.config import Gateway
from tests.support.provider import CACHED, INPUT, OUTPUT, Provider, Refusal, Turn

KEY = "the-real-key-0123456789"
CHAT = "/v1/chat/completions"
GEMINI = "/v1beta/models/gemini-2.5-pro"


@asynccontextmanager
async def relayed(script=lambda asked: Turn(), protocol="openai"):
    with Provider(script) as provider:
        upstream = Upstream(Gateway(**provider.gateway(protocol)), {"UPSTREAM": KEY})
        relay = Relay(upstream, None, lambda _: None)
        async with relay.serving(await trio.open_tcp_listeners(0, host="127.0.0.1")):
            headers = {"authorization": f"Bearer {relay.route.placeholder}"}
            root = relay.route.url.removesuffix("/v1")
            options = {"trust_env": False, "verify": False, "timeout": 60}
            async with httpx2.AsyncClient(base_url=root, headers=headers, **options) as client:
                yield provider, relay, client


def asking(text="Hello", **more):
    return {"model": "gpt-5", "messages": [{"role": "user", "content": text}], **more}


@pytest.mark.parametrize(
    ("protocol", "path", "stream", "header"),
    [
        *(
            ("openai", p, s, "authorization")
            for p in (CHAT, "/v1/responses")
            for s in (True, False)
        ),
        *(("anthropic", "/v1/messages?beta=true", s, "x-api-key") for s in (True, False)),
        ("gemini", f"{GEMINI}:streamGenerateContent?alt=sse", False, "x-goog-api-key"),
        ("gemini", f"{GEMINI}:generateContent", False, "x-goog-api-key"),
    ],
)
async def test_it_puts_the_key_in_and_counts(protocol, path, stream, header):
    async with relayed(lambda asked: Turn(model="gpt-5"), protocol) as (provider, relay, client):
        reply = await client.post(path, json=asking(stream=stream))
    (asked,), usage = provider.requests, relay.ledger.usage
    assert (reply.status_code, asked.path) == (200, path) and "Done." in reply.text
    assert KEY in asked.headers[header] and relay.route.placeholder not in str(asked.headers)
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (INPUT, CACHED, OUTPUT)
    assert usage.cost_usd > 0 and relay.ledger.models == ["gpt-5"]


async def test_it_serves_only_the_models_paths_and_only_its_own_agent():
    async with relayed() as (provider, relay, client):
        for path in ("/v1/files", f"{CHAT}/%2e%2e/%2e%2e/files", "/v1/messages", f"{CHAT}%0a"):
            assert (await client.post(path, json=asking())).status_code == 404
        assert (await client.get("/v1/responses/resp_1")).status_code == 404
        stranger = await client.post(CHAT, json=asking(), headers={"authorization": "Bearer x"})
    assert (stranger.status_code, provider.requests, relay.ledger.trouble) == (401, [], None)


async def test_it_outlives_a_client_that_is_odd_or_broken():
    async with relayed() as (_, relay, client):
        post = f"POST {CHAT} HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n"
        for sent, heard in {
            "": b"",
            "nonsense\r\n\r\n": b"",
            "HEAD / HTTP/1.1\r\nHost: x\r\n\r\n": b"HTTP/1.1 404",
            f"{post}Expect: 100-continue\r\n\r\n": b"HTTP/1.1 100",
            f"{post}\r\nhalf": b"",
        }.items():
            async with await trio.open_tcp_stream("127.0.0.1", client.base_url.port) as stream:
                await stream.send_all(sent.encode())
                await stream.send_eof()
                assert (await stream.receive_some())[:12] == heard
        assert (await client.post(CHAT, json=asking())).status_code == 200
    assert relay.ledger.requests == 1


async def test_it_asks_for_the_count_without_the_agent_noticing():
    async with relayed() as (_, relay, client):
        unasked = await client.post(CHAT, json=asking(stream=True))
        options = {"include_usage": True}
        asked = await client.post(CHAT, json=asking(stream=True, stream_options=options))
    assert "usage" not in unasked.text and "usage" in asked.text
    assert "\n\n\n" not in unasked.text
    assert relay.ledger.usage.input_tokens == 2 * INPUT

    def old_server(asked):
        return Refusal(400) if "stream_options" in asked.body else Turn()

    async with relayed(old_server) as (_, relay, client):
        assert (await client.post(CHAT, json=asking(stream=True))).status_code == 200
    assert (relay.ledger.usage.total_tokens, relay.ledger.missing) == (None, "usage")


async def test_a_key_that_the_provider_quotes_does_not_reach_the_agent():
    pieces = [f"data: {KEY[:9]}".encode(), f"{KEY[9:]}\n\n".encode()]
    answers = [pieces, Refusal(401, f"Wrong key {KEY}", {"x-seen": KEY})]
    async with relayed(lambda asked: answers.pop(0)) as (_, relay, client):
        replies = [await client.post(CHAT, json=asking()) for _ in range(2)]
    assert all("[REDACTED]" in each.text and KEY not in str(each.headers) for each in replies)
    assert KEY not in relay.ledger.trouble.failure.message


async def test_it_streams_and_counts_a_reply_on_which_the_agent_hung_up():
    go_on = threading.Event()

    def slowly(asked):
        yield b'data: {"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]}\n\n'
        go_on.wait(30)
        yield b'data: {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 1}}\n\n'

    async with relayed(slowly) as (_, relay, client):
        with trio.CancelScope() as reading:
            async with client.stream("POST", CHAT, json=asking(stream=True)) as reply:
                async for _ in reply.aiter_bytes():
                    reading.cancel()
        go_on.set()
        await relay.drain()
    assert relay.ledger.usage.total_tokens == 8


@pytest.mark.parametrize(
    "reply",
    [
        b'data: {"model": "m"}\n\ndata: {"choices": [{"finish_reason": "abort"}]}\n\n',
        b'{"choices": [{"finish_reason": "insufficient_system_resource"}]}',
        b'[{"candidates": []},\n{"error": {"code": 503, "message": "Overloaded"}}]',
    ],
)
async def test_a_reply_that_the_provider_gave_up_on_is_its_outage(reply):
    async with relayed(lambda asked: [reply]) as (_, relay, client):
        assert (await client.post(CHAT, json=asking())).content == reply
        assert (await relay.blame()).kind == "outage"


async def test_a_cut_reply_arrives_cut_and_makes_the_usage_a_lower_bound():
    turns = [Turn(), Turn(cut=True)]
    async with relayed(lambda asked: turns.pop(0), "anthropic") as (provider, relay, client):
        await client.post("/v1/messages", json=asking(stream=True))
        with pytest.raises(httpx2.RemoteProtocolError):
            await client.post("/v1/messages", json=asking(stream=True))
    ledger = relay.ledger
    assert (ledger.usage, ledger.missing) == (Usage(), None)
    assert ledger.so_far.total_tokens == provider.input + provider.output
    assert ledger.trouble.failure.kind == "outage"


async def test_a_huge_or_senseless_reply_takes_little_memory():
    def huge(asked):
        yield b'data: [[[[{"usage": 3}\n\ndata: \xff\n\ndata: {"text": "'
        yield from (b"x" * 2**16 for _ in range(512))
        yield b'", "usage": {"prompt_tokens": 7, "completion_tokens": 1}}\n\ndata: [DONE]\n\n'

    async with relayed(huge) as (_, relay, client):
        tracemalloc.start()
        async with client.stream("POST", CHAT, json={"model": "m", "stream": True}) as reply:
            size = sum([len(chunk) async for chunk in reply.aiter_bytes()])
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert size > 2**25 and peak < 2**24 and relay.ledger.usage.total_tokens == 8


async def test_a_reply_that_broke_off_unread_is_not_the_providers_failure():
    turns = [Turn(), Turn(cut=True)]
    async with relayed(lambda asked: turns.pop(0)) as (_, relay, client):
        await client.post(CHAT, json=asking(stream=True))
        with pytest.raises(httpx2.RemoteProtocolError):
            await client.post(CHAT, json=asking(stream=True))
        assert (await relay.blame()).kind == "outage"
        relay.ledger.trouble.unread_seconds = 60
        assert await relay.blame() is None


@pytest.mark.parametrize(
    ("texts", "recovers", "kind"),
    [
        (["POISON"], False, "outage"),  # No model has answered, so nothing was tried yet.
        (["Fix it", "POISON"], False, None),
        (["Fix it", "POISON"], True, "outage"),  # The provider's trouble was real, and has passed.
        (["Fix it", "DOWN"], False, "outage"),
        (["Fix it", "POISON", "Fix it"], False, None),
        (["Fix it"] * 30 + ["LIMIT"], True, None),
        (["Fix it"] * 3 + ["LIMIT"], True, "rate_limit"),
    ],
)
async def test_an_error_that_the_agent_provoked_is_not_the_providers(texts, recovers, kind):
    def script(asked):
        seen = json.dumps([each.text for each in provider.requests])
        if recovers and len(provider.requests) > len(texts):
            return Turn()
        if "LIMIT" in asked.text:
            return Refusal(429)
        return Refusal(500) if "POISON" in asked.text or "DOWN" in seen else Turn()

    async with relayed(script) as (provider, relay, client):
        for text in texts:
            await client.post(CHAT, json=asking(text))
        failure = await relay.blame()
    assert (failure and failure.kind) == kind
    assert relay.ledger.usage.input_tokens == provider.input


@pytest.mark.limit("A request through the gateway")
async def test_a_request_that_is_too_large_is_refused_and_the_next_is_served():
    async with relayed() as (provider, _, client):
        refused = await client.post(CHAT, content=bytes(64 * 2**20 + 1))
        assert (refused.status_code, provider.requests) == (413, []) and "64 MiB" in refused.text
        assert (await client.post(CHAT, json=asking())).status_code == 200
