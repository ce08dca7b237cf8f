"""The streams in `streams/` were captured from the real programs, run against a scripted model."""

import json
import random
import tracemalloc
from datetime import UTC, datetime
from pathlib import Path

import pytest

from ariadne_kit.agent import Usage
from ariadne_kit.agent._resets import reset_time
from ariadne_kit.agent.readers import ClaudeReader, CodexReader, failure_in_output

STREAMS = Path(__file__).parent / "streams"
NAMES = sorted(path.stem for path in STREAMS.glob("*.jsonl"))


def captured(name):
    return (STREAMS / f"{name}.jsonl").read_bytes()


def lines(*values):
    return b"".join(json.dumps(value).encode() + b"\n" for value in values)


def read(program, data=None, size=65536):
    data = captured(program) if data is None else data
    reader = CodexReader() if program.startswith("codex") else ClaudeReader()
    events = [e for at in range(0, len(data), size) for e in reader.feed(data[at : at + size])]
    return reader, events + reader.close()


def of(events, kind):
    return [event for event in events if event.type == kind]


def codex_item(**item):
    return {"type": "item.completed", "item": {"id": "item_9", **item}}


def claude_says(*blocks, message_id="m1"):
    usage = {"input_tokens": 5, "output_tokens": 1}
    return {"type": "assistant", "message": {"id": message_id, "content": blocks, "usage": usage}}


def claude_result(**fields):
    return json.loads(captured("claude-ok").splitlines()[-1]) | fields


def test_codex_run():
    reader, events = read("codex-ok")
    assert [event.type for event in events] == [
        *("warning", "tool.call", "tool.result", "message.delta", "usage"),
        *("message.completed", "turn.completed"),
    ]
    _, call, result, _, _, message, turn = events
    assert call.command == "echo fixed >> a.txt && cat a.txt"
    assert (result.id, result.result, result.exit_code) == (call.id, "hello\nfixed\n", 0)
    assert (message.message, message.final, turn.tool_calls) == ("Done.", True, 1)
    assert reader.usage == Usage(
        input_tokens=200,
        output_tokens=40,
        cached_tokens=80,
        cache_write_tokens=0,
        reasoning_tokens=10,
    )
    assert (reader.failure, reader.warnings, reader.ended) == (None, [], True)


def test_claude_run_counts_the_cache_as_input_and_each_message_once():
    reader, events = read("claude-ok")
    said = [(event.message, event.final) for event in of(events, "message.completed")]
    assert said == [("Editing.", False), ("Done.", True)]
    assert [(e.turn, e.tool_calls) for e in of(events, "turn.completed")] == [(1, 1), (2, 0)]
    assert of(events, "tool.call")[0].command == "echo fixed >> a.txt && cat a.txt"
    (reported,) = of(events, "usage")
    assert reported.usage == reader.usage == reader.usage_so_far
    assert (reader.usage.input_tokens, reader.usage.output_tokens) == (300, 40)
    assert (reader.usage.cost_usd, reported.model) == (0.001716, "claude-opus-5-6")


@pytest.mark.parametrize("program", ["codex", "claude"])
def test_a_failed_command_is_not_a_failed_run_and_an_edit_is_not_a_command(program):
    reader, events = read(f"{program}-fail")
    (result,) = of(events, "tool.result")
    assert (result.exit_code, result.executed, reader.failure) == (3, True, None)
    assert "oops" in result.error
    (call,) = of(read(f"{program}-file")[1], "tool.call")
    assert call.command is None and "/repo/b.txt" in str(call.args)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((f"{program}-401", "bad_key") for program in ("codex", "claude")),
        *((f"{program}-429", "rate_limit") for program in ("codex", "claude")),
        *((f"{program}-500", "outage") for program in ("codex", "claude")),
        *((f"{program}-midstream", "outage") for program in ("codex", "claude")),
        ("claude-maxturns", "turn_limit"),
    ],
)
def test_failures(name, kind):
    reader, events = read(name)
    assert [event.kind for event in of(events, "error")] == [kind] == [reader.failure.kind]
    assert not any(event.final for event in of(events, "message.completed"))


@pytest.mark.parametrize("name", NAMES)
def test_any_split_gives_the_same_events(name):
    whole = read(name)[1]
    assert read(name, size=1)[1] == whole
    assert read(name, captured(name).replace(b"\n", b"\r\n").rstrip(), size=97)[1] == whole


def test_a_killed_run_has_unknown_usage_and_perhaps_a_lower_bound():
    codex, events = read("codex-sigterm")
    assert (codex.usage, codex.usage_so_far, codex.failure) == (Usage(), None, None)
    assert len(of(events, "tool.call")) == 1 and not of(events, "tool.result")
    claude, events = read("claude-sigterm")
    assert claude.usage == Usage() and not of(events, "usage")
    assert claude.usage_so_far.total_tokens == 151


def test_cost_that_claude_code_does_not_know_is_unknown():
    assert read("claude-midstream")[0].usage.cost_usd is None  # It says 0, for 302 tokens.
    guessed = captured("claude-ok").replace(b'"costBasis":"list"', b'"costBasis":"unknown"')
    usage = read("claude", guessed)[0].usage
    assert (usage.cost_usd, usage.total_tokens) == (None, 340)


