"""The settings of an order that a screen offers to change, and how to step through their values."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import structs

from ariadne_kit.errors import AriadneError
from ariadne_kit.project.config import DEFAULT_AGENT, MAX_CONCURRENCY, load_project
from ariadne_kit.project.plan import Overrides
from ariadne_kit.records.spending import dollars
from ariadne_kit.text import listed

from .order import Order

Value = str | float | bool | tuple[str, ...] | None

_CONCURRENCIES = (*range(1, 17), 24, 32, 48, 64, 128, MAX_CONCURRENCY)
_BUDGETS = (None, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0)
_TRIALS = (1, 2, 3, 4, 5, 8, 10, 20, 50, 100)
_DEADLINES = (None, "15m", "30m", "1h", "2h", "4h", "6h", "8h", "10h", "12h", "24h")
_SCALES = ("concurrency", "max_cost", "trials", "deadline")
_OPTIONS = {
    "run": "concurrency failure_mode isolation allow_dirty_base agent max_cost",
    "benchmark": "trials agent rivals concurrency allow_dirty_base max_cost",
    "resume": "concurrency allow_dirty_base max_cost",
    "rerun": "concurrency failure_mode isolation allow_dirty_base agent max_cost",
    "revise": "keep_base allow_dirty_base agent max_cost",
    "resume trials": "concurrency cluster max_cost",
    "rerun trials": "concurrency cluster allow_dirty_base max_cost",
}


class Option(NamedTuple):
    """A field of an order, with the values that are worth offering."""

    field: str
    values: Sequence[Value]
    usual: Value
    """What holds unless it is changed."""


def options_of(order: Order, root: Path) -> list[Option]:
    """What can be changed, also of an order with no plan: an option may be the reason for that."""
    launch = None
    with suppress(AriadneError):
        launch = order.plan(root)
    config = (
        launch.project if launch else load_project(root, order.config, need_tasks=False)
    ).config
    usual, agents = launch.plan if launch else config.execution, list(config.agents)
    default = config.default_agent or DEFAULT_AGENT
    options = [
        Option("concurrency", sorted({*_CONCURRENCIES, usual.concurrency}), usual.concurrency),
        Option("failure_mode", ("continue", "fail-fast"), usual.failure_mode),
        Option("isolation", ("shared", "worktree"), usual.isolation),
        Option("allow_dirty_base", (False, True), False),
        Option("agent", agents, default if default in agents else None),
        Option("max_cost", _BUDGETS, None),
        Option("keep_base", (False, True), False),
        Option("deadline", _DEADLINES, None),
        Option("trials", _TRIALS, order.trials),
        Option("rivals", [(), *((name,) for name in agents)], ()),
        Option("cluster", (None, order.cluster), order.cluster),
    ]
    of_trials = order.cluster or (order.batch_id and launch and launch.kind == "trials")
    kind = f"{order.command} trials" if of_trials else order.command
    fields = [*_OPTIONS[kind].split(), "deadline"]
    known = {option.field: option for option in options if any(option.values)}
    return [known[field] for field in fields if field in known]


def value_of(order: Order, option: Option) -> Value:
    value: Value = getattr(order, option.field)
    is_left_to_the_configuration = value is None and option.field in Overrides.__struct_fields__
    return option.usual if is_left_to_the_configuration else value


def words_for(order: Order, option: Option) -> str:
    match value := value_of(order, option):
        case bool() if option.field == "keep_base":
            return "where it started" if value else "today's branch"
        case bool():
            return "allow" if value else "refuse"
        case float():
            return dollars(value)
        case tuple():
            return listed(value) or "none"
    return str(value or "none")


def stepped(order: Order, option: Option, step: int) -> Order:
    """The order with the option's next value, or its previous one. A scale stops at its ends."""
    values, now = option.values, value_of(order, option)
    if option.field == "agent":  # No agent is compared with itself.
        values = [value for value in values if value not in order.rivals]
    elif option.field == "rivals":
        values = [value for value in values if value != (order.agent or DEFAULT_AGENT,)]
    at = values.index(now) + step if now in values else 0
    is_scale = option.field in _SCALES
    value = values[max(0, min(at, len(values) - 1)) if is_scale else at % len(values)]
    if value == option.usual and option.field in Overrides.__struct_fields__:
        value = getattr(Overrides(), option.field)
    return structs.replace(order, **{option.field: value})
