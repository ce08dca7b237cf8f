"""A command that starts a batch, as a value. The command line and the TUI both fill one in."""

import re
import shlex
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Literal

import trio
from msgspec import Struct, structs

from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import DEFAULT_AGENT, load_project
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.events import Budget, Measurement
from ariadne_kit.records.history import History
from ariadne_kit.records.spending import dollars
from ariadne_kit.runtime import timestamp
from ariadne_kit.text import counted, listed
from ariadne_kit.views.plan import TaskSheet

from ..records import Records, Warn
from .launch import Launch, check_repository, launch_workflow

_LENGTH = r"(\d+(?:\.\d+)?) ?([smhd]) ?"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Order(Struct, frozen=True, kw_only=True):
    """From `concurrency` on, each field is the flag of the same name."""

    command: Literal["run", "benchmark", "resume", "rerun", "revise"]
    batch_id: str = ""
    """The batch to resume or rerun."""
    run_id: str = ""
    """The attempt to revise."""
    tasks: tuple[str, ...] = ()
    scope: Literal["failed", "blocked", "all"] = "all"
    """What to rerun when no tasks are named."""
    agent: str | None = None
    rivals: tuple[str, ...] = ()
    """The agents that a benchmark compares with the first."""
    concurrency: int | None = None
    failure_mode: Literal["continue", "fail-fast"] | None = None
    isolation: Literal["shared", "worktree"] | None = None
    allow_dirty_base: bool = False
    trials: int | None = None
    seed: int = 0
    judge: bool = False
    min_pass_rate: float | None = None
    fail_on_regression: bool = False
    margin: float | None = None
    """In points."""
    require_no_worse: bool = False
    stop_early: bool = False
    junit: str | None = None
    markdown: str | None = None
    cluster: str | None = None
    max_cost: float | None = None
    max_tokens: int | None = None
    deadline: str | None = None
    config: str | None = None
    keep_base: bool = False
    prompt: str | None = None
    comment: str = ""

    def plan(self, root: Path, warn: Warn = lambda _: None) -> Launch:
        """What the command would start now. Raises AriadneError as it would, and writes nothing."""
        overrides = Overrides(**{name: getattr(self, name) for name in Overrides.__struct_fields__})
        if self.prompt is not None or self.command == "revise":
            launch = self._plan_brief(Records(root.resolve(), warn), overrides)
        elif self.command == "run":
            launch = launch_workflow(load_project(root, self.config), self.tasks, overrides)
        elif self.command == "benchmark":
            launch = self._plan_benchmark(root, overrides)
        else:
            launch = self._plan_again(Records.open(warn, root).history, overrides)
        deadline = None if self.deadline is None else parse_deadline(self.deadline, datetime.now())
        budget = Budget(max_cost_usd=self.max_cost, max_tokens=self.max_tokens, deadline=deadline)
        return structs.replace(launch, budget=budget)

    def _plan_brief(self, records: Records, overrides: Overrides) -> Launch:
        from .briefs import launch_prompt, launch_revision

        if self.prompt is not None:
            return launch_prompt(records.root, self.config, self.prompt, overrides)
        run, keep_base = self.run_id, self.keep_base
        return launch_revision(
            records, run, self.comment, overrides, keep_base=keep_base, config=self.config
        )

    def _plan_benchmark(self, root: Path, overrides: Overrides) -> Launch:
        from .benchmarks import launch_benchmark
        from .clusters import cluster_concurrency, on_cluster

        measurement = Measurement(
            trials=self.trials,
            agents=self._agents,
            seed=self.seed,
            judge=self.judge or self.trials is None,
            min_pass_rate=self.min_pass_rate,
            fail_on_regression=self.fail_on_regression,
            margin=self.margin and self.margin / 100,
            require_no_worse=self.require_no_worse,
            stop_early=self.stop_early,
            junit=self.junit,
            markdown=self.markdown,
        )
        concurrency = cluster_concurrency(self.cluster, self.concurrency)
        overrides = structs.replace(overrides, concurrency=concurrency)
        project = load_project(root, self.config)
        return on_cluster(
            launch_benchmark(project, self.tasks, measurement, overrides), self.cluster
        )

    def _plan_again(self, history: History, overrides: Overrides) -> Launch:
        from .resume import launch_rerun, launch_resume

        if self.command == "rerun":
            scope = self.tasks or self.scope
            return launch_rerun(
                history, self.batch_id, scope, overrides, config=self.config, cluster=self.cluster
            )
        return launch_resume(
            history,
            self.batch_id,
            overrides,
            config=self.config,
            cluster=self.cluster,
            is_capped=bool(self.max_cost or self.max_tokens),
        )

    async def preview(self, root: Path) -> "OrderPreview":
        """Plan it, and see if the repository is fit. Raises AriadneError if it has no plan."""
        launch = await trio.to_thread.run_sync(self.plan, root)
        try:
            await check_repository(launch)
        except AriadneError as refusal:
            return OrderPreview(self, launch, refusal)
        return OrderPreview(self, launch, None)

    @property
    def _agents(self) -> tuple[str, ...]:
        if self.rivals:
            return (DEFAULT_AGENT if self.agent is None else self.agent, *self.rivals)
        return () if self.agent is None else (self.agent,)

    @property
    def arguments(self) -> list[str]:
        everything = ["--all"] if self.prompt is None else []
        named = self.batch_id or self.run_id
        words = [self.command, *([named] if named else self.tasks or everything)]
        if self.command == "rerun":
            words += [f"--task={task}" for task in self.tasks] or [f"--{self.scope}"]
        words += (f"--agent={name}" for name in self._agents)
        for field in structs.fields(self)[self.__struct_fields__.index("concurrency") :]:
            if (value := getattr(self, field.name)) != field.default:
                flag = f"--{field.name.replace('_', '-')}"
                words.append(flag if value is True else f"{flag}={value}")
        return words

    def __str__(self) -> str:
        return shlex.join(["ariadne", *self.arguments])


