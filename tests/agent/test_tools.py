import asyncio
import enum
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import pytest
import trio

from ariadne_kit.agent import Policy, ToolContext, ToolError, create_tool_registry, define_tool
from ariadne_kit.errors import AriadneError
from tests.agent.support import DONE, calls, shell


async def lookup(args):
    return {"result": f"ticket:{args['id']}"}


LOOKUP_TICKET = define_tool(
    name="lookup_ticket",
    schema={
        "name": "lookup_ticket",
        "description": "Look up a ticket by id.",
        "parameters": {
            "type": "object",
            "properties": {"id": {"type": "string"}},
            "required": ["id"],
        },
    },
    execute=lookup,
    metadata={"sideEffects": "none", "concurrentSafe": True, "timeout_ms": 0, "kind": "tool"},
)


class Size(enum.Enum):
    SMALL = "small"


@dataclass
class Point:
    x: int


async def test_a_tool_with_a_schema_sits_beside_the_built_in_ones(make_agent, provider):
    agent = make_agent(tools=[LOOKUP_TICKET], provider=provider)
    assert (await agent.use("lookup_ticket", id="7")).result == "ticket:7"
    assert agent.requests[0].tool_names == [
        *("read_file", "write_file", "edit_file", "list_files", "search", "run_command"),
        "lookup_ticket",
    ]


async def test_the_decorator_reads_hints_and_the_docstring(make_agent, workspace):
    @define_tool
    def draw(
        at: Point,
        context: ToolContext,
        size: Size,
        label: Annotated[str, "What to write."] = "",
        mode: Literal["a", "b"] = "a",
    ):
        """Draw a thing.

        Args:
            at: Where.
        """
        return {"x": at.x, "size": size.name, "in": context.cwd}

    properties = draw.parameters["properties"]
    assert (draw.name, draw.description) == ("draw", "Draw a thing.")
    assert list(properties) == ["at", "size", "label", "mode"]
    assert draw.parameters["required"] == ["at", "size"]
    assert properties["at"]["description"] == "Where."
    assert properties["label"] == {"type": "string", "default": "", "description": "What to write."}
    assert properties["mode"]["enum"] == ["a", "b"]
    result = await make_agent(tools=[draw]).use("draw", at={"x": "3"}, size="small")
    assert result.result == f'{{"x":3,"size":"SMALL","in":"{workspace}"}}'


async def test_paths_and_mutable_defaults_work_as_in_plain_python(make_agent):
    @define_tool
    def tag(path: Path, under: Path = Path("docs"), tags: list[str] = ["new"]):  # noqa: B006
        return [under / path.stem, *tags]

    agent = make_agent(tools=[tag])
    good, bad = await agent.use_all("tag", [{"path": "a.md"}, {"path": 1}])
    assert good.result == '["docs/a","new"]'
    assert bad.error.startswith("Invalid arguments")


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"name": "two words"}, "a name is"),
        ({"metadata": {"sideEffect": "none"}}, "the nearest is side_effects"),
        ({"permission_tier": "root"}, "Invalid enum value 'root'"),
        (
            {"schema": {"properties": {"a": {"type": "text"}}}},
            r"schema is wrong at \$.properties.a",
        ),
        ({"schema": {"type": "string"}}, 'the type "object"'),
        ({"schema": {"properties": {"a": {"default": object()}}}}, "type object is unsupported"),
    ],
)
def test_a_wrong_definition_says_why(options, problem):
    with pytest.raises(AriadneError, match=problem):
        define_tool(lookup, **options)


async def test_a_partial_keeps_what_it_was_given_from_the_model(make_agent):
    def query(db: str, text: str, user: str, rows: int = 5, context: ToolContext | None = None):
        """Ask the database."""
        return f"{db} {text} {user} {rows} {context.cwd.name}"

    tool = define_tool(partial(query, "main", user="guest"))
    assert (tool.name, tool.description) == ("query", "Ask the database.")
    each = [{"text": "a", "rows": None}, {"text": "a", "user": "root"}]
    plain, other_user = await make_agent(tools=[tool]).use_all("query", each)
    assert plain.result == "main a guest 5 work"
    assert "unknown field `user`" in other_user.error


