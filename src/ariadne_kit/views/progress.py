"""A batch while it runs: what each task does or waits for, what agents say, and how far it is."""

import os
import time
from itertools import islice
from typing import Literal, NamedTuple

from ariadne_kit.agent import AgentEvent, MessageDelta, ToolCalled, Usage
from ariadne_kit.records.events import (
    AgentPaused,
    AgentStopped,
    AttemptFinished,
    AttemptJudged,
    AttemptPhase,
    AttemptStarted,
    BatchCapacity,
    BatchStopping,
    BatchWarning,
    ReferenceTried,
    RoundFinished,
    TaskFinished,
    TaskRetrying,
)
from ariadne_kit.records.outcomes import TaskState
from ariadne_kit.records.spending import cost, describe, dollars, table_note
from ariadne_kit.records.state import UNFINISHED, WAITING, BatchState, UnitState
from ariadne_kit.records.transcript import describe_call, step_of
from ariadne_kit.runtime import (
    BaseEvent,
    ProcessOutput,
    ProcessStarted,
    ProcessSwept,
    Redactor,
    seconds_of,
    timestamp,
)
from ariadne_kit.text import counted, duration, plain, since, status_words, unit_name

from .attempt import ROLES, CommandName
from .batch import task_verdict

STARTED, DETAIL = "running", "-"
"""The statuses of a line that says that an attempt began, and of one that is for --verbose."""

_KEPT_CHARACTERS = 8000
_TALLIED: tuple[TaskState, ...] = ("running", "succeeded", "failed", "blocked", "interrupted")


class Wait(NamedTuple):
    """Why a task has not started, or not started again."""

    status: Literal["pending", "ready", "paused", "retry_wait"]
    cause: str
    """The tasks that it needs, `its turn`, `a worker`, or why its agent is paused."""
    until: float = 0

    @classmethod
    def of(cls, state: BatchState, unit: UnitState) -> "Wait | None":
        if unit.state not in WAITING:
            return None
        if unit.state == "pending":
            needs = (state.units[index] for index in unit.spec.needs)
            return cls("pending", ", ".join(n.task.id for n in needs if n.state != "succeeded"))
        agent, now = state.agents[unit.spec.agent], time.time()
        if agent.paused_until > now:
            return cls("paused", agent.pause_reason or "", agent.paused_until)
        if unit.state == "retry_wait" and unit.retry_at > now:
            return cls("retry_wait", "", unit.retry_at)
        return cls("ready", "its turn" if state.concurrency else "a worker")

    @property
    def left(self) -> str:
        """How much longer it lasts, if that is known."""
        return duration(max(self.until - time.time(), 0) * 1000) if self.until else ""

    @property
    def awaited(self) -> str:
        """What follows "waiting for", with a time of day in place of a countdown."""
        if self.status == "paused":
            return f"its agent, paused until {timestamp(self.until)}"
        return f"a retry at {timestamp(self.until)}" if self.until else self.cause

    @property
    def sentence(self) -> str:
        if self.status == "paused":
            return f"Its agent is paused for {self.left}: {self.cause}"
        return f"It is tried again in {self.left}." if self.until else f"Waiting for {self.cause}."


