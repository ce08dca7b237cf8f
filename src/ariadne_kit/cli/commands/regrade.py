"""`ariadne regrade`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..flags import BatchName, BridgeFlags, ClusterFlag, ConcurrencyFlag, ConfigFlag, TaskFlag
from ..terminal import terminal


async def regrade(
    batch: BatchName = "latest",
    /,
    *,
    task: TaskFlag = (),
    config: ConfigFlag = None,
    concurrency: ConcurrencyFlag = None,
    cluster: ClusterFlag = None,
    junit: Annotated[Path | None, Parameter(help="Also write JUnit XML to this file.")] = None,
    markdown: Annotated[Path | None, Parameter(help="Also write Markdown to this file.")] = None,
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
