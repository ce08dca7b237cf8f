"""Flags that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter, validators

from ariadne_kit.errors import AriadneError

if TYPE_CHECKING:
    from ariadne_kit.app.run.bridge import BridgeOptions

ConfigFlag = Annotated[
    str | None, Parameter(name=["--config", "-c"], help="Use this file instead of ariadne.yml.")
]
ConcurrencyFlag = Annotated[int | None, Parameter(help="Attempts to run at once, from 1 to 256.")]
ClusterFlag = Annotated[
    str | None,
    Parameter(help="Run the trials on a Dask cluster: tcp://HOST:PORT, tls://HOST:PORT or local."),
]
DirtyBaseFlag = Annotated[
    bool, Parameter(help="Start from HEAD although the checkout has uncommitted changes.")
]
AllFlag = Annotated[bool, Parameter(name="--all", help="The same as naming no task.")]
TaskFlag = Annotated[
    tuple[str, ...],
    Parameter(name=["--task", "-t"], help="A task's id. Repeatable.", show_default=False),
]
TaskIds = Annotated[
    str,
    Parameter(name="TASK", help="Ids of tasks. With none, all but those with a `base` for trials."),
]
RunName = Annotated[
    str, Parameter(help="A run's id or a unique start or end of it, a task's id, or `latest`.")
]
BatchName = Annotated[
    str, Parameter(help="A batch's id, a unique start or end of it, its path, or `latest`.")
]


@Parameter(name="*", group=Group("Override the configuration"))
@dataclass(frozen=True, kw_only=True)
class OverrideFlags:
    agent: Annotated[str | None, Parameter(help="The agent for tasks that name none.")] = None
    concurrency: ConcurrencyFlag = None
    failure_mode: Annotated[
        Literal["continue", "fail-fast"] | None,
        Parameter(help="Whether tasks still start after one has failed."),
    ] = None
    isolation: Annotated[
        Literal["shared", "worktree"] | None,
        Parameter(help="Work in this checkout, or in a Git worktree for each attempt."),
    ] = None
    allow_dirty_base: DirtyBaseFlag = False


@Parameter(name="*", group=Group("Budget"))
@dataclass(frozen=True, kw_only=True)
class BudgetFlags:
    max_cost: Annotated[
        float | None,
        Parameter(help="Stop once this many dollars are spent.", validator=validators.Number(gt=0)),
    ] = None
    max_tokens: Annotated[
        int | None,
        Parameter(help="Stop once this many tokens are used.", validator=validators.Number(gt=0)),
    ] = None
    deadline: Annotated[
        str | None,
        Parameter(help="Start nothing after this: 8h, 1h30m, 07:00, or 2030-01-31T07:00."),
    ] = None


def chosen_tasks(names: tuple[str, ...], everything: bool) -> tuple[str, ...]:
    if names and everything:
        raise AriadneError("USAGE", "--all cannot be used together with task ids.")
    return names


@Parameter(name="*", group=Group("Live events"))
@dataclass(frozen=True, kw_only=True)
class BridgeFlags:
    listen: Annotated[
        str | None, Parameter(help="Serve events on [HOST:]PORT, not on a free loopback port.")
    ] = None
    no_bridge: Annotated[
        bool, Parameter(help="Open no port. `ariadne cancel` cannot reach the batch.")
    ] = False
    allow_origin: Annotated[
        tuple[str, ...],
        Parameter(
            help="Let pages from this origin connect; `null` is a local file. Repeatable.",
            show_default=False,
        ),
    ] = ()
    tls_cert: Annotated[Path | None, Parameter(help="Serve TLS with this PEM certificate.")] = None
    tls_key: Annotated[Path | None, Parameter(help="The certificate's PEM key.")] = None
    insecure: Annotated[bool, Parameter(help="Allow --listen beyond loopback without TLS.")] = False

    def options(self) -> "BridgeOptions":
        from ariadne_kit.app.run.bridge import BridgeOptions

        if self.no_bridge and self != BridgeFlags(no_bridge=True):
            raise AriadneError("USAGE", "--no-bridge cannot be used with the bridge's other flags.")
        return BridgeOptions(
            enabled=not self.no_bridge,
            listen=self.listen,
            allow_origins=self.allow_origin,
            tls_cert=self.tls_cert,
            tls_key=self.tls_key,
            insecure=self.insecure,
        )
