"""`ariadne solver`, which is also `ariadnet`."""

import runpy
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from ariadne_kit import __version__
from ariadne_kit.errors import AriadneError, ExitCode
from ariadne_kit.text import counted

from ._terminal import terminal

if TYPE_CHECKING:
    from ariadne_kit.solver import CheckReport, Graph, Options, Solution

_TESTS_FAILED = 1

app = App(
    name="solver",
    help="Derive what follows from known values, by a graph of relations.",
    version=__version__,
)

Functions = Annotated[
    Path | None, Parameter(help="A Python file to run, whose functions the graph's `fn:` may name.")
]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())]


def _read_functions(path: Path | None) -> dict[str, Callable[..., object]]:
    if path is None:
        return {}
    try:
        names = runpy.run_path(str(path))
    except Exception as error:
        message = f"The functions could not be loaded: {type(error).__name__}: {error}"
        raise AriadneError("FUNCTIONS_INVALID", message, source=str(path)) from None
    # Only what the file defines: a graph must not reach whatever that file happens to import.
    defined_here = names["__name__"]
    return {
        name: value
        for name, value in names.items()
        if callable(value) and getattr(value, "__module__", None) == defined_here
    }


def _load(path: Path, functions: Path | None) -> "Graph":
    from ariadne_kit.solver import load

    return load(path, functions=_read_functions(functions))


@app.command(sort_key=0)
def check(graph: Path, /, *more: Path, functions: Functions = None) -> int:
    """Validate graph files and run their tests.

    Exits 1 if a test fails, and 2 if a file is invalid.

    Parameters
    ----------
    graph
        A graph file.
    more
        More graph files.
    """
    from ariadne_kit import solver

    callables = _read_functions(functions)
    results: list[dict[str, object]] = []
    code = 0
    for path in (graph, *more):
        try:
            report = solver.check(solver.load(path, functions=callables))
        except AriadneError as error:
            if not more:
                raise
            code = ExitCode.USAGE
            results.append({"path": str(path), "ok": False, "error": error.to_json()})
            if not terminal.json:
                terminal.print(f"INVALID {path}\n  " + str(error).replace("\n", "\n  "))
            continue
        code = code or (0 if report.ok else _TESTS_FAILED)
        results.append(_report_json(path, report))
        if not terminal.json:
            _print_report(path, report)
    if terminal.json:
        terminal.print_json({"ok": not code, "graphs": results})
    return code


def _report_json(path: Path, report: "CheckReport") -> dict[str, object]:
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


def _print_report(path: Path, report: "CheckReport") -> None:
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


@app.command(sort_key=1)
def solve(
    graph: Path,
    /,
    *values: str,
    explain: Names = None,
    missing: Names = None,
    functions: Functions = None,
) -> None:
    """Print everything that follows from some values.

    Parameters
    ----------
    graph
        A graph file.
    values
        NAME=VALUE, such as R=6 or V="12 mV".
    explain
        Show how these variables were derived; with no name, all that were.
    missing
        Show which inputs these variables still need; with no name, every unknown one.
    """
    loaded = _load(graph, functions)
    session = loaded.session()
    # A list of names runs on into any values that follow it.
    trailing = [word for word in (*(explain or ()), *(missing or ())) if "=" in word]
    solution = session.update(_read_assignments((*values, *trailing)))
    derived = [name for name, record in solution.records.items() if record.via]
    explanations = {name: session.explain(name) for name in _chosen(explain, derived)}
    options = {name: session.missing_for(name) for name in _chosen(missing, solution.unknown)}
    if terminal.json:
        sets = {name: {"options": list(o), "truncated": o.truncated} for name, o in options.items()}
        extras = {key: part for key, part in (("explain", explanations), ("missing", sets)) if part}
        terminal.print_json({**solution.to_json(), **extras})
        return
    sections = [
        _describe_values(loaded, solution),
        "\n".join(f"{issue.kind}: {issue.message}" for issue in solution.issues),
        *explanations.values(),
        *(_describe_options(name, sets, name in solution) for name, sets in options.items()),
    ]
    terminal.print("\n\n".join(filter(None, sections)))


