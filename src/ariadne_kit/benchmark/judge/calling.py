"""Puts a packet to the judge, a command or a model, as a child of the current actor."""

import os
import time
from contextlib import closing
from pathlib import Path

import trio
from msgspec.structs import replace

from ariadne_kit.agent import Client, RunResult, create_client
from ariadne_kit.documents import printable
from ariadne_kit.errors import AriadneError
from ariadne_kit.harness.config import Builtin, Judge, ProcessSpec, Project
from ariadne_kit.harness.masking import masked
from ariadne_kit.runtime import (
    Command,
    CommandResult,
    OutputLog,
    Redactor,
    open_actor,
    run_command,
    timestamp,
)
from ariadne_kit.text import duration, shortened

from .judgement import JudgeCall, JudgeFailure, JudgeProcess, Reply
from .packet import PROTOCOL
from .reply import REPLY_LIMIT, failure, read_reply

_STDOUT, _STDERR = "judge.stdout.json", "judge.stderr.log"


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
    if judge.builtin and (problem := _client(judge.builtin).key_problem):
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
    """It is asked once. Its output is kept in `folder`."""
    judge, redactor = project.config.benchmarking.judge, Redactor(os.environ)
    assert judge is not None
    limit = project.config.execution.max_log_bytes
    with (
        closing(OutputLog(folder / _STDOUT, redactor, limit=limit)) as out,
        closing(OutputLog(folder / _STDERR, redactor, limit=limit)) as err,
    ):
        hearing = _Hearing(project, judge, address, folder, out, err)
        if judge.builtin:
            process = await hearing.ask_model(judge.builtin, packet)
        else:
            assert judge.command is not None
            process = await hearing.run_program(judge.command, packet, redactor)
    found = _process_failure(process, judge, err.preview().text) or read_reply(bytes(hearing.reply))
    if isinstance(found, JudgeFailure):
        failed = replace(found, message=redactor.redact_text(found.message))
        return JudgeCall(process=process), failed
    return JudgeCall(response=_redacted(found, redactor), process=process), None


class _Hearing:
    def __init__(
        self,
        project: Project,
        judge: Judge,
        address: str,
        folder: Path,
        out: OutputLog,
        err: OutputLog,
    ) -> None:
        self.project = project
        self.timeout = judge.timeout_ms / 1000
        self.address = address
        self.folder = folder
        self.out = out
        self.err = err
        self.reply = bytearray()

    def hear(self, chunk: bytes) -> None:
        self.out.write(chunk)
        self.reply += chunk[: REPLY_LIMIT + 1 - len(self.reply)]

    async def run_program(
        self, spec: ProcessSpec, packet: bytes, redactor: Redactor
    ) -> JudgeProcess:
        program, *arguments = spec.argv
        if "/" in program:  # It runs in another folder than the one that the path was written for.
            program = str(self.project.root / program)
        environment = {k: v for k, v in os.environ.items() if not k.startswith("ARIADNE_")}
        command = Command(
            (program, *arguments),
            self.folder,
            {**environment, "PWD": str(self.folder)},
            packet,
            timeout=self.timeout,
            grace=self.project.config.execution.termination_grace_ms / 1000,
        )
        display = masked(spec, redactor).display
        result = await run_command(
            self.address, command, stdout=self.hear, stderr=self.err.write, display=display
        )
        return self._record(display, result)

    async def ask_model(self, model: Builtin, packet: bytes) -> JudgeProcess:
        started_at, began = timestamp(), time.monotonic()
        answer: RunResult | None = None
        clock = trio.move_on_after(self.timeout)
        async with open_actor(self.address):
            with clock:
                system = "\n\n".join(PROTOCOL.values())
                answer = await _client(model).ask(packet.decode(), system=system)
        exit_code = None
        if answer and answer.status != "cancelled":
            exit_code = 1 if answer.failure else 0
            self.hear(answer.text.encode(errors="replace"))
            self.err.write(
                answer.failure.message.encode(errors="replace") if answer.failure else b""
            )
        result = CommandResult(
            started_at=started_at,
            completed_at=timestamp(),
            duration_ms=round((time.monotonic() - began) * 1000),
            exit_code=exit_code,
            timed_out=clock.cancelled_caught,
            interrupted=exit_code is None and not clock.cancelled_caught,
        )
        record = self._record(f"builtin {model.provider} {model.model}", result)
        return replace(record, usage=answer.usage if answer else None)

    def _record(self, display: str, result: CommandResult) -> JudgeProcess:
        folder = self.folder.relative_to(self.project.root).as_posix()
        return JudgeProcess(
            display_command=display,
            started_at=result.started_at,
            completed_at=result.completed_at,
            duration_ms=result.duration_ms,
            exit_code=result.exit_code,
            signal=result.signal,
            timed_out=result.timed_out,
            interrupted=result.interrupted,
            spawn_error=result.spawn_error and printable(result.spawn_error),
            stdout_artifact=f"{folder}/{_STDOUT}",
            stderr_artifact=f"{folder}/{_STDERR}",
        )


def _client(model: Builtin) -> Client:
    return create_client(
        model=model.model,
        provider=model.provider,
        base_url=model.base_url,
        api_key_env=model.api_key_env,
    )


def _process_failure(process: JudgeProcess, judge: Judge, stderr: str) -> JudgeFailure | None:
    if process.spawn_error:
        return failure("SPAWN_FAILED", f"The judge could not start: {process.spawn_error}")
    if process.interrupted:
        return failure("INTERRUPTED", "The judge was interrupted.")
    if process.timed_out:
        return failure("TIMEOUT", f"The judge timed out after {duration(judge.timeout_ms)}.")
    if process.exit_code == 0:
        return None
    said = "".join(f": {shortened(line, 240)}" for line in stderr.strip().splitlines()[-1:]) or "."
    ending = (
        f"was ended by {process.signal}" if process.signal else f"exited with {process.exit_code}"
    )
    return failure("NONZERO", f"The judge {'gave no answer' if judge.builtin else ending}{said}")


def _redacted(reply: Reply, redactor: Redactor) -> Reply:
    hide = redactor.redact_text
    return replace(reply, reason=hide(reply.reason), evidence=tuple(map(hide, reply.evidence)))