class LiveTask:
    """One task, by one agent, in one trial. Its properties follow the batch's state."""

    def __init__(self, state: BatchState, unit: UnitState) -> None:
        self._state, self._unit = state, unit
        self.index, self.task_id, self.agent = unit.index, unit.task.id, unit.spec.agent
        self.trial = unit.spec.trial if state.started.kind == "trials" else None

    @property
    def label(self) -> str:
        return unit_name(self.task_id, self.agent, self.trial, self._unit.spec.serves)

    @property
    def wait(self) -> Wait | None:
        return Wait.of(self._state, self._unit)

    @property
    def status(self) -> str:
        unit = self._unit
        if unit.running and unit.cancelled:
            return "stopping"
        return wait.status if (wait := self.wait) else task_verdict(unit.state, unit.outcome)

    @property
    def doing(self) -> str:
        """Its status in words, or while it runs, its phase."""
        is_working = self.status == "running"
        return status_words((self._unit.phase or "starting") if is_working else self.status)

    @property
    def address(self) -> str | None:
        """The address of the attempt that is running, if one is."""
        return self._unit.running.actor if self._unit.running else None

    @property
    def worker(self) -> str | None:
        return self._unit.worker

    @property
    def again(self) -> str:
        """Such as `try 2`, while an attempt other than the first runs."""
        started = self._unit.running
        return f"try {started.attempt}" if started and started.attempt > 1 else ""

    @property
    def run_id(self) -> str | None:
        """The id of its latest attempt."""
        latest = self._unit.running or next(reversed(self._unit.attempts), None)
        return latest.run_id if latest else None

    @property
    def took(self) -> str:
        """The time of the attempt that is running, or else of all that have ended."""
        if started := self._unit.running:
            return duration(since(started.time))
        attempts = self._unit.attempts
        return duration(sum(attempt.duration_ms for attempt in attempts)) if attempts else ""

    @property
    def remark(self) -> str | None:
        """Why it is not running: what it waits for, or what went wrong."""
        unit = self._unit
        if wait := self.wait:
            return wait.sentence
        if unit.running:
            return None
        return unit.reason or (unit.attempts[-1].failure if unit.attempts else "It did not run.")

    @property
    def _usage(self) -> tuple[Usage | None, Usage | None]:
        """What its latest attempt used, and a lower bound for where that is unknown."""
        unit = self._unit
        if unit.running or not unit.attempts:
            return Usage() if unit.spent else None, unit.spent
        return unit.attempts[-1].usage, unit.attempts[-1].partial_usage

    @property
    def spent(self) -> str | None:
        usage, partial = self._usage
        return describe(usage, partial).replace("at least", "≥") if usage else None

    @property
    def spent_briefly(self) -> str:
        """Its cost, or else its tokens, or nothing if neither is known."""
        usage, partial = self._usage
        if (known := partial or usage) is None or not (known.cost_usd or known.total_tokens):
            return ""
        tokens = counted(known.total_tokens or 0, "token")
        amount = dollars(known.cost_usd) if known.cost_usd else tokens
        return f"≥ {amount}" if partial else amount

    @property
    def can_be_cancelled(self) -> bool:
        return self._unit.state in UNFINISHED and not self._unit.cancelled

    @property
    def dependents(self) -> list[str]:
        return [self._state.units[index].task.id for index in self._unit.dependents]


class Speech:
    """What a running attempt has last said. Secrets are hidden when it is read."""

    def __init__(self) -> None:
        self.latest = ""
        self.unfinished = ""
        """The end of a message that is still arriving."""
        self.commands: dict[str, str] = {}
        """Its command lines, by their address below its own."""

    def hear(self, event: BaseEvent, below: str) -> None:
        if isinstance(event, ProcessOutput):
            self.latest = self.latest if event.text.isspace() else event.text
        elif isinstance(event, ProcessStarted):
            self.commands[below] = event.command
        elif isinstance(event, MessageDelta):
            self.latest = self.unfinished = (self.unfinished + event.delta)[-_KEPT_CHARACTERS:]
        elif isinstance(event, AttemptPhase):
            self.latest = self.unfinished = ""
        elif isinstance(event, AgentEvent):
            self.unfinished = ""
            if step := step_of(event):
                is_prose = step.kind in ("message", "reasoning")
                self.latest = step.text if is_prose else step.headline.partition("\n")[0]


