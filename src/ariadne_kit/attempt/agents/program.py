"""An agent that is another program: one from the table of programs, or any command."""

import math
import re
from collections.abc import Iterable
from contextlib import AsyncExitStack, closing
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from ariadne_kit import agent as sdk
from ariadne_kit.agent import AgentEvent, AgentFailed, MessageDelta, Usage, UsageReported
from ariadne_kit.documents import write_atomic
from ariadne_kit.errors import ExitCode
from ariadne_kit.gateway.upstream import Upstream, usual_key_variables
from ariadne_kit.project.config import AgentConfig
from ariadne_kit.project.config.programs import PROGRAMS, executable_of, version_number
from ariadne_kit.project.masking import masked
from ariadne_kit.records.run import ObservedCommand, Outage, ProcessRecord
from ariadne_kit.runtime import CommandResult, Dialogue, current_actor, timestamp
from ariadne_kit.text import listed

from ..commands import Commands, Invocation
from ..processes import LoggedProcess
from .launch import launch, version_of
from .observer import OUTAGES, AgentRun, Observer

if TYPE_CHECKING:
    from ariadne_kit.agent.readers import AcpReader, Reader
    from ariadne_kit.gateway.ledger import RequestLedger
    from ariadne_kit.gateway.server import Relay

# Linux refuses a longer `NAME=value` in the environment.
_LONGEST_VARIABLE = 128 * 1024 - len("ARIADNE_TASK_PROMPT=\0")
# A program that does not speak the protocol would wait for the end of its input until the timeout.
_HANDSHAKE_SECONDS = 180
_COMMAND_LIKE = re.compile(
    r"^[ \t]*(?:[$>][ \t]*)?((?:sudo[ \t]+)?(?:npm|pnpm|yarn|bun|npx|node|git|rm|cp|mv|mkdir|touch"
    r"|python3?|pytest|make|go|cargo|docker|docker-compose)[ \t].*)$",
    re.MULTILINE,
)


async def run_program(agent: AgentConfig, commands: Commands, timeout_ms: int) -> AgentRun | None:
    upstream = agent.gateway and Upstream(agent.gateway)
    if upstream and (problem := upstream.key_problem):
        return _without_key(agent, commands, problem)
    with closing(Observer(commands)) as observer:
        run = _ProgramRun(agent, commands, observer)
        async with AsyncExitStack() as stack:
            if upstream:
                from ariadne_kit.gateway.server import Relay

                searches = commands.request.may_search
                run.relay = Relay(upstream, agent.price, run.hear_gateway, may_search=searches)
                await stack.enter_async_context(run.relay.serving(await commands.sandbox.listen()))
            process = await run.work(timeout_ms)
            failure = await run.failure(process) if process else None
    return await run.conclude(process, failure) if process else None


