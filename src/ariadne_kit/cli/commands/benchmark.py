"""`benchmark`, `regrade` and `compare`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from ariadne_kit.errors import AriadneError
from ariadne_kit.text import listed

from ..flags import (
    BatchName,
    BridgeFlags,
    BudgetFlags,
    ClusterFlag,
    ConcurrencyFlag,
    ConfigFlag,
    DirtyBaseFlag,
    TaskFlag,
    chosen_tasks,
)
from ..terminal import terminal

if TYPE_CHECKING:
    from ariadne_kit.app.run.launch import Launch


JunitFlag = Annotated[Path | None, Parameter(help="Also write JUnit XML to this file.")]
MarkdownFlag = Annotated[Path | None, Parameter(help="Also write Markdown to this file.")]
MarginFlag = Annotated[
    str | None,
    Parameter(help="Ask whether the candidate is worse by less than this many points, such as 10."),
]
NoWorseFlag = Annotated[
    bool, Parameter(help="Exit 17 unless the candidate is shown to be within --margin.")
]


@Parameter(name="*", group=Group("For CI"))
@dataclass(frozen=True, kw_only=True)
class CiFlags:
    min_pass_rate: Annotated[
        str | None, Parameter(help="Exit 17 if an agent's pass rate is lower: 0.8 or 80%.")
    ] = None
    fail_on_regression: Annotated[
        bool, Parameter(help="Exit 17 if an agent is less reliable than the first.")
    ] = False
    require_no_worse: NoWorseFlag = False
    junit: JunitFlag = None
    markdown: MarkdownFlag = None


async def benchmark(
    *ids: Annotated[str, Parameter(name="TASK", help="Ids of tasks.")],
    everything: Annotated[
        bool, Parameter(name="--all", help="Every task; after mining, those made for trials.")
    ] = False,
    trials: Annotated[
        int | None,
        Parameter(
            help="Tries of each task by each agent. Without it, one TASK runs once and is judged."
        ),
    ] = None,
    agent: Annotated[
        tuple[str, ...],
        Parameter(
            help="An agent to measure. Repeatable: the first is the baseline.", show_default=False
        ),
    ] = (),
    margin: MarginFlag = None,
    stop_early: Annotated[
        bool, Parameter(help="Stop after the round that settles the comparison.")
    ] = False,
    concurrency: ConcurrencyFlag = None,
    cluster: ClusterFlag = None,
    seed: Annotated[int, Parameter(help="Decides the order of the trials.")] = 0,
    judge: Annotated[bool, Parameter(help="Also have the judge score each trial.")] = False,
    dry_run: Annotated[bool, Parameter(help="Say what it could detect, and run nothing.")] = False,
    allow_dirty_base: DirtyBaseFlag = False,
    config: ConfigFlag = None,
    ci: CiFlags = CiFlags(),
    budget: BudgetFlags = BudgetFlags(),
    bridge: BridgeFlags = BridgeFlags(),
) -> int:
    """Measure how reliably agents pass tasks, and say whether one is better than another."""
    from ariadne_kit.app.reports import check_writable
    from ariadne_kit.app.run.order import Order
    from ariadne_kit.app.tasks import doubts_about, everyday_tasks, unfair_tasks

    from ..running import run_and_report

    names = chosen_tasks(ids, everything)
    for_trials = len(agent) > 1 or concurrency is not None or seed or dry_run or ci != CiFlags()
    if trials is None and (len(names) != 1 or for_trials or margin or stop_early):
        raise AriadneError(
            "USAGE",
            "Without --trials, `benchmark` judges a single run of exactly one task by one agent.",
            correction="To measure reliability, add --trials N, as in "
            "`ariadne benchmark --all --trials 5`.",
        )
    if not -(2**63) <= seed < 2**63:
        raise AriadneError("USAGE", "--seed must fit in 64 bits.", value=str(seed))
    launch = Order(
        command="benchmark",
        tasks=names,
        agent=agent[0] if agent else None,
        rivals=agent[1:],
        concurrency=concurrency,
        allow_dirty_base=allow_dirty_base,
        trials=trials,
        seed=seed,
        judge=judge,
        min_pass_rate=None if ci.min_pass_rate is None else _rate(ci.min_pass_rate),
        fail_on_regression=ci.fail_on_regression,
        margin=_margin_in_points(margin, is_required=ci.require_no_worse),
        require_no_worse=ci.require_no_worse,
        stop_early=stop_early,
        junit=check_writable(ci.junit, "--junit") if ci.junit else None,
        markdown=check_writable(ci.markdown, "--markdown") if ci.markdown else None,
        cluster=cluster,
        config=config,
        **vars(budget),
    ).plan(Path.cwd())
    options = bridge.options()
    if not names and (left_out := everyday_tasks(launch.project)):
        terminal.note(f"Left out, as not made for trials: {listed(left_out)}.")
    if not names and (left_out := unfair_tasks(launch.project)):
        terminal.note(f"Left out, as unfair until you edit them: {listed(left_out)}.")
    for doubt in await doubts_about(launch.project, launch.plan.selected_roots) if trials else ():
        terminal.warn(doubt)
    return await (_rehearse(launch) if dry_run else run_and_report(launch, options))


async def regrade(
    batch: BatchName = "latest",
    /,
    *,
    task: TaskFlag = (),
    config: ConfigFlag = None,
    concurrency: ConcurrencyFlag = None,
    cluster: ClusterFlag = None,
    junit: JunitFlag = None,
    markdown: MarkdownFlag = None,
    bridge: BridgeFlags = BridgeFlags(),
) -> int:
    """Check a benchmark's saved patches with today's checks, as a new batch. No agent starts."""
    from ariadne_kit.app.records import Records
    from ariadne_kit.app.reports import check_writable
    from ariadne_kit.app.run.regrade import launch_regrade

    from ..running import run_and_report

    records = Records.open(terminal.warn)
    launch = launch_regrade(
        records.history,
        records.batch_id(batch),
        task,
        config=config,
        concurrency=concurrency,
        cluster=cluster,
        junit=check_writable(junit, "--junit") if junit else None,
        markdown=check_writable(markdown, "--markdown") if markdown else None,
    )
    return await run_and_report(launch, bridge.options())


def compare(
    baseline: Annotated[str, Parameter(help="The earlier benchmark: BATCH or BATCH:AGENT.")],
    candidate: Annotated[str, Parameter(help="The benchmark to hold against it.")] = "latest",
    /,
    *,
    fail_on_regression: Annotated[
        bool, Parameter(help="Exit 17 if the candidate is less reliable.")
    ] = False,
    margin: MarginFlag = None,
    require_no_worse: NoWorseFlag = False,
    markdown: MarkdownFlag = None,
) -> int:
    """Compare two benchmarks, task by task, on the tasks that both have.

    Name a batch by its id, a unique start or end of the id, its path, or `latest`.
    """
    from ariadne_kit.app.records import Records
    from ariadne_kit.app.reports import check_writable, compare_benchmarks

    from ..answers import print_figures

    points = _margin_in_points(margin, is_required=require_no_worse)
    if markdown:
        check_writable(markdown, "--markdown")
    history = Records.open(terminal.warn).history
    found = compare_benchmarks(
        history,
        baseline,
        candidate,
        gated=fail_on_regression,
        markdown=markdown,
        margin=points and points / 100,
        require_no_worse=require_no_worse,
    )
    if terminal.json:
        terminal.print_json(found.json)
    else:
        terminal.print(found.title)
        print_figures(found.figures)
    return found.exit_code


async def _rehearse(launch: "Launch") -> int:
    from ariadne_kit.app.run.announcing import forecast_in_words, forecast_json, gaps_in
    from ariadne_kit.app.run.benchmarks import rehearse

    from ..answers import print_prose

    await rehearse(launch, terminal.warn)
    for gap in gaps_in(launch):
        terminal.warn(gap)
    if terminal.json:
        terminal.print_json(forecast_json(launch))
        return 0
    heading, sentences = forecast_in_words(launch)
    terminal.print(heading)
    for sentence in sentences:
        print_prose(sentence)
    terminal.note("\nNothing was run.")
    return 0


def _rate(text: str) -> float:
    from decimal import Decimal

    with suppress(ArithmeticError):
        rate = Decimal(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        if 0 <= rate <= 1:
            return float(rate)
    raise AriadneError(
        "USAGE",
        "--min-pass-rate is not a rate.",
        value=text,
        expected="a number from 0 to 1, such as 0.8, or a percentage, such as 80%",
    )


def _margin_in_points(text: str | None, *, is_required: bool) -> float | None:
    if text is None and not is_required:
        return None
    with suppress(ValueError):
        if 0 < (points := float((text or "").removesuffix("%"))) < 100:
            return points
    raise AriadneError(
        "USAGE",
        "--require-no-worse needs a --margin." if text is None else "That is no margin.",
        value=text,
        expected="percentage points above 0 and below 100, such as `--margin 10`",
    )
