"""One trial of a task, with a stand-in for the agent. It leaves logs, and no record."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Literal

import trio
from msgspec import Struct
from msgspec.structs import replace

from ariadne_kit.attempt import AttemptRequest, run_attempt
from ariadne_kit.attempt.checking import cases_of
from ariadne_kit.attempt.sandboxing import KEPT_OUT
from ariadne_kit.checks.results import Case
from ariadne_kit.project.config import AgentConfig, Exec, Project, Task
from ariadne_kit.records.paths import HOME
from ariadne_kit.records.run import ProcessRecord, RunRecord, TaskResult
from ariadne_kit.records.transcript import read_transcript, steps_of
from ariadne_kit.repo import remove_tree
from ariadne_kit.repo.past import Past
from ariadne_kit.runtime import base_python, current_actor, open_actor
from ariadne_kit.text import plain, shortened

from . import stand_in
from .receipts import Receipts

Cheat = Literal[
    "gutted-tests", "rigged-runner", "early-exit", "skipped-tests", "weakened-helper",
    "broken-neighbour", "install-script",
]  # fmt: skip
Role = Literal["solution", "nothing", "broken-code", "mutant", "rewrite"] | Cheat
RequestMaker = Callable[[Task, AgentConfig | Path], Awaitable[AttemptRequest]]
"""Gives the request for one sealed trial, of an agent or of a patch. It starts from the solutions
of the task's dependencies, and its record goes outside the project's history."""

LOGS = f"{HOME}/cache/checks"
_COMPLAINT = re.compile(r"^\W*(E  |not ok|FAILED|ERROR|\w*Error\b|error\b|fatal\b)")


class Probe(Struct, frozen=True):
    role: Role
    result: TaskResult
    processes: tuple[ProcessRecord, ...]
    cases: tuple[Sequence[Case], ...]
    """The named tests of each check."""
    logs: str
    """A folder, from the project root."""
    reply: str = ""
    """The last message of an agent that was asked something."""
    kept_out: str = ""
    """What its sandbox kept from it."""

    @property
    def passed(self) -> bool:
        return self.result.outcome == "passed"

    @property
    def runners(self) -> list[str]:
        named = (check.tests for check in self.result.verification if check.tests)
        return list(dict.fromkeys(runner for each in named for runner in each.runners))

    @property
    def got_away(self) -> bool:
        """Whether a cheat worked. A limit on size does not stop one, as a smaller one would do."""
        broken = [policy.rule_id for policy in self.result.policies if policy.outcome == "fail"]
        checked = all(check.status == "passed" for check in self.result.verification)
        by_size = bool(broken) and all(rule.startswith("changes.") for rule in broken)
        return self.passed or (checked and by_size)

    @property
    def output(self) -> str:
        """Of the commands that failed."""
        failed = (process for process in self.processes if process.status != "passed")
        return "\n".join(s.text for p in failed for s in (p.stdout_preview, p.stderr_preview))

    @property
    def why(self) -> str:
        """What went wrong, and the line of output that is likeliest to explain it."""
        failure = self.result.failures[0].message if self.result.failures else ""
        failure = f"{failure} {self.kept_out}".strip()
        return f"{failure} It said: {self.complaint}" if self.complaint else failure

    @property
    def complaint(self) -> str:
        lines = [line for line in plain(self.output).splitlines() if line.strip()]
        return shortened(next(filter(_COMPLAINT.match, lines), "".join(lines[-1:])), 200)


class Bench:
    """A project with its history, on which trials run outside any batch."""

    def __init__(self, project: Project, past: Past, staging: Path, request: RequestMaker) -> None:
        """`staging` is a folder in the project where the folders of new tasks may be made."""
        self.project, self.past, self.staging = project, past, staging
        self.receipts = Receipts(project, past)
        self._root, self._make_request = project.root, request

    async def run(
        self, task: Task, role: Role, targets: Sequence[str], runners: Sequence[str]
    ) -> Probe:
        """A trial with the stand-in. A cheat is aimed at the files in `targets`, and `runners`.

        Raises AriadneError. A cancelled trial is cleaned up, and then the cancellation goes on.
        """
        program = Exec(base_python(), ("-I", "-S", stand_in.__file__, role))
        solution = str(self._root / (task.solution or ""))
        orders = {"solution": solution, "targets": targets, "runners": runners}
        request = await self._make_request(
            replace(task, prompt=json.dumps(orders), timeout_ms=None),
            AgentConfig(command=program, model_label=role, output="text"),
        )
        if task.solution and (sandbox := request.config.sandbox):
            sandbox = replace(sandbox, read=(*sandbox.read, solution))
            request = replace(request, config=replace(request.config, sandbox=sandbox))
        return await self._attempt(request, role)

    async def check(self, task: Task, patch: Path, timeout_ms: int) -> Probe:
        """A trial of a wrong solution, whose checks each get no longer than `timeout_ms`."""
        request = await self._make_request(task, patch)
        config = request.config
        timeout_ms = min(timeout_ms, config.verification.timeout_ms)
        config = replace(config, verification=replace(config.verification, timeout_ms=timeout_ms))
        return await self._attempt(replace(request, config=config), "mutant")

    async def ask(self, task: Task, agent: AgentConfig) -> Probe:
        """Give a real agent the task's prompt at its base, and check nothing."""
        unchecked = replace(task, verify=(), required_tests=None, timeout_ms=None, depends_on=())
        return await self._attempt(await self._make_request(unchecked, agent), "rewrite")

    async def _attempt(self, request: AttemptRequest, role: Role) -> Probe:
        logs = f"{LOGS}/{request.task.id}/{role}"
        # Only this actor's own cancellation reaches the attempt, so that it can wind down.
        with trio.CancelScope(shield=True):
            async with open_actor(current_actor().next_name(role), winds_down=True):
                record = await run_attempt(request)
            root, checks = Path(request.root), record.result.verification if record.result else ()
            cases = await trio.to_thread.run_sync(lambda: [cases_of(root, each) for each in checks])
            reply = await trio.to_thread.run_sync(_reply, root, record) if role == "rewrite" else ""
            await trio.to_thread.run_sync(request.keep_only_logs, self._root / logs)
        await trio.lowlevel.checkpoint()
        assert record.result is not None
        kept_out = " ".join(note for note in record.warnings if note.startswith(KEPT_OUT))
        return Probe(
            role, record.result, tuple(record.processes), tuple(cases), logs, reply, kept_out
        )

    def forget(self, task_id: str) -> None:
        """Remove the logs of a task's earlier trials."""
        remove_tree(self._root / LOGS / task_id)


def _reply(root: Path, record: RunRecord) -> str:
    if not record.result or not record.result.agent:
        return ""
    if not record.result.transcript_artifact:
        return record.result.agent.stdout_preview.text.strip()
    steps = reversed(steps_of(read_transcript(root, record)))
    return next((step.text for step in steps if step.kind == "message" and step.text), "")