def test_a_generator_is_no_tool():
    with pytest.raises(AriadneError, match="must return its result"):
        define_tool(lambda: (yield), name="steps")


def test_a_name_is_not_taken_over_by_accident():
    mine = define_tool(lookup, name="search")
    with pytest.raises(AriadneError, match="TOOL_NAME_TAKEN"):
        create_tool_registry([mine])
    assert list(create_tool_registry([mine], builtins=False)) == [mine]


async def test_every_failure_goes_back_to_the_model(make_agent, provider):
    @define_tool
    def fails(how: str):
        if how == "returns":
            return {"error": "no such ticket"}
        if how == "cancels":
            raise asyncio.CancelledError
        if how == "exits":
            sys.exit(2)
        raise ToolError("just this") if how == "politely" else KeyError("boom")

    @define_tool(timeout_ms=1)
    async def hangs():
        await trio.sleep_forever()

    expected = [
        (("lookup_ticket", {"id": 7}), "Invalid arguments for lookup_ticket: 7 is not of type"),
        (("read_file", {}), "missing required field `path`"),
        (("read_file", {"path": "a", "file": "a"}), "unknown field `file`"),
        (("read_file", "[1]"), "not a JSON object"),
        (("readfile",), "Unknown tool 'readfile'. Did you mean read_file?"),
        (("fails", {"how": "raises"}), "KeyError: 'boom'"),
        (("fails", {"how": "politely"}), "just this"),
        (("fails", {"how": "returns"}), "no such ticket"),
        (("fails", {"how": "exits"}), "tried to exit with 2"),
        (("fails", {"how": "cancels"}), "cancelled from within"),
        (("hangs",), "hangs timed out after 1 ms"),
    ]
    script = [calls(*(call for call, _ in expected)), DONE]
    agent = make_agent(*script, tools=[LOOKUP_TICKET, fails, hangs], provider=provider)
    assert (await agent.run()).status == "completed"
    for (_, text), event, sent in zip(
        expected, agent.results, agent.requests[1].results, strict=True
    ):
        assert text in event.error
        assert text in sent
    assert [event.executed for event in agent.results] == [False] * 5 + [True] * 6
    if provider == "anthropic":
        assert all(block["is_error"] for block in agent.requests[1].body["messages"][-1]["content"])


async def test_only_safe_neighbours_run_together(make_agent):
    log, second_began = [], trio.Event()

    @define_tool(concurrent_safe=True)
    async def safe(name: str):
        log.append(f"+{name}")
        if name == "b":
            second_began.set()
        await second_began.wait()
        log.append(f"-{name}")
        return name

    @define_tool
    async def alone(name: str):
        return await safe(name)

    names = [("safe", "a"), ("safe", "b"), ("alone", "c"), ("alone", "d"), ("safe", "e")]
    agent = make_agent(calls(*((t, {"name": n}) for t, n in names)), DONE, tools=[safe, alone])
    await agent.run()
    assert log[4:] == ["+c", "-c", "+d", "-d", "+e", "-e"]
    assert agent.requests[1].results == list("abcde")


@pytest.mark.parametrize("idempotent", [True, False])
async def test_only_an_idempotent_call_is_repeated(make_agent, idempotent):
    tries = []

    @define_tool(idempotent=idempotent)
    def flaky():
        tries.append(1)
        if len(tries) == 1:
            raise ConnectionResetError

    result = await make_agent(tools=[flaky]).use("flaky")
    assert (len(tries), result.error) == ((2, None) if idempotent else (1, "ConnectionResetError"))


@pytest.mark.parametrize("streaming", [True, False])
async def test_only_a_streaming_tool_is_observed(make_agent, streaming):
    def work(args, context):
        context.observe("progress", "half way")

    agent = make_agent(tools=[define_tool(work, schema={}, streaming=streaming)])
    result = await agent.use("work")
    seen = [(event.text, event.actor) for event in agent.of("observation")]
    assert seen == [("half way", result.actor)] * streaming


