"""Large sparse systems beside CasADi, a Newton solver written for each, and an earlier release.

    python benchmarks/solver_sparse.py [--release PYTHON] [--sizes 1000 10000 100000]

It needs Linux and `pip install casadi`. PYTHON is an interpreter that has the release and psutil.
Each cell is a fresh process with one BLAS thread, and its figures are CPU seconds of the whole
process tree: loading, a first solve, and a solve with another input from the same guess. Imports
and the start of a worker are not counted. Ariadne's figures include its check and its proof; the
peers take one start, and check and prove nothing. Up to 10,000 equations Ariadne loads JSON text
(or YAML, with --yaml); 100,000 are more than a file may hold, and are built in code. "arrays" is
Ariadne again, on a YAML file of a few lines that has the same system as indexed relations.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import yaml

# The least and greatest value of each unknown, and the guess.
PROBLEMS = {"Bratu 1-D": (0, 1, 0.1), "Bratu 2-D": (0, 1, 0.1), "Broyden": (-2, 0, -1)}
INPUTS = (1, 1.1)
STAGES = ("load", "first solve", "next solve")


def cpu_seconds():
    threads = (
        path.read_text()
        for child in psutil.Process().children(recursive=True)
        for path in Path(f"/proc/{child.pid}/task").glob("*/schedstat")
    )
    below = sum(int(line.split()[0]) for line in threads) / 1e9
    return time.process_time() + below


def side(problem, size):
    return math.isqrt(size) if problem == "Bratu 2-D" else size


def equations(problem, size):
    width = side(problem, size)

    def neighbours(i):
        pairs = [(i - 1, i % width > 0), (i + 1, i % width < width - 1)]
        if problem == "Bratu 2-D":
            pairs += [(i - width, i >= width), (i + width, i + width < size)]
        return [f"u{j}" if inside else "0" for j, inside in pairs]

    if problem == "Broyden":
        return [
            "(3 - 2*u{0})*u{0} - {1} - 2*{2} + k = 0".format(i, *neighbours(i)) for i in range(size)
        ]
    middle, step = 4 if problem == "Bratu 2-D" else 2, 1 / (width + 1) ** 2
    return [
        f"{middle}*u{i} - {' - '.join(neighbours(i))} = k*{step}*exp(u{i})" for i in range(size)
    ]


def warm_up():
    """Imports what is needed, and starts a worker."""
    import ariadnet as an

    first = [an.Equation("a", "sin(x) + y**3 = 1"), an.Equation("b", "x**3 + exp(y) = 2")]
    patient = an.Settings(timeout=900)
    assert an.Graph(map(an.Variable, "xy"), first, settings=patient).session().solution
    an.loads("variables: {x: {}}")
    return an, patient


def with_arrays(problem, size, _):
    an, _ = warm_up()
    n, limits = side(problem, size), "min: {}, max: {}, guess: {}".format(*PROBLEMS[problem])
    if problem == "Bratu 2-D":
        shape, middle = [n + 2, n + 2], f"u[{size // 2 // n + 1}, {size // 2 % n + 1}]"
        inside, edge = f"range(1, {n + 1})", f"range(0, {n + 2}, {n + 1})"
        sides = "u[i-1, j] - u[i+1, j] - u[i, j-1] - u[i, j+1]"
        relations = {
            f"i in {inside} for j in {inside}": f"4*u[i, j] - {sides} = k/{n + 1}**2*exp(u[i, j])",
            f"i in {edge} for j in range({n + 2})": "u[i, j] = 0",
            f"i in {inside} for j in {edge}": "u[i, j] = 0",
        }
    else:
        shape, middle = n + 2, f"u[{size // 2 + 1}]"
        relations = {
            f"i in range(1, {n + 1})": "(3 - 2*u[i])*u[i] - u[i-1] - 2*u[i+1] + k = 0"
            if problem == "Broyden"
            else f"2*u[i] - u[i-1] - u[i+1] = k/{n + 1}**2*exp(u[i])",
            f"i in range(0, {n + 2}, {n + 1})": "u[i] = 0",
        }
    source = f"settings: {{timeout: 900}}\nvariables:\n  k:\n  u: {{shape: {shape}, {limits}}}\n"
    source += "relations:\n" + "".join(
        f"  - {{id: e{i}, kind: equation, for: '{loops}', expr: '{text}'}}\n"
        for i, (loops, text) in enumerate(relations.items())
    )
    yield
    session = an.loads(source).session()
    yield
    for k in INPUTS:
        solution = session.set("k", k)
        yield solution[middle]
    yield not solution.unknown and all(record.proved for record in solution.records.values())


def with_ariadne(problem, size, as_yaml):
    an, patient = warm_up()
    limits = dict(zip(("min", "max", "guess"), PROBLEMS[problem], strict=True))
    texts = equations(problem, size)
    file = {
        "settings": {"timeout": 900},
        "variables": {"k": {}} | {f"u{i}": dict(limits) for i in range(size)},
        "relations": [{"id": f"e{i}", "kind": "equation", "expr": t} for i, t in enumerate(texts)],
    }
    source = yaml.dump(file, Dumper=yaml.CDumper, sort_keys=False) if as_yaml else json.dumps(file)
    del file
    yield
    if size < 50_000:
        graph = an.loads(source)
    else:
        variables = [an.Variable("k"), *(an.Variable(f"u{i}", **limits) for i in range(size))]
        relations = [an.Equation(f"e{i}", text) for i, text in enumerate(texts)]
        graph = an.Graph(variables, relations, settings=patient)
    session = graph.session()
    yield
    for k in INPUTS:
        solution = session.set("k", k)
        yield solution[f"u{size // 2}"]
    yield all(record.proved for record in solution.records.values())


def linear_part(problem, size):
    """The matrix, and the factor of the exponential."""
    import scipy.sparse as sparse

    width = side(problem, size)
    stencil = [-1.0, 3.0, -2.0] if problem == "Broyden" else [-1.0, 2.0, -1.0]
    line = sparse.diags(stencil, [-1, 0, 1], (width, width))
    matrix = sparse.kronsum(line, line) if problem == "Bratu 2-D" else line
    return sparse.csc_matrix(matrix), 1 / (width + 1) ** 2


def with_casadi(problem, size, _):
    import casadi
    import scipy.sparse  # noqa: F401

    casadi.load_rootfinder("newton")
    yield
    matrix, step = linear_part(problem, size)
    u, k = casadi.MX.sym("u", size), casadi.MX.sym("k")
    rest = k - 2 * u * u if problem == "Broyden" else -k * step * casadi.exp(u)
    residual = casadi.Function("f", [u, k], [casadi.mtimes(casadi.DM(matrix), u) + rest])
    tolerance = 1e-10 if problem == "Broyden" else max(1e-10 * step, 5e-16)
    options = {"linear_solver": "qr", "line_search": False, "abstol": tolerance, "abstolStep": 1e-9}
    solver = casadi.rootfinder("solver", "newton", residual, options)
    guess = casadi.DM.ones(size) * PROBLEMS[problem][2]
    yield
    for value in INPUTS:
        yield float(solver(guess, value)[size // 2])


def by_hand(problem, size, _):
    import numpy as np
    from scipy.linalg import solve_banded
    from scipy.sparse import diags
    from scipy.sparse.linalg import splu

    yield
    matrix, step = linear_part(problem, size)
    bands = np.array(
        [np.r_[0, matrix.diagonal(1)], matrix.diagonal(), np.r_[matrix.diagonal(-1), 0]]
    )
    yield
    for k in INPUTS:
        u, change = np.full(size, float(PROBLEMS[problem][2])), np.ones(1)
        while abs(change).max() > 1e-7:
            rest = k - 2 * u * u if problem == "Broyden" else -k * step * np.exp(u)
            slopes, residual = -4 * u if problem == "Broyden" else rest, matrix @ u + rest
            if problem == "Bratu 2-D":
                change = splu((matrix + diags(slopes)).tocsc(), "MMD_AT_PLUS_A").solve(residual)
            else:
                jacobian = bands.copy()
                jacobian[1] += slopes
                change = solve_banded((1, 1), jacobian, residual)
            u -= change
        yield float(u[size // 2])


TOOLS = {
    "Ariadne": with_ariadne,
    "arrays": with_arrays,
    "release": with_ariadne,
    "CasADi": with_casadi,
    "by hand": by_hand,
}


def run_cell(tool, problem, size, as_yaml):
    stages, seconds = TOOLS[tool](problem, size, as_yaml), []
    next(stages)
    clock = cpu_seconds if TOOLS[tool] in (with_ariadne, with_arrays) else time.process_time
    for _ in STAGES:
        # Reading the clock has a cost of its own, which the first two readings measure.
        idle, before = clock(), clock()
        value = next(stages)
        seconds.append(clock() - before - (before - idle))
    print(json.dumps([seconds, value, next(stages, None)]))


def measure(python, rounds, *cell):
    """The least seconds of each stage, the middle value of the last solve, and its proof."""
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [python, __file__, "--cell", json.dumps(cell)]
    runs = [json.loads(subprocess.check_output(command, env=env)) for _ in range(rounds)]
    return [min(stage) for stage in zip(*(run[0] for run in runs), strict=True)], *runs[0][1:]


def compare(problem, size, options):
    seconds, values, met = {}, {}, []
    for tool in (tool for tool in TOOLS if tool != "release" or options.release):
        python = options.release if tool == "release" else sys.executable
        rounds = 3 if size < (5_000 if tool == "release" else 50_000) else 1
        seconds[tool], values[tool], proved = measure(
            python, rounds, tool, problem, size, options.yaml
        )
        figures = " / ".join(f"{each:.3g}" for each in seconds[tool])
        print(f"{problem}, {size:,}: {tool} {figures}{', proved' if proved else ''}", flush=True)
        assert proved or tool not in ("Ariadne", "arrays")
        assert math.isclose(values[tool], values["Ariadne"], rel_tol=1e-4), values

    def report(what, ratio, target):
        met.append(ratio >= target)
        print(f"  {'ok  ' if met[-1] else 'MISS'} {what}: {ratio:.3g}x (at least {target:g})")

    ours = seconds["Ariadne"]
    for index, target in enumerate((5, 15, 15) if options.release else ()):
        report(
            f"{STAGES[index]} against the release", seconds["release"][index] / ours[index], target
        )
    if problem != "Broyden" and size >= 10_000:
        ratio = sum(seconds["CasADi"][:2]) / sum(seconds["arrays"][:2])
        report("arrays, load and first solve against CasADi", ratio, 1)
    if problem == "Bratu 2-D" and size >= 10_000:
        report("next solve against CasADi", seconds["CasADi"][2] / ours[2], 1)
        report("next solve against the one by hand", seconds["by hand"][2] / ours[2], 0.5)
    return all(met)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", metavar="PYTHON")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1_000, 10_000, 100_000])
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--yaml", action="store_true", help="load the text as YAML")
    parser.add_argument("--cell", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.cell:
        return run_cell(*json.loads(options.cell))
    met = [
        compare(problem, round(size**0.5) ** 2 if problem == "Bratu 2-D" else size, options)
        for size in options.sizes
        for problem in options.problems
    ]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