class LiveBatch:
    """Whoever owns `state` applies each event to it, and then passes the event to `hear`."""

    def __init__(self, state: BatchState) -> None:
        self.state = state
        self.tasks = [LiveTask(state, unit) for unit in state.units]
        self.has_trials = state.started.kind == "trials"
        self._inherited = sum(bool(entry.verdict) for entry in state.started.inherited)
        self._speech: dict[str, Speech] = {}
        self._redactor = Redactor(os.environ)

    def hear(self, event: BaseEvent) -> None:
        segments = event.actor.split("/", 3)  # Such as batch/lint/2, then verify/1.
        attempt = "/".join(segments[:3])
        if isinstance(event, AttemptStarted):
            self._speech[attempt] = Speech()
        elif isinstance(event, AttemptFinished):
            self._speech.pop(attempt, None)
        elif speech := self._speech.get(attempt):
            speech.hear(event, "".join(segments[3:]))

    def _speech_of(self, task: LiveTask) -> Speech:
        return self._speech.get(task.address or "") or Speech()

    def last_line(self, task: LiveTask) -> str:
        """One line of whatever a task's attempt has just printed, said or done."""
        lines = self._speech_of(task).latest[-_KEPT_CHARACTERS:].splitlines()
        last = next(filter(None, (plain(line).strip() for line in reversed(lines))), "")
        return self._redactor.redact_text(last).expandtabs(2)

    def unfinished_message(self, task: LiveTask) -> str:
        return self._redactor.redact_text(self._speech_of(task).unfinished)

    def command_line(self, task: LiveTask, name: CommandName) -> str | None:
        below = f"{ROLES[name.role]}/{name.number}" if name.number else ROLES[name.role]
        return self._speech_of(task).commands.get(below)

    def foremost(self, most: int) -> list[LiveTask]:
        """The tasks that are running, then those that are next, then those that need others."""
        state = self.state
        indices = [unit.index for unit in islice(state.running.values(), most)]
        indices += state.queue[: most - len(indices)]
        pending = (unit.index for unit in state.units if unit.state == "pending")
        indices += islice(pending, most - len(indices))
        return [self.tasks[index] for index in indices]

    @property
    def total(self) -> int:
        """It shrinks when a benchmark stops early."""
        return len(self.state.units)

    @property
    def done(self) -> int:
        return self.total - self.state.unfinished

    @property
    def counts(self) -> dict[str, int]:
        """How many tasks are running, and how many have ended in each way."""
        return {name: self.state.counts[name] for name in _TALLIED if self.state.counts[name]}

    @property
    def took(self) -> str:
        return duration(since(self.state.started.time))

    def time_left(self, done: int, *, least: int = 1) -> str | None:
        """At the pace of the `done` tasks, once this batch has itself finished `least` of them."""
        here, left = done - self._inherited, self.total - done
        if here < least or not left or self.state.stopping:
            return None
        estimate = f"about {duration(since(self.state.started.time) / here * left)} left"
        measurement = self.state.started.measurement
        return f"{estimate} at most" if measurement and measurement.stop_early else estimate

    @property
    def spent(self) -> str | None:
        """None until a figure is known, or known to be missing."""
        state = self.state
        if not (state.tokens or state.cost_usd or state.tokens_unknown or state.cost_unknown):
            return None

        def figure(words: str, is_partial: bool) -> str:
            return f"≥ {words}" if is_partial or state.running else words

        tokens = figure(counted(state.tokens, "token"), state.tokens_unknown)
        cost = figure(dollars(state.cost_usd), state.cost_unknown)
        return (
            f"{tokens if state.tokens else 'tokens unknown'}, "
            f"{cost if state.cost_usd else 'cost unknown'}"
        )

    @property
    def warnings(self) -> list[str]:
        return self.state.warnings

    @property
    def holdups(self) -> list[tuple[str, str]]:
        """What keeps work from starting just now, each with the status that marks it."""
        stopping = self.state.stopping
        found = [("stopping", f"Stopping. {stopping.message}")] if stopping else []
        for name, agent in self.state.agents.items():
            if agent.stopped:
                found.append(("failed", f"Agent {name} is stopped: {agent.stopped}"))
            elif (left := agent.paused_until - time.time()) > 0:
                pause = f"Agent {name} is paused for {duration(left * 1000)}: {agent.pause_reason}"
                found.append(("warning", pause))
        return found

    def news(self, event: BaseEvent) -> "News | None":
        """The line that an event is worth, if any."""
        label = self.tasks[event.unit].label if hasattr(event, "unit") else ""
        if (line := _line_for(event, label)) is None:
            return None
        if not isinstance(event, AttemptFinished):
            return News(*line, logged=line[1])
        logged = _finished_line(event, label, event.result.outcome)
        if not self.has_trials:
            return News(*line, logged)
        done = self.done + 1  # Its verdict is the next event.
        tally = ", ".join(filter(None, (f"{done}/{self.total}", self.time_left(done))))
        return News(*line, f"{logged} [{tally}]")