@pytest.mark.parametrize(
    "metadata", [{"requires_approval": True}, {"permission_tier": "privileged"}]
)
@pytest.mark.parametrize(
    ("decision", "asked", "ran"), [("allow", 2, 2), ("always", 1, 2), ("deny", 2, 0)]
)
async def test_approval_decides_whether_a_tool_runs(make_agent, metadata, decision, asked, ran):
    runs = []
    deploy = define_tool(
        lambda to: runs.append(to), name="deploy", concurrent_safe=True, **metadata
    )
    agent = make_agent(tools=[deploy], approval_handler=lambda request: decision)
    await agent.use_all("deploy", [{"to": "a"}, {"to": "b"}])
    assert [event.decision for event in agent.of("approval.resolved")] == [decision] * asked
    assert {e.command for e in agent.of("approval.required")} <= {
        'deploy {"to":"a"}',
        'deploy {"to":"b"}',
    }
    assert len(runs) == ran


@pytest.mark.parametrize("handler", [None, lambda request: True, lambda request: 1 / 0])
async def test_without_a_proper_answer_the_call_is_denied(make_agent, workspace, handler):
    (workspace / "data").mkdir()
    agent = make_agent(approval_handler=handler)
    result = await agent.use("run_command", command="rm -rf data")
    assert (workspace / "data").exists()
    assert result.error.startswith("Denied") and not result.executed
    assert ("the approval handler" in agent.warnings) == bool(handler)


async def test_always_covers_one_command_in_one_session(make_agent, workspace):
    asked = []

    async def handler(request):
        asked.append((request.command, request.denial))
        return "always"

    script = [
        shell("rm -rf a"),
        shell("rm -rf a"),
        shell("rm -rf b"),
        DONE,
        shell("rm -rf a"),
        DONE,
    ]
    agent = make_agent(*script, approval_handler=handler)
    await agent.run()
    await agent.client.create_session(workspace).complete("Again.")
    assert [command for command, _ in asked] == ["rm -rf a", "rm -rf b", "rm -rf a"]
    assert asked[0][1] == "`rm -rf` deletes files beyond recovery"


async def test_a_read_only_session_withholds_what_may_change_things(make_agent, workspace):
    agent = make_agent(tools=[LOOKUP_TICKET], policy=Policy(read_only=True))
    result = await agent.use("write_file", path="a", content="")
    assert agent.requests[0].tool_names == ["read_file", "list_files", "search", "lookup_ticket"]
    assert "read-only" in result.error
    assert not (workspace / "a").exists()


_ID = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}
_NAMED = {"name": "ticket", "description": "Look it up."}
_CAMEL = {"execute": lambda args: args["id"], "metadata": {"timeoutMs": 1.5 * 1000}}


@pytest.mark.parametrize(
    "make",
    [
        lambda: define_tool({"name": "ticket", "schema": {**_NAMED, "parameters": _ID}, **_CAMEL}),
        lambda: define_tool({**_NAMED, "parameters": _ID, **_CAMEL}),
        lambda: define_tool("ticket", description="Look it up.", schema=_ID, **_CAMEL),
        lambda: define_tool(schema={**_NAMED, "inputSchema": _ID}, **_CAMEL),
        lambda: define_tool(schema={"function": {**_NAMED, "parameters": _ID}}, **_CAMEL),
        lambda: create_tool_registry([{**_NAMED, "schema": _ID, **_CAMEL}]).get("ticket"),
    ],
)
def test_a_definition_may_have_any_of_the_usual_shapes(make):
    tool = make()
    assert (tool.name, tool.description, tool.parameters) == (*_NAMED.values(), _ID)
    assert tool.metadata.timeout_ms == 1500


def test_a_function_that_would_misread_its_schema_is_refused():
    def ticket(id: str): ...

    with pytest.raises(AriadneError, match=r"takes \(args\)"):
        define_tool(ticket, schema=_ID)


async def test_a_tool_written_for_asyncio_is_told_so(make_agent):
    @define_tool("nap")
    async def with_asyncio():
        await asyncio.sleep(1)

    assert "run by Trio" in (await make_agent(tools=[with_asyncio]).use("nap")).error


@pytest.mark.parametrize(
    "handler",
    [
        lambda request: "allow" if request["command"] == "rm -rf build" else "deny",
        lambda command, denial: "allow" if command[:6] in denial else "deny",
    ],
)
async def test_a_handler_may_take_the_request_apart(make_agent, handler):
    agent = make_agent(approval_handler=handler)
    assert (await agent.use("run_command", command="rm -rf build")).executed
