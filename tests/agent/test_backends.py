import json
import socket

import pytest

from ariadne_kit.agent import create_client
from tests.agent.support import DONE, calls
from tests.support.model_server import Failure, ModelServer, Raw, Reply

KEYS = {"OPENAI_API_KEY": "key-of-openai", "ANTHROPIC_API_KEY": "key-of-anthropic"}


async def test_nothing_from_the_environment_goes_to_another_address(
    make_agent, provider, monkeypatch
):
    others = ["ANTHROPIC_AUTH_TOKEN", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID"]
    for name, value in {**KEYS, **dict.fromkeys(others, "key-of-something")}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "X-Gateway: key-of-gateway")
    agent = make_agent(DONE, provider=provider)
    assert (await agent.run()).status == "completed"
    assert agent.requests[0].headers["content-type"] == "application/json"
    assert "key-of" not in json.dumps(agent.requests[0].headers)
    assert not {"authorization", "x-api-key"} & agent.requests[0].headers.keys()


async def test_a_key_goes_where_it_was_asked_to(provider):
    own = f"{provider.upper()}_API_KEY"
    with ModelServer([DONE] * 3) as server:
        url = server.base_url(provider)
        for options in (
            {"base_url": url, "api_key": KEYS[own]},
            {"base_url": url, "api_key_env": own, "environ": KEYS},
            {"environ": {**KEYS, f"{provider.upper()}_BASE_URL": url}},
        ):
            await create_client(model="m", provider=provider, **options).ask("Hello.")
    assert [KEYS[own] in json.dumps(request.headers) for request in server.requests] == [True] * 3


async def test_a_missing_key_fails_before_any_request(make_agent):
    assert create_client(model="claude-x", environ={}).key_problem.startswith(
        "ANTHROPIC_API_KEY is not"
    )
    agent = make_agent(api_key_env="MY_KEY", environ={})
    failure = (await agent.run()).failure
    assert (failure.kind, agent.requests) == ("bad_key", [])
    assert failure.message.startswith("MY_KEY is not set")


async def test_a_rejected_key_is_named_but_not_shown(make_agent):
    agent = make_agent(
        Failure(401, "Wrong key: key-of-openai"), api_key_env="OPENAI_API_KEY", environ=KEYS
    )
    message = (await agent.run()).failure.message
    assert message.endswith("answered 401: Wrong key: [REDACTED]. Check the key in OPENAI_API_KEY.")


async def test_a_redirect_is_not_followed(make_agent, provider):
    elsewhere = make_agent(DONE).server
    moved = Failure(307, headers={"location": elsewhere.base_url() + "/messages"})
    result = await make_agent(moved, provider=provider, api_key="a-secret-key").run()
    assert "Check the model's name and the base URL" in result.failure.message
    assert elsewhere.requests == []


async def test_a_local_server_is_not_reached_through_a_proxy(make_agent, monkeypatch):
    proxy = make_agent().server
    monkeypatch.setenv("http_proxy", proxy.base_url("anthropic"))
    monkeypatch.setenv("no_proxy", "")
    assert (await make_agent(DONE).run()).status == "completed"


async def test_a_server_that_is_down_is_an_outage(provider):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{reserved.getsockname()[1]}"
        client = create_client(model="m", provider=provider, base_url=url, max_retries=0)
        failure = (await client.ask("Hello.")).failure
    assert failure.kind == "outage"
    assert url in failure.message and "refused" in failure.message


async def test_a_silent_server_times_out(make_agent, provider):
    result = await make_agent(Reply("…", ending="hang"), provider=provider, read_timeout=0.05).run()
    assert result.failure.message.endswith("it timed out.")


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (Raw("<html>", "text/html"), "is a web page"),
        (Raw("event: message_start\ndata: {oops\n\n"), "cannot be read"),
        (Raw("event: message_start\ndata: [1]\n\n"), "cannot be read"),
        (Raw("data: [DONE]\n\n"), "ended before the reply was complete"),
    ],
)
async def test_what_is_not_the_protocol_is_an_error(make_agent, provider, answer, text):
    assert text in (await make_agent(answer, provider=provider).run()).failure.message


async def test_each_request_extends_the_cached_prefix_of_the_last(make_agent):
    agent = make_agent(*[calls(("list_files",))] * 3, DONE, provider="anthropic")
    await agent.run()
    earlier, later = (request.body for request in agent.requests[-2:])
    marked = [
        i for i, turn in enumerate(later["messages"]) if "cache_control" in turn["content"][-1]
    ]
    assert marked == [len(earlier["messages"]) - 1, len(later["messages"]) - 1]
    assert later["system"][-1]["cache_control"] == {"type": "ephemeral"}
    for turn in earlier["messages"] + later["messages"]:
        turn["content"][-1].pop("cache_control", None)
    assert earlier == {**later, "messages": later["messages"][:-2]}


async def test_settings_reach_the_request(make_agent, provider):
    agent = make_agent(DONE, provider=provider, max_output_tokens=50, extra_body={"top_k": 1})
    await agent.run()
    assert (agent.requests[0].body["max_tokens"], agent.requests[0].body["top_k"]) == (50, 1)


async def test_another_machine_is_reached_through_the_proxy(monkeypatch, provider):
    with ModelServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.base_url("anthropic"))
        monkeypatch.setenv("no_proxy", "")
        client = create_client(model="m", provider=provider, base_url="http://model.invalid/v1")
        failure = (await client.ask("Hello.")).failure
    assert "answered 404: no such path" in failure.message  # The stand-in proxy's own words.