class News(NamedTuple):
    status: str
    """It gives the line its colour."""
    text: str
    logged: str
    """The line for a log: with the stored outcome, for scripts, and how far a benchmark is."""


def sourced_cost(usage: Usage) -> str:
    """Such as `$0.0310 (by genai-prices 0.4.0)`."""
    return f"{cost(usage)}{table_note(usage)}"


def call_line(call: ToolCalled) -> str:
    """A tool call as a chat shows it: the command line, or the tool and what it is used on."""
    return f"• {describe_call(call)}" if call.command is None else f"$ {call.command}"


def _finished_line(event: AttemptFinished, label: str, verdict: str) -> str:
    result = event.result
    why = f" {result.failure}" if result.failure and result.outcome != "interrupted" else ""
    if result.outcome == "passed" and result.changed_files == 0:
        why = " It changed no file."
    return f"Finished task: {label}: {verdict} in {duration(result.duration_ms)}.{why}"


def _line_for(event: BaseEvent, label: str) -> tuple[str, str] | None:
    match event:
        case AttemptStarted():
            return STARTED, f"Running task: {label} (attempt {event.attempt})"
        case AttemptFinished(result=result):
            return result.outcome, _finished_line(event, label, status_words(result.outcome))
        case AttemptJudged(failure=str()):
            return "failed", f"Not judged: {label}. {event.failure}"
        case AttemptJudged():
            score = "disqualified" if event.score is None else f"{event.score} of 100"
            return "", f"Judged task: {label}: {score}"
        case TaskRetrying() if event.delay_ms:
            return "retry_wait", f"Retrying task: {label} in {duration(event.delay_ms)}"
        case TaskFinished(state="blocked"):
            return "blocked", f"Blocked task: {label}. {event.reason}"
        case ReferenceTried():
            status, verb = ("warning", "fails too") if event.failure else ("", "passes")
            return status, f"Nobody passed {event.task_id}. Its reference solution {verb}."
        case RoundFinished(stop=None):
            return "", f"After round {event.round}, the answer is still open."
        case RoundFinished():
            return "", f"Stopping after round {event.round}: {event.stop}."
        case AgentPaused():
            until = time.strftime("%H:%M:%S", time.localtime(seconds_of(event.until)))
            return "warning", f"Paused agent {event.agent} until {until}: {event.reason}"
        case AgentStopped():
            return "failed", f"Stopped agent {event.agent}: {event.reason}"
        case BatchCapacity(slots=0):
            return "warning", "The cluster has no usable worker. Waiting for one."
        case BatchCapacity():
            return (
                "",
                f"Cluster: {counted(event.workers, 'worker')}, {counted(event.slots, 'slot')}",
            )
        case BatchStopping(reason="signal"):
            return "warning", "Stopping. Press Ctrl-C again to skip the grace period."
        case BatchStopping():
            return "warning", event.message
        case BatchWarning():
            return "warning", f"Warning: {event.message}"
        case AttemptPhase():
            return DETAIL, f"  {event.task_id}: {status_words(event.phase)}"
        case ProcessSwept():
            return DETAIL, f"  {event.actor}: ended {event.descendants} left running"
    return None
