"""How `ariadnet check`, `solve` and `sweep` show their results."""

from collections.abc import Mapping
from pathlib import Path

from ariadne_kit.solver import (
    CheckReport,
    Graph,
    Options,
    Solution,
    Value,
    alike,
    by_stem,
    stem,
    warnings_of,
)
from ariadne_kit.text import counted, listed

from .table import format_csv, format_table
from .terminal import terminal

_WIDEST_ALIGNED = 60
_SHORT_ARRAY = 12


def report_json(path: Path, report: CheckReport) -> dict[str, object]:
    failures = [
        {"test": f.number, "line": f.test.line, "problems": f.problems} for f in report.failures
    ]
    return {
        "path": str(path),
        "ok": report.ok,
        "tests": report.tests,
        "failures": failures,
        "warnings": report.warnings,
    }


def print_report(path: Path, report: CheckReport) -> None:
    tests = counted(report.tests, "test")
    if not report.ok:
        terminal.print(f"FAILED  {path}: {len(report.failures)} of {tests}")
    elif not terminal.quiet:
        terminal.print(f"ok      {path}: {tests}")
    for failure in report.failures:
        title = f" ({failure.test.name})" if failure.test.name else ""
        for problem in failure.problems:
            terminal.print(f"  {path}:{failure.test.line}: test {failure.number}{title}: {problem}")
    for warning in report.warnings:
        terminal.warn(f"{path}: {warning}")


def print_solution(
    graph: Graph,
    solution: Solution,
    explanations: Mapping[str, str],
    options: Mapping[str, Options],
) -> None:
    if terminal.json:
        sets = {name: {"options": list(o), "truncated": o.truncated} for name, o in options.items()}
        extras = {key: part for key, part in (("explain", explanations), ("missing", sets)) if part}
        terminal.print_json({**solution.to_json(), **extras})
        return
    sections = [
        _values(graph, solution),
        "\n".join([*(f"warning: {each}" for each in solution.warnings), *_remarks(solution)]),
        *explanations.values(),
        *(_options(name, sets, name in solution) for name, sets in options.items()),
    ]
    terminal.print("\n\n".join(filter(None, sections)))


def _remarks(solution: Solution) -> list[str]:
    remarks = []
    for shown, rest in alike(solution.issues):
        remarks += [f"{issue.kind}: {issue.message}" for issue in shown]
        if rest:
            remarks.append(f"… and {rest:,} more like these")
    reasons = dict.fromkeys(solution.undetermined.values())
    return remarks + [f"undetermined: {why}" for why in reasons]


def _values(graph: Graph, solution: Solution) -> str:
    rows, records = [], solution.records
    for variable, names in by_stem(records).items():
        unit = graph.variables[variable].unit or ""
        if variable in solution:
            texts = {f"{variable} = {_text(solution[variable])}": names}
        elif len(names) <= _SHORT_ARRAY:
            texts = {f"{name} = {_text(solution[name])}": [name] for name in names}
        else:
            known = [solution[name] for name in names]
            texts = {f"{names[0]} … {names[-1]}, in part = {_text(known)}": names}
        rows += [
            (f"{text} {unit}".rstrip(), [records[n] for n in of]) for text, of in texts.items()
        ]
    width = min(max((len(left) for left, _ in rows), default=0), _WIDEST_ALIGNED)
    lines = [f"{left:<{width}}  ({_origin(values)})" for left, values in rows]
    if solution.unknown:
        groups = by_stem(solution.unknown).values()
        lines.append(f"unknown: {', '.join(listed(names, 4) for names in groups)}")
    return "\n".join(lines)


def _text(value: object, digits: int = 15) -> str:
    if isinstance(value, list):
        if len(value) <= (3 if isinstance(value[0], list) else _SHORT_ARRAY):
            return f"[{', '.join(_text(each, 6) for each in value)}]"
        count = counted(len(value), "row" if isinstance(value[0], list) else "value")
        return f"[{_text(value[0], 6)}, {_text(value[1], 6)}, … {_text(value[-1], 6)}; {count}]"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)


def _origin(values: list[Value]) -> str:
    # Values that were found together share one list of relations.
    lists = {id(value.via): value.via for value in values}.values()
    groups = by_stem(id for via in lists for id in via)
    relations = [ids[0] if len(ids) == 1 else name for name, ids in groups.items()]
    origins = [*dict.fromkeys(value.source for value in values if not value.via)]
    origins += [f"from {listed(relations, 4)}"] if relations else []
    if not all(value.proved for value in values):
        origins.append("not proved unique")
    return "; ".join(origins)


def print_sweep(graph: Graph, names: list[str], solutions: list[Solution], *, as_csv: bool) -> None:
    """The first of `names` is the one that varies."""
    if terminal.json:
        terminal.print_json({"name": names[0], "solutions": [each.to_json() for each in solutions]})
        return
    units = (graph.variables[stem(name).strip()].unit for name in names)
    header = [f"{name} ({unit})" if unit else name for name, unit in zip(names, units, strict=True)]
    rows = [[solution.get(name) for name in names] for solution in solutions]
    notes = [_notes(solution, names) for solution in solutions]
    if as_csv:
        cells = [[c if not isinstance(c, bool) else _text(c) for c in row] for row in rows]
    else:
        cells = [[c if c is None else _text(c, 10) for c in row] for row in rows]
    if as_csv or any(notes):
        header.append("notes")
        cells = [[*row, "; ".join(note)] for row, note in zip(cells, notes, strict=True)]
    terminal.print((format_csv if as_csv else format_table)(header, cells).removesuffix("\n"))
    for warning in warnings_of(names[0], solutions):
        terminal.warn(warning)


def _notes(solution: Solution, names: list[str]) -> list[str]:
    shown = {*map(stem, names)}
    doubted = (stem(n) for n, value in solution.records.items() if not value.proved)
    unproved = [name for name in dict.fromkeys(doubted) if name in shown]
    notes = [f"not proved unique: {listed(unproved)}"] if unproved else []
    return notes + _remarks(solution)


def _options(name: str, options: Options, known: bool) -> str:
    if known:
        return f"{name} is already known."
    if not options:
        found = "were found to" if options.truncated else "would"
        return f"No inputs that may be asked for {found} give {name}."
    lines = [f"{name} needs one of:", *(f"  {', '.join(names)}" for names in options)]
    if options.truncated:
        lines.append("  … and perhaps others; the list was cut short")
    return "\n".join(lines)
