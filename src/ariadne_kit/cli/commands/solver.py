"""`ariadne solver`, which is also `ariadnet`."""

import re
import runpy
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from ariadne_kit import __version__, solver
from ariadne_kit.errors import AriadneError, ExitCode

from ..solver_views import print_report, print_solution, print_sweep, report_json
from ..terminal import terminal

_TESTS_FAILED = 1
_MAX_POINTS = 10_000
_QUANTITY = re.compile(
    r"([-+]?(?:\d{1,30}(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][-+]?\d{1,3})?+)\s*((?:[^\d,.].*)?)"
)

app = App(
    name="solver",
    help="Derive what follows from known values, by a graph of relations.",
    version=__version__,
)

GraphFile = Annotated[Path, Parameter(help="A graph file.")]
Functions = Annotated[
    Path | None, Parameter(help="A Python file to run, whose functions the graph's `fn:` may name.")
]
Names = Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())]


def _read_functions(path: Path | None) -> dict[str, Callable[..., object]]:
    if path is None:
        return {}
    try:
        with redirect_stdout(sys.stderr):  # Stdout may be JSON, or an MCP client's stream.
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


def _load(path: Path, functions: Path | None) -> solver.Graph:
    return solver.load(path, functions=_read_functions(functions))


@app.command(sort_key=0)
def check(graph: GraphFile, /, *more: Path, functions: Functions = None) -> int:
    """Validate graph files and run their tests.

    Exits 1 if a test fails, and 2 if a file is invalid.

    Parameters
    ----------
    more
        More graph files.
    """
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
        results.append(report_json(path, report))
        if not terminal.json:
            print_report(path, report)
    if terminal.json:
        terminal.print_json({"ok": not code, "graphs": results})
    return code


@app.command(sort_key=1)
def solve(
    graph: GraphFile,
    /,
    *values: str,
    explain: Names = None,
    missing: Names = None,
    functions: Functions = None,
) -> None:
    """Print everything that follows from some values.

    Parameters
    ----------
    values
        NAME=VALUE, such as R=6, V="12 mV", "u[0]=1" or "u=[1, 2, 3]".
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
    derived = [*solver.by_stem(name for name, each in solution.records.items() if each.via)]
    unknown = [*solver.by_stem(solution.unknown)]
    explanations = {name: session.explain(name) for name in _chosen(explain, derived)}
    options = {name: session.missing_for(name) for name in _chosen(missing, unknown)}
    print_solution(loaded, solution, explanations, options)


@app.command(sort_key=1)
def sweep(
    graph: GraphFile,
    name: str,
    /,
    *values: str,
    start: Annotated[str | None, Parameter(name="--from", allow_leading_hyphen=True)] = None,
    to: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    step: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    show: Names = None,
    csv: Annotated[bool, Parameter(negative=())] = False,
    functions: Functions = None,
) -> None:
    """Print what follows for each of several values of one input.

    Parameters
    ----------
    name
        The input to vary.
    values
        Its values, and NAME=VALUE for each input that stays the same.
    start
        The first of evenly spaced values, in place of a list.
    to
        The last of them.
    step
        Their spacing; by default, a tenth of the range.
    show
        The variables to print; by default, all the single values that are derived.
    csv
        Print CSV, with all the digits.
    """
    loaded, words = _load(graph, functions), (*values, *(w for w in show or () if "=" in w))
    tried = [word for word in words if "=" not in word]
    if (
        "=" in name
        or (start is None) != (to is None)
        or bool(tried) == (start is not None)
        or (step and tried)
    ):
        raise AriadneError(
            "USAGE",
            "A sweep takes the input to vary, and either its values or --from and --to.",
            correction="For example: ariadnet sweep loan.yaml years 10 20 30 principal=300000",
        )
    if start is not None and to is not None:
        tried = _evenly_spaced(start, to, step)
    session = loaded.session()
    fixed = _read_assignments(tuple(word for word in words if "=" in word))
    if name in fixed:
        raise AriadneError("USAGE", f"{name} is both varied and given.", correction="Give it once.")
    solutions = [session.update({**fixed, name: value}) for value in tried]
    shown = [word for word in show or () if "=" not in word]
    for each in shown:
        if each not in solutions[0]:
            session.explain(each)  # It refuses a name that the graph lacks.
    shown = shown or solver.results_of(solutions)
    print_sweep(loaded, [*dict.fromkeys([name, *shown])], solutions, as_csv=csv)


def _evenly_spaced(start: str, to: str, step: str | None) -> list[str]:
    """Worked out in fractions, so that 0.1 to 0.3 ends on 0.3. The three share one unit."""
    matches = [_QUANTITY.fullmatch(text.strip()) for text in (start, to, step or to)]
    units = {match[2] for match in matches if match}
    if not all(matches) or len(units) > 1:
        raise AriadneError(
            "USAGE", "--from, --to and --step are numbers, all with the same unit or with none."
        )
    first, last, gap = (Fraction(match[1]) for match in matches if match)
    gap = gap if step else (last - first) / 10
    count = (last - first) // gap if gap else -1
    if not 0 <= count < _MAX_POINTS:
        raise AriadneError(
            "USAGE", f"--step must lead from --from to --to in fewer than {_MAX_POINTS:,} steps."
        )
    return [f"{first + k * gap} {min(units)}".strip() for k in range(count + 1)]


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


@app.command(sort_key=2)
def tools(
    graph: GraphFile,
    /,
    *,
    format: Literal["anthropic", "openai"] = "anthropic",
    functions: Functions = None,
) -> None:
    """Print the tool definitions, as JSON.

    Parameters
    ----------
    format
        The API that they are for.
    """
    terminal.print_json(solver.Toolkit(_load(graph, functions)).definitions(format))


@app.command(sort_key=3)
def prompt(graph: GraphFile, /, *, functions: Functions = None) -> None:
    """Print the system prompt."""
    text = solver.Toolkit(_load(graph, functions)).system_prompt()
    if terminal.json:
        terminal.print_json({"prompt": text})
    else:
        terminal.print(text)


@app.command(sort_key=4)
def mcp(
    graph: GraphFile,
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
    transport
        How clients reach it.
    host
        The address to listen on. There is no authentication.
    port
        The port to listen on; 0 takes any that is free.
    store
        A SQLite file to keep sessions in, which other servers may share.
    """
    import trio

    loaded = _load(graph, functions)
    server = solver.create_server(loaded, None if store is None else solver.SQLiteStore(store))
    # A read of stdin cannot be interrupted, and there is nothing to save: workers end with us.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    http = partial(solver.serve_http, host=host, port=port, on_ready=partial(_announce, host))
    trio.run(solver.serve_stdio if transport == "stdio" else http, server)


def _announce(host: str, url: str) -> None:
    if terminal.json:
        terminal.print_json({"url": url})
        sys.stdout.flush()
    terminal.note(f"Serving MCP at {url}")
    if host not in ("localhost", "::1") and not host.startswith("127."):
        terminal.warn("Anyone who can reach this address can read and change its sessions.")
