"""Puts a packet to the judge, a command or a model, and holds its reply to the protocol."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from ariadne_kit import agent as sdk
from ariadne_kit.attempt.agents.readiness import client_for
from ariadne_kit.attempt.processes import Log, LoggedProcess, ModelCall
from ariadne_kit.documents import decode_text
from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import Builtin, Judge, Project
from ariadne_kit.project.masking import masked
from ariadne_kit.records.run import ProcessRecord
from ariadne_kit.runtime import Command, OutputLog, Redactor, open_actor
from ariadne_kit.text import shortened

from .judgement import JudgeCall, JudgeFailure, JudgeReply
from .packet import PROTOCOL

_LOGS = ("judge.stdout.json", "judge.stderr.log")
_FAILURES = {
    "spawn-failed": "SPAWN_FAILED",
    "interrupted": "INTERRUPTED",
    "timeout": "TIMEOUT",
    "failed": "NONZERO",
}


REPLY_LIMIT = 64 * 2**10

# Possessive, since a model may fill its whole reply with blank lines or backticks.
_OPENING = re.compile(r"^[ \t]*+(`{3,}+)[ \t]*+(?:json)?", re.MULTILINE | re.IGNORECASE)


def check_judge(project: Project) -> Judge:
    """Raises AriadneError if the project has no judge, or one that is sure to fail."""
    if (judge := project.config.benchmarking.judge) is None:
        raise AriadneError(
            "BENCHMARK_JUDGE_MISSING",
            "No judge is configured.",
            source=project.config_path,
            field="benchmarking.judge",
            correction="Add one, or measure a pass rate, which needs none: use --trials N "
            "without --judge.",
        )
    if judge.builtin and (problem := client_for(judge.builtin).key_problem):
        raise AriadneError(
            "BENCHMARK_JUDGE_KEY_MISSING",
            problem,
            source=project.config_path,
            field="benchmarking.judge.builtin",
        )
    return judge


async def call_judge(
    project: Project, address: str, folder: Path, packet: bytes
) -> tuple[JudgeCall, JudgeFailure | None]:
    """Ask the judge once, and keep its output in `folder`."""
    judge, redactor = project.config.benchmarking.judge, Redactor(os.environ)
    assert judge is not None
    output, usage = bytearray(), None

    def hear(chunk: bytes) -> None:
        output.extend(chunk[: REPLY_LIMIT + 1 - len(output)])

    with ExitStack() as stack:
        limit = project.config.execution.max_log_bytes
        out, err = (
            Log(
                path.relative_to(project.root).as_posix(),
                stack.enter_context(closing(OutputLog(path, redactor, limit=limit))),
            )
            for path in (folder / name for name in _LOGS)
        )
        if model := judge.builtin:
            call = ModelCall("judge", model, project.root, folder, out, err)
            answer, timed_out = await _ask(model, judge, address, packet)
            if answer and answer.status != "cancelled":
                hear(said := answer.text.encode(errors="replace"))
                out.output.write(said)
                if answer.failure:
                    err.output.write(answer.failure.message.encode(errors="replace"))
            process = call.record(answer, timed_out=timed_out)
            usage = answer.usage if answer else None
        else:
            assert judge.command is not None
            logged = LoggedProcess(masked(judge.command, redactor), project.root, folder, out, err)
            command = _command(project, judge, folder, packet)
            process = await logged.run(address, command, on_stdout=hear)
    found = _process_failure(process, judge) or read_reply(bytes(output))
    if isinstance(found, JudgeFailure):
        failed = replace(found, message=redactor.redact_text(found.message))
        return JudgeCall(process=process, usage=usage), failed
    return JudgeCall(response=_redacted(found, redactor), process=process, usage=usage), None


def _command(project: Project, judge: Judge, folder: Path, packet: bytes) -> Command:
    assert judge.command is not None
    program, *arguments = judge.command.argv
    if "/" in program:  # It runs in another folder than the one that the path was written for.
        program = str(project.root / program)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("ARIADNE_")}
    return Command(
        (program, *arguments),
        folder,
        {**environment, "PWD": str(folder)},
        packet,
        timeout=judge.timeout_ms / 1000,
        grace=project.config.execution.termination_grace_ms / 1000,
    )


async def _ask(
    model: Builtin, judge: Judge, address: str, packet: bytes
) -> "tuple[sdk.RunResult | None, bool]":  # Quoted, or every benchmark would load the SDK.
    """The model's answer, if it gave one, and whether time ran out."""
    answer: sdk.RunResult | None = None
    clock = trio.move_on_after(judge.timeout_ms / 1000)
    async with open_actor(address):
        with clock:
            system = "\n\n".join(PROTOCOL.values())
            answer = await client_for(model, judge.price).ask(packet.decode(), system=system)
    return answer, clock.cancelled_caught


def _process_failure(process: ProcessRecord, judge: Judge) -> JudgeFailure | None:
    if process.status == "passed":
        return None
    ending, said = process.ending.rstrip("."), ""
    if process.status == "failed":
        ending = "gave no answer" if judge.builtin else ending
        said = "".join(process.stderr_preview.text.strip().splitlines()[-1:])
    detail = f": {shortened(said, 240)}" if said else "."
    return failure(_FAILURES[process.status], f"The judge {ending}{detail}")


def _redacted(reply: JudgeReply, redactor: Redactor) -> JudgeReply:
    hide = redactor.redact_text
    return replace(reply, reason=hide(reply.reason), evidence=tuple(map(hide, reply.evidence)))


def failure(code: str, message: str) -> JudgeFailure:
    return JudgeFailure(f"BENCHMARK_JUDGE_{code}", message)


def read_reply(output: bytes) -> JudgeReply | JudgeFailure:
    """Read the judge's reply: a JSON object, bare or in the only code fence."""
    if len(output) > REPLY_LIMIT:
        return failure("OUTPUT_OVERSIZED", f"The judge's reply is over {REPLY_LIMIT:,} bytes.")
    text = decode_text(output).strip()
    if not text.startswith("{") and len(blocks := list(_fenced(text))) == 1:
        text = blocks[0]
    try:
        reply = msgspec.convert(msgspec.json.decode(text), JudgeReply)
    except msgspec.ValidationError as error:
        return failure("RESPONSE_INVALID", f"The judge's reply is not valid: {error}.")
    except (msgspec.DecodeError, RecursionError) as error:
        return failure("JSON_MALFORMED", f"The judge's reply is not one JSON object: {error}.")
    return _problem(reply) or reply


def _fenced(text: str) -> Iterator[str]:
    position = 0
    while opening := _OPENING.search(text, position):
        fence = re.compile(rf"(?<!`){opening[1]}`*+[ \t\r]*+$", re.MULTILINE)
        if not (closing_fence := fence.search(text, opening.end())):
            return
        yield text[opening.end() : closing_fence.start()]
        position = closing_fence.end()


def _problem(reply: JudgeReply) -> JudgeFailure | None:
    if not 0 <= reply.score <= 100:
        return failure("RESPONSE_INVALID", f"The judge's score, {reply.score}, is not 0 to 100.")
    if not reply.evidence or not all(text.strip() for text in (reply.reason, *reply.evidence)):
        return failure("RESPONSE_INVALID", "The judge's reason or evidence is empty.")
    lower, upper = reply.score // 10 * 10, (reply.score + 9) // 10 * 10
    if (reply.lower_anchor, reply.upper_anchor) != (lower, upper):
        return failure(
            "INTERVAL_INVALID",
            f"The judge's score of {reply.score} has the anchors {lower} and {upper}, "
            f"not {reply.lower_anchor} and {reply.upper_anchor}.",
        )
    return None