def test_claude_totals_include_sub_agents_and_are_not_added_twice():
    def result(index, tokens, cost):
        models = {name: {"inputTokens": tokens, "outputTokens": 50} for name in ("big", "small")}
        return claude_result(result_index=index, modelUsage=models, total_cost_usd=cost)

    usage = read("claude", lines(result(0, 1000, 1.0), result(1, 3000, 2.5)))[0].usage
    assert (usage.total_tokens, usage.cost_usd) == (6100, 2.5)
    assert read("claude", captured("claude-ok") * 2)[0].usage.total_tokens == 680


def test_denied_commands_did_not_run():
    reader, events = read("claude-denied")
    assert [event.executed for event in of(events, "tool.result")] == [False]
    (warning,) = reader.warnings
    assert "denied permission to use Bash" in warning and reader.failure is None
    declined = codex_item(type="command_execution", command="git push", status="declined")
    reader, events = read("codex", lines(declined))
    assert not of(events, "tool.result")[0].executed and reader.warnings


def test_a_denial_that_only_the_last_line_tells():
    denials = [{"tool_name": "Bash", "tool_use_id": "toolu_1"}]
    stream = captured("claude-fail").splitlines(keepends=True)[:-1]
    reader, _ = read("claude", b"".join(stream) + lines(claude_result(permission_denials=denials)))
    assert reader.denied_calls == {"toolu_1"} and reader.warnings


def test_a_bad_key_is_known_at_the_first_retry():
    for name, count in (("claude-401", 2), ("codex-401", 4)):
        reader = ClaudeReader() if "claude" in name else CodexReader()
        events = reader.feed(b"".join(captured(name).splitlines(keepends=True)[:count]))
        assert events[-1].kind == "bad_key" and "401" in events[-1].message


def test_killed_while_retrying_is_an_outage_unless_it_was_one_hitch():
    retry = {"type": "system", "subtype": "api_retry", "error_status": 529, "error": "overloaded"}
    work = claude_says({"type": "text", "text": "Working."})
    assert read("claude", lines(retry))[0].failure.kind == "outage"
    assert read("claude", lines(work, retry, retry))[0].failure.kind == "outage"
    assert read("claude", lines(work, retry))[0].failure is None
    assert read("claude", lines(retry, retry, work))[0].failure is None


def test_codex_may_recover_from_a_refused_websocket():
    refused = {"type": "error", "message": "Reconnecting... 2/5 (unexpected status 403 Forbidden)"}
    assert [event.type for event in CodexReader().feed(lines(refused))] == ["status"]


def test_claude_events_in_one_list():
    events = [json.loads(line) for line in captured("claude-ok").splitlines()]
    assert read("claude", lines(events))[1] == read("claude-ok")[1]


def test_rate_limit_events():
    def limit(status):
        info = {"status": status, "resetsAt": 1_800_000_000, "rateLimitType": "five_hour"}
        return lines({"type": "rate_limit_event", "rate_limit_info": info})

    for ending in (captured("claude-429"), b""):
        failure = read("claude", limit("rejected") + ending)[0].failure
        assert (failure.kind, failure.reset_at) == ("usage_limit", "2027-01-15T08:00:00.000Z")
    failure = read("claude", limit("allowed") + captured("claude-429"))[0].failure
    assert (failure.kind, failure.reset_at) == ("rate_limit", None)
    for status in ("allowed", "allowed_warning", "rejected"):
        assert read("claude", limit(status) + captured("claude-ok"))[0].failure is None


def test_a_request_at_fault_is_the_agents_failure():
    too_long = claude_result(is_error=True, api_error_status=400, result="Prompt is too long")
    assert read("claude", lines(too_long))[0].failure.kind == "other"
    failed = {"type": "turn.failed", "error": {"message": "Ran out of room in the context window"}}
    assert read("codex", lines(failed))[0].failure.kind == "other"


@pytest.mark.limit("Lines of such a stream that are not events, in the transcript")
def test_junk_and_unknown_lines_spoil_nothing():
    junk = (
        b'npm warn old\n\xff\xfe\n[1]\n{"type":"new.kind"}\n{"type":"turn.comp\n{"a":' + b"[" * 9999
    )
    odd = lines(codex_item(type="agent_message", text="half \ud83d"), {"type": "error"})
    reader, events = read("codex", junk + b"\n" + odd + captured("codex-ok") + b"noise\n" * 9999)
    assert reader.usage.total_tokens == 240 and reader.failure is None
    assert of(events, "message.completed")[0].message == "half \\ud83d"
    assert of(events, "observation")[0].text == "npm warn old"
    assert len(of(events, "observation")) == 100
    assert read("codex", b"noise\n" * 200 + b"Last words.")[0].last_stray_line == "Last words."