class _ProgramRun:
    def __init__(self, agent: AgentConfig, commands: Commands, observer: Observer) -> None:
        self.agent, self.commands, self.observer = agent, commands, observer
        self.attempt = current_actor()
        self.address = f"{self.attempt.address}/agent"
        self.relay: Relay | None = None
        self.reader: Reader | None = None
        self.acp: AcpReader | None = None
        self.dialogue: Dialogue | None = None
        self.has_bad_key = False
        self.never_served: AgentFailed | None = None
        if agent.output is None or agent.output == "text":
            return
        from ariadne_kit.agent import readers

        if agent.output == "acp":
            prompt, cwd = commands.request.prompt, commands.sandbox.inside(commands.workspace.path)
            self.dialogue = Dialogue(patience=_HANDSHAKE_SECONDS)
            self.reader = self.acp = readers.AcpReader(
                prompt, cwd, self.dialogue.say, lambda line: bool(commands.broken_rules(line))
            )
            self.dialogue.on_stop = self.acp.cancel
        else:
            self.reader = readers.READERS[agent.output]()

    @property
    def events(self) -> "Reader | None":
        """The reader, if the program has printed anything that it could read."""
        return self.reader if self.reader and self.reader.recognised else None

    @property
    def ledger(self) -> "RequestLedger | None":
        """The gateway's, if the program has used it. It then outranks what the program says."""
        return self.relay.ledger if self.relay and self.relay.ledger.requests else None

    @property
    def needed_keys(self) -> dict[str, str]:
        """Of the keys in other agents' gateways, those that one without a gateway may look for."""
        assert self.agent.command is not None
        settings = self.commands.request.config.sandbox
        program = PROGRAMS.get(self.agent.program or "")
        sought = usual_key_variables(program.protocols if program else None)
        sought |= set(re.findall(r"\w+", self.agent.command.display))
        sought = (set(settings.env) if settings else sought) - set(self.agent.env or ())
        return {name: key for name, key in self.commands.withheld.items() if name in sought}

    async def work(self, timeout_ms: int) -> ProcessRecord | None:
        commands, relay, prompt = self.commands, self.relay, self.commands.request.prompt
        spec, variables, providers = launch(self.agent, commands, relay.route if relay else None)
        if relay:
            variables |= relay.upstream.variables(relay.route, commands.environment("agent"))
        else:
            variables |= self.needed_keys
        data, file = prompt.encode(), commands.workspace.side_folder() / "prompt.md"
        write_atomic(file, data, sync=False, mode=0o600)
        variables["ARIADNE_TASK_PROMPT_FILE"] = str(file)
        if len(data) <= _LONGEST_VARIABLE and b"\0" not in data:
            variables["ARIADNE_TASK_PROMPT"] = prompt
        stdin = self.dialogue or data
        call = Invocation(
            role="agent",
            spec=spec,
            timeout_ms=timeout_ms,
            stdin=stdin,
            variables=variables,
            providers=providers,
        )
        process = await commands.run(call, on_stdout=self.feed if self.reader else None)
        if self.reader:
            self.publish(self.reader.close())
        if relay:
            await relay.drain()
        has_finished = self.acp and self.acp.ended and not self.acp.failure
        if has_finished and process and process.status == "failed":  # The protocol has the say.
            if not process.signal:  # One that is slow to leave is ended, which is no news.
                commands.warnings.append(f"After it had finished, the agent {process.ending}.")
            return replace(process, exit_code=0, signal=None)
        return process

    def feed(self, chunk: bytes) -> None:
        assert self.reader
        self.publish(self.reader.feed(chunk))
        if self.acp and self.dialogue:
            if self.acp.ended:
                self.dialogue.end()
            elif self.acp.is_working:
                self.dialogue.set_patience(math.inf)
        failure = None if self.reader.ended or self.ledger else self.reader.failure
        if failure and failure.kind == "bad_key":
            self.stop_for_bad_key()

    def stop_for_bad_key(self) -> None:
        """Programs go on retrying a bad key, which nothing but a person can mend."""
        self.has_bad_key = True
        for child in self.attempt.children:
            if child.address == self.address:
                child.cancel("supervisor")

    def publish(self, events: Iterable[AgentEvent]) -> None:
        assert self.reader
        for event in events:
            if not (self.ledger and isinstance(event, UsageReported)):
                self.record(event, self.address)
        if not self.ledger and (so_far := self.reader.usage_so_far):
            self.observer.note_spending(self.with_cost(so_far))

    def record(self, event: AgentEvent, address: str) -> None:
        # A transcript of nothing but the gateway's counts would hide the agent's plain output.
        stamped = replace(event, time=timestamp(), actor=address)
        kept = self.observer.hear(stamped, in_transcript=bool(self.events))
        # The journal has no cap of its own, and a program in a loop would fill the disk.
        if isinstance(kept, MessageDelta) or not self.observer.transcript.is_full:
            self.attempt.journal.append(kept, address)

    def hear_gateway(self, event: AgentEvent | None) -> None:
        assert self.relay
        ledger = self.relay.ledger
        self.observer.note_spending(ledger.so_far, metered=True, missing=ledger.missing)
        if isinstance(event, UsageReported):
            self.record(event, self.relay.actor.address)
        elif event:
            self.relay.actor.emit(event)
        failure = ledger.trouble and ledger.trouble.failure
        is_hopeless = ledger.troubles_in_a_row > 1 and not ledger.answered
        if failure and failure.kind == "bad_key" and is_hopeless:
            self.stop_for_bad_key()

    def with_cost(self, usage: Usage) -> Usage:
        """A total over several models cannot be split among them."""
        models = self.reader.models if self.reader else []
        model = None if len(models) > 1 else next(iter(models), self.agent.model)
        return sdk.priced(usage, self.agent.price, model=model, summed=True)

    async def failure(self, process: ProcessRecord) -> AgentFailed | None:
        if process.interrupted and not self.has_bad_key:
            return None
        if process.status == "failed":  # Loading what reads its last words would stall the loop.
            await trio.to_thread.run_sync(import_module, "ariadne_kit.agent.readers")
        own = self.own_failure(process)
        if not self.relay or (self.events and not self.ledger):
            return own
        ledger = self.relay.ledger
        # One error, after work was done, is no reason to blame the provider for a timeout.
        is_chance = process.timed_out and ledger.answered and ledger.troubles_in_a_row < 2
        if (own or process.status != "passed") and not is_chance:
            if failure := await self.relay.blame():
                return failure
        elif ledger.trouble and not ledger.answered:
            self.never_served = ledger.trouble.failure
        if own and not ledger.answered and process.exit_code == ExitCode.INFRASTRUCTURE:
            return own
        # The gateway saw the provider's replies, so the agent's word for them counts for nothing.
        if own and own.kind in OUTAGES:
            return AgentFailed(message=f"{own.message} The gateway saw no such failure.")
        if ledger.refusal and process.status == "failed":
            ledger.warnings.append(f"Its last request was refused: {ledger.refusal}")
        return own

    def own_failure(self, process: ProcessRecord) -> AgentFailed | None:
        """Why it failed, by its own account."""
        output = [process.stdout_preview.text, process.stderr_preview.text]
        if reader := self.events:
            if reader.failure and reader.failure.kind != "other":
                return reader.failure
            # After the last event, what is on stderr belongs to something else, such as a wrapper.
            output = [] if reader.ended else [output[1], reader.last_stray_line]
        failure = _signalled_failure(process, *output) or (reader.failure if reader else None)
        if not failure and self.acp and self.acp.awaited and _has_started(process):
            silence = f"never answered the Agent Client Protocol's `{self.acp.awaited}`"
            if not process.timed_out:
                return AgentFailed(message=f"It {silence}, and {process.ending}.")
            self.commands.warnings.append(f"The agent {silence}.")
        return failure

    async def conclude(self, process: ProcessRecord, failure: AgentFailed | None) -> AgentRun:
        commands, reader, ledger = self.commands, self.events, self.ledger
        usage = Usage() if _has_started(process) else None
        if ledger:
            usage, own = ledger.usage, reader and reader.usage_so_far
            if own and (own.total_tokens or 0) > (usage.total_tokens or math.inf):
                ledger.warnings.append("The agent used more than went through its gateway.")
                usage = Usage()
        elif reader:
            usage = self.with_cost(reader.usage)
        commands.warnings += map(commands.redactor.redact_text, self.doubts(process))
        models = ledger.models if ledger else reader.models if reader else ()
        version = reader.version if reader else None
        if not version and usage is not None and (executable := executable_of(self.agent)):
            with self.attempt.interruptible():
                environ = commands.environment("agent")
                version = version_number(await version_of(executable, environ, commands.sandbox))
        denied = reader.denied_calls if reader else ()
        run = self.observer.conclude(process, usage, failure, version, models, denied)
        if not reader:
            run = replace(run, commands=_mentioned_commands(process, commands))
        return replace(run, never_served=self.observer.explain(self.never_served)[1])

    def doubts(self, process: ProcessRecord) -> Iterable[str]:
        reader, ledger, has_passed = self.events, self.ledger, process.status == "passed"
        if reader:
            yield from reader.warnings
            if reader.leaves_out_usage and not ledger:
                yield f"{reader.leaves_out_usage} Without a `gateway`, the usage is a lower bound."
            if has_passed and not reader.ended and not ledger and not self.acp:
                yield "The agent's events stop short, so its usage is unknown."
        elif self.reader and has_passed:
            yield "The agent printed no events: check agent.output."
        if ledger:
            yield from ledger.warnings
        elif self.relay and _has_started(process) and not process.interrupted:
            yield "The agent sent nothing through its gateway, so the gateway counted nothing."
        if self.relay:
            return
        if given := self.needed_keys:
            yield f"Having no `gateway`, the agent got the real key in {listed(sorted(given))}."
        has_failed = not has_passed or (reader and reader.failure)
        if has_failed and (kept := sorted(self.commands.withheld.keys() - given.keys())):
            yield (
                f"The agent did not get {listed(kept)}, the key of another agent's gateway. "
                "If it needs that, give it a `gateway` too, or name the variable in its `command`."
            )


