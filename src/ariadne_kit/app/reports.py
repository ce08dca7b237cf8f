"""Makes reports, of one record or of two benchmarks, and puts them where people will look."""

import filecmp
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ariadne_kit.documents import write_atomic
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.records.history import History
from ariadne_kit.views.attempt import AttemptView
from ariadne_kit.views.batch import BatchView

from .records import Records

if TYPE_CHECKING:
    from ariadne_kit.views.benchmark import Figures

_OWN_PAGE = r"<title>[^<]* · Ariadne</title>".encode()
_JUNIT, _MARKDOWN = "junit.xml", "summary.md"


class BenchmarkContrast(NamedTuple):
    title: str
    figures: "Figures"
    json: dict[str, object]
    exit_code: ExitCode


def write_report(view: BatchView | AttemptView, output: Path | None = None) -> Path:
    """Write it beside the record, or else at `output`, and copy it to `latest-report.html`."""
    own, copies = _places(view)
    path = view.store.output(output, _OWN_PAGE) if output else own
    _write_page(view, path, copies)
    return path


def refresh_reports(records: Records, run_ids: Iterable[str]) -> None:
    """Rewrite the stored pages that offer these results, which have been applied or discarded.

    A page that cannot be rewritten is left as it is: the decision stands all the same.
    """
    views: list[BatchView | AttemptView] = [*filter(None, map(records.find_attempt, run_ids))]
    batch_ids = {view.batch_id for view in views if view.batch_id}
    batch_ids |= {later for each in batch_ids if (later := records.history.resumed_as(each))}
    for batch_id in batch_ids:
        with suppress(AriadneError):
            views.append(records.batch(batch_id))
    for view in views:
        own, copies = _places(view)
        with suppress(OSError, AriadneError):
            if own.exists():
                same = [c for c in copies if c.exists() and filecmp.cmp(c, own, shallow=False)]
                _write_page(view, own, same)


def _places(view: BatchView | AttemptView) -> tuple[Path, list[Path]]:
    """Where a record's page belongs, and where the newest page of its kind is copied."""
    store = view.store
    folders = [store.batches, store.home] if isinstance(view, BatchView) else [store.runs]
    own = folders[0] / view.record.run_id / "report.html"
    return own, [folder / "latest-report.html" for folder in folders]


def _write_page(view: BatchView | AttemptView, path: Path, copies: Iterable[Path]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(view, BatchView) and view.has_trials:
        _write_benchmark(view, path)
    else:
        from ariadne_kit import reports  # Only now, so that a batch does not hold Jinja throughout.

        reports.write_report(view, path)
    for copy in copies:
        if copy != path:
            with path.open("rb") as page:
                write_atomic(copy, page, sync=False)


def check_writable(path: Path, flag: str) -> str:
    """Refuse a path before a long run, not after it. CI may want one outside the project."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.lexists(place))
    if nearest.is_dir() == (nearest is path) or not os.access(nearest, os.W_OK):
        raise AriadneError(
            "USAGE", f"{flag} must name a file that can be written.", value=str(path)
        )
    return str(path)


def write_copy(path: Path, content: bytes) -> None:
    """Write in place, since the path may be a file that CI has opened, or a device."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def write_ci_files(batch: BatchView) -> None:
    """Copy a benchmark's JUnit XML and Markdown to where it was asked to put them."""
    if settings := batch.record.measurement:
        folder = batch.store.batches / batch.batch_id
        for name, target in ((_JUNIT, settings.junit), (_MARKDOWN, settings.markdown)):
            if target:
                write_copy(batch.store.root / target, (folder / name).read_bytes())


def _write_benchmark(batch: BatchView, page: Path) -> None:
    from ariadne_kit.reports.benchmark.ci import junit_xml, markdown_summary
    from ariadne_kit.reports.benchmark.page import write_benchmark_page
    from ariadne_kit.views.benchmark import remarks

    answer, folder = batch.answer, batch.store.batches / batch.batch_id
    assert answer is not None
    source = f"Batch {batch.batch_id}, Ariadne {batch.record.ariadne_version}"
    summary = markdown_summary(answer.reliability, answer.gates, remarks(answer), source)
    write_atomic(folder / _MARKDOWN, summary.encode(), sync=False)
    write_atomic(folder / _JUNIT, junit_xml(answer), sync=False)
    write_benchmark_page(batch, answer, page)


def compare_benchmarks(
    history: History,
    baseline: str,
    candidate: str,
    *,
    gated: bool,
    markdown: Path | None,
    margin: float | None = None,
    require_no_worse: bool = False,
) -> BenchmarkContrast:
    """Hold one benchmark against another, each named as BATCH or BATCH:AGENT."""
    from ariadne_kit.benchmark.across_batches import contrast, read_side
    from ariadne_kit.benchmark.gates import (
        any_failed,
        no_worse_gate,
        regression_gate,
        require_enough_tasks,
    )
    from ariadne_kit.reports.benchmark.ci import markdown_summary
    from ariadne_kit.views.benchmark import Figures

    old, new = read_side(history, baseline), read_side(history, candidate)
    reliability, shared_tasks, warnings = contrast(old, new, margin)
    if gated:
        require_enough_tasks(shared_tasks, len(reliability.comparisons))
    gates = [regression_gate(each) for each in reliability.comparisons if gated]
    gates += (no_worse_gate(each) for each in reliability.comparisons if require_no_worse)
    ids = {"baseline": old.started.batch_id, "candidate": new.started.batch_id}
    title = f"Batch {ids['candidate']} against batch {ids['baseline']}"
    if markdown:
        write_copy(markdown, markdown_summary(reliability, gates, warnings, title).encode())
    found = {"reliability": reliability, "gates": gates, "warnings": warnings}
    undecided = ExitCode.UNFINISHED if any(g.status == "undecided" for g in gates) else ExitCode.OK
    return BenchmarkContrast(
        title,
        Figures(reliability, gates, warnings),
        {"kind": "comparison", "schemaVersion": 1, **ids, **found},
        ExitCode.GATE if any_failed(gates) else undecided,
    )