@pytest.mark.parametrize("name", NAMES)
def test_fields_of_the_wrong_type_never_raise(name):
    chance = random.Random(name)
    strange = [None, True, -1, 1e400, 10**30, "", "x", [], [None], {}, {"type": 1}]

    def spoil(value):
        if chance.random() < 0.08:
            return chance.choice(strange)
        if isinstance(value, dict):
            return {key: spoil(item) for key, item in value.items()}
        return [*map(spoil, value)] if isinstance(value, list) else value

    values = [json.loads(line) for line in captured(name).splitlines()]
    for _ in range(20):
        reader, _ = read(name, lines(*map(spoil, values)))
        assert (reader.usage.total_tokens or 0) >= 0


@pytest.mark.limit("One line of a Codex or Claude Code stream")
def test_a_huge_line_is_read_in_bounded_memory():
    start, end = lines(
        codex_item(type="command_execution", aggregated_output="@", command="git push", exit_code=0)
    ).split(b"@")
    piece = json.dumps('a "quoted" é \\ word\n' + "x" * 500)[1:-1].encode() * 120
    reader, events = CodexReader(), []
    tracemalloc.start()
    reader.feed(start)
    for number in range(600):
        events += reader.feed(piece[: number % 40]) + reader.feed(piece[number % 40 :])
    events += reader.feed(end)
    for _ in range(600):
        events += reader.feed(b"\0" * 65536)
    events += reader.feed(b"\n" + captured("codex-ok"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 2**20
    call, result, warning = events[:3]
    assert call.command == "git push" and "not read" in warning.message
    assert result.result.startswith('a "quoted" é \\ word\n') and result.result.endswith("short]")
    assert reader.usage.total_tokens == 240


@pytest.mark.parametrize(
    ("output", "kind"),
    [
        ("You've hit your session limit", "usage_limit"),
        ("working\n\x1b[31mYou’ve hit your limit · resets 3pm\x1b[0m\n\n", "usage_limit"),
        (
            "5-hour limit reached ∙ resets 2am\n/upgrade to increase your usage limit.",
            "usage_limit",
        ),
        ("ERROR: You've hit your usage limit. Try again later.\ntokens used\n1,204", "usage_limit"),
        ("Thinking…\rClaude AI usage limit reached|1800000000", "usage_limit"),
        ("[2026-01-01T10:00:00] ERROR: exceeded retry limit, last status: 429", "rate_limit"),
        ('API Error: 529 {"type":"overloaded_error"}', "outage"),
        ("Invalid API key · Please run /login", "bad_key"),
        ("Failed to authenticate. API Error: 401 nope", "bad_key"),
        ("API Error: 400 prompt is too long", None),
        ("Rate limit exceeded", None),
        ("Error: Reached max turns (5)", None),
        ("You've hit your max turns limit", None),
        ("I could not fix the code that prints You've hit your session limit", None),
        ("E   AssertionError: You've hit your session limit", None),
        ("You've hit your session limit\n=== 1 failed in 0.1s ===", None),
        ("You've hit your session limit\nSegmentation fault", None),
        ("FAILED test_limits.py::test_429 - API Error: 429", None),
        ("", None),
    ],
)
def test_plain_text_endings(output, kind):
    for streams in ((output, ""), ("Thinking…", output)):
        failure = failure_in_output(*streams)
        assert (failure and failure.kind) == kind


def test_a_notice_beside_a_test_summary_is_the_tests():
    assert failure_in_output("You've hit your session limit", "FAILED (failures=1)") is None


def test_a_providers_own_words_outrank_the_status_with_which_an_agent_passes_them_on():
    said = "unexpected status 403 Forbidden: Key limit exceeded", "API Error: 400 budget_exceeded"
    assert [failure_in_output(words).kind for words in said] == ["usage_limit"] * 2


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("limit reached|1800000000", "2027-01-15T08:00:00"),
        ("resets 3pm (Europe/Berlin)", "2026-07-01T13:00:00"),
        ("resets 12:30am (UTC)", "2026-07-02T00:30:00"),
        ("resets 10am (UTC)", "2026-07-01T10:00:00"),  # Five minutes ago, not tomorrow.
        ("resets Mon 9am (UTC)", "2026-07-06T09:00:00"),
        ("resets Jan 2, 10am (Asia/Tokyo)", "2027-01-02T01:00:00"),
        ("try again at Jul 5th, 2026 3:05 PM UTC", "2026-07-05T15:05:00"),
        ("Try again in 1 day 2 hours 3 minutes.", "2026-07-02T12:08:00"),
        ("Please try again in 1m30s", "2026-07-01T10:06:30"),
        ("resets at 2026-07-01T12:00:00+01:00.", "2026-07-01T11:00:00"),
        ("You will regain access on 2026-08-01 at 00:00 UTC.", "2026-08-01T00:00:00"),
        ("resets 3pm (Nowhere/Else)", None),
        ("resets 27:90", None),
        ("try again later", None),
    ],
)
def test_reset_times(words, expected):
    now = datetime(2026, 7, 1, 10, 5, tzinfo=UTC).timestamp()
    assert reset_time(words, now) == (expected and f"{expected}.000Z")