def parse_deadline(text: str, now: datetime) -> str:
    """The timestamp for a length of time, the next such time of day, or a date and time.

    `now` is local, and so is a time that names no zone. Raises AriadneError.
    """
    words, at = text.strip(), None
    with suppress(ValueError, OverflowError, OSError):
        if re.fullmatch(f"({_LENGTH})+", words, re.IGNORECASE):
            lengths = re.findall(_LENGTH, words.lower())
            at = now.timestamp() + sum(float(count) * _SECONDS[unit] for count, unit in lengths)
        elif re.match(r"\d\d?:", words):
            clock = time.fromisoformat(re.sub(r"^\d:", r"0\g<0>", words))
            today = datetime.combine(now.astimezone(clock.tzinfo), clock)
            at = (today + timedelta(days=today.timestamp() <= now.timestamp())).timestamp()
        elif ":" in words:
            at = datetime.fromisoformat(words).timestamp()
        if at is not None and at > now.timestamp():
            return timestamp(at)
    raise AriadneError(
        "USAGE",
        "--deadline has already passed."
        if at and at <= now.timestamp()
        else "--deadline needs a time.",
        value=text,
        expected="a length such as 8h or 1h30m, a time such as 07:00, or 2030-01-31T07:00",
    )


class OrderPreview:
    """What an order would do, for a last look before it starts."""

    def __init__(self, order: Order, launch: Launch, refusal: AriadneError | None) -> None:
        self.launch, self.refusal, plan = launch, refusal, launch.plan
        self.tasks, self.has_trials = [*map(TaskSheet, plan.tasks)], launch.kind == "trials"
        verdicts = {entry.unit: entry.verdict for entry in launch.inherited if entry.verdict}
        to_run = [unit.task_id for at, unit in enumerate(launch.units) if at not in verdicts]
        self.kept: dict[str, str] = {launch.units[at].task_id: v for at, v in verdicts.items()}
        """The verdicts of the tasks that a resume would not run again."""
        for task_id in to_run:
            self.kept.pop(task_id, None)
        self.extent = counted(len(to_run), "trial" if self.has_trials else "task")
        agents = launch.project.config.agents
        measured = launch.measurement.agents if launch.measurement else ()
        names = measured or dict.fromkeys(unit.agent for unit in launch.units)
        self.models = [agents[name].model_label or name for name in names if name in agents]
        conflicts = launch.start.conflicts if launch.start else ()
        place = f"on the cluster {launch.cluster}" if launch.cluster else "on this machine"
        settings = (
            f"{len(verdicts):,} kept" if verdicts else None,
            f"sealed, {place}" if self.has_trials else plan.isolation,
            f"{plan.concurrency} at once",
            f"conflicts to resolve in {listed(conflicts, 3)}" if conflicts else None,
            "fail fast" if plan.failure_mode == "fail-fast" else None,
            listed(measured) or order.agent,
            f"at most {dollars(order.max_cost)}" if order.max_cost else None,
            order.deadline and f"deadline {order.deadline}",
        )
        self.settings = [setting for setting in settings if setting]