def _chosen(words: list[str] | None, everything: Sequence[str]) -> Sequence[str]:
    return () if words is None else [word for word in words if "=" not in word] or everything


def _read_assignments(arguments: tuple[str, ...]) -> dict[str, str]:
    values: dict[str, str] = {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        name = name.strip()
        if not equals or not name:
            raise AriadneError(
                "USAGE",
                "A value is written NAME=VALUE.",
                value=argument,
                correction='Put a value with spaces in quotes, as in V="12 mV".',
            )
        if name in values:
            raise AriadneError("USAGE", f"{name} is given twice.", correction="Give it once.")
        values[name] = value
    return values


def _describe_values(graph: "Graph", solution: "Solution") -> str:
    rows = []
    for name, record in solution.records.items():
        value = record.value
        text = f"{value:.15g}" if isinstance(value, float) else str(value)
        text = text.lower() if isinstance(value, bool) else text
        via = ", ".join(record.via) if len(record.via) <= 4 else f"{len(record.via)} equations"
        origin = f"from {via}" if via else record.source
        origin += "" if record.proved else "; not proved unique"
        rows.append((f"{name} = {text} {graph.variables[name].unit or ''}".rstrip(), origin))
    width = min(max((len(left) for left, _ in rows), default=0), 60)
    lines = [f"{left:<{width}}  ({origin})" for left, origin in rows]
    return "\n".join(lines + [f"unknown: {', '.join(solution.unknown)}"] * bool(solution.unknown))


def _describe_options(name: str, options: "Options", known: bool) -> str:
    if known:
        return f"{name} is already known."
    if not options:
        found = "were found to" if options.truncated else "would"
        return f"No inputs that may be asked for {found} give {name}."
    lines = [f"{name} needs one of:", *(f"  {', '.join(names)}" for names in options)]
    return "\n".join(lines + ["  … and perhaps others; the list was cut short"] * options.truncated)


@app.command(sort_key=2)
def tools(
    graph: Path,
    /,
    *,
    format: Literal["anthropic", "openai"] = "anthropic",
    functions: Functions = None,
) -> None:
    """Print the tool definitions, as JSON.

    Parameters
    ----------
    graph
        A graph file.
    format
        The API that they are for.
    """
    from ariadne_kit.solver import Toolkit

    terminal.print_json(Toolkit(_load(graph, functions)).definitions(format))


@app.command(sort_key=3)
def prompt(graph: Path, /, *, functions: Functions = None) -> None:
    """Print the system prompt.

    Parameters
    ----------
    graph
        A graph file.
    """
    from ariadne_kit.solver import Toolkit

    text = Toolkit(_load(graph, functions)).system_prompt()
    if terminal.json:
        terminal.print_json({"prompt": text})
    else:
        terminal.print(text)


@app.command(sort_key=4)
def mcp(
    graph: Path,
    /,
    *,
    transport: Literal["stdio", "streamable-http"] = "stdio",
    host: str = "127.0.0.1",
    port: int = 8000,
    store: Path | None = None,
    functions: Functions = None,
) -> None:
    """Run an MCP server.

    Parameters
    ----------
    graph
        A graph file.
    transport
        How clients reach it.
    host
        The address to listen on. There is no authentication.
    port
        The port to listen on; 0 takes any that is free.
    store
        A SQLite file to keep sessions in, which other servers may share.
    """
    loaded = _load(graph, functions)

    import trio

    from ariadne_kit.solver import SQLiteStore, create_server, serve_http, serve_stdio

    server = create_server(loaded, None if store is None else SQLiteStore(store))
    # A read of stdin cannot be interrupted, and there is nothing to save: workers end with us.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if transport == "stdio":
        trio.run(serve_stdio, server)
    else:
        trio.run(
            lambda: serve_http(
                server, host=host, port=port, on_ready=lambda url: _announce(host, url)
            )
        )


def _announce(host: str, url: str) -> None:
    if terminal.json:
        terminal.print_json({"url": url})
        sys.stdout.flush()
    terminal.note(f"Serving MCP at {url}")
    if host not in ("localhost", "::1") and not host.startswith("127."):
        terminal.warn("Anyone who can reach this address can read and change its sessions.")