def _without_key(agent: AgentConfig, commands: Commands, problem: str) -> AgentRun:
    assert agent.command is not None
    out, err = (commands.open_log("agent", "agent", name) for name in ("stdout", "stderr"))
    shown, root = masked(agent.command, commands.redactor), Path(commands.request.root)
    now = timestamp()
    unstarted = CommandResult(started_at=now, completed_at=now, spawn_error=problem)
    process = LoggedProcess(shown, root, commands.workspace.path, out, err).record(unstarted)
    outage = Outage(kind="credentials", message=problem)
    return AgentRun(process=process, failure=problem, outage=outage)


def _signalled_failure(process: ProcessRecord, *output: str) -> AgentFailed | None:
    """What an exit code, or the last words before it, say of the provider."""
    if process.status != "failed":
        return None
    from ariadne_kit.agent.readers import failure_in_output

    failure = failure_in_output(*output)
    if failure is None and process.exit_code == ExitCode.INFRASTRUCTURE:
        message = f"The agent exited with {process.exit_code}: its provider or machine failed."
        return AgentFailed(message=message, kind="outage")
    return failure


def _mentioned_commands(process: ProcessRecord, commands: Commands) -> tuple[ObservedCommand, ...]:
    output = f"{process.stdout_preview.text}\n{process.stderr_preview.text}"
    lines = dict.fromkeys(line.strip() for line in _COMMAND_LIKE.findall(output))
    return tuple(commands.observe(line, "agent-output", "reported") for line in lines)


def _has_started(process: ProcessRecord) -> bool:
    return process.exit_code is not None or process.signal is not None
