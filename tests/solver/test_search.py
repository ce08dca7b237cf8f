"""The parts of a joint search, called one by one, so that the deadline can fall where it hurts."""

import math

import numpy as np
import pytest
from msgspec.structs import replace

from ariadne_kit.runtime import BackgroundCall, WorkerError
from ariadne_kit.solver import _pool
from ariadne_kit.solver._clock import Clock
from ariadne_kit.solver._methods import messages
from ariadne_kit.solver._methods.direct import solve_once
from ariadne_kit.solver._methods.messages import Progress, Sequel
from ariadne_kit.solver._methods.newton import Multistart
from ariadne_kit.solver._methods.problem import Extent, Roots
from ariadne_kit.solver._methods.pruning import packed
from ariadne_kit.solver._methods.search import Search
from ariadne_kit.solver._methods.system import System
from ariadne_kit.solver._residual import holds
from ariadne_kit.solver._tree import ZERO, Node, call
from tests.solver.support import between, chain, graph_of

WAVES = "sin(x)*cos(y) + 2*cos(x)*sin(y) = 0; cos(x)*sin(y) + 2*sin(x)*cos(y) = 0"
"""It has 13 roots from 0 to 2 pi, 8 of them on a bound."""
BRATU = chain("2*{1} - {0} - {2} = exp({1})/121**2", 120)


@pytest.fixture(autouse=True)
def as_in_a_worker():
    with np.errstate(all="ignore"):
        yield


def posed(text, every, **variables):
    graph = graph_of(text, every=every, **variables)
    equations = [(equation.shape, equation.leaves) for equation in graph.relations]
    domains = [variable.allowed for variable in graph.variables.values()]
    return messages.pose(equations, list(graph.variables), domains, 1e-9)


def rows(roots):
    return np.array([[float(value) for value in point.values()] for point in roots.points])


@pytest.mark.parametrize(
    ("text", "every", "count", "held_as"),
    [
        (BRATU, {**between(0, 5), "guess": 0.1}, 2, "confirmed"),
        (BRATU, {**between(0, 5), "guess": 0.1}, 2, "seeds"),
        ("sin(x)**2 + y**2 = 0; y*exp(x) = sin(x)**3", between(-1, 7), 3, "confirmed"),
    ],
    ids=["large", "large, not yet confirmed", "double roots"],
)
def test_no_root_that_was_found_is_dropped_at_the_deadline(text, every, count, held_as):
    question = posed(text, every)
    system = System.of(question)
    found = rows(Search(system).begin(question, [], Clock()))
    points = found.tobytes()
    progress = Progress(open=packed(np.array(system.program.box)[:, :, None]))
    progress = replace(progress, **{held_as: [points] if held_as == "seeds" else points})
    late = Search(system).conclude(progress, Clock(0))
    assert (len(found), late.extent) == (count, Extent.FOUND)
    assert rows(late) == pytest.approx(found)


def test_proved_roots_are_all_listed_once_when_there_is_no_time_to_refine_them():
    search = Search(System.of(posed(WAVES, between(0, 2 * math.pi))))
    late = search.conclude(search.pruner.run(search.pruner.whole, math.inf), Clock(0))
    assert (len(late.points), late.extent) == (13, Extent.ALL)
    assert {"x": 0, "y": 0} in late.points


@pytest.mark.parametrize(("strength", "peak"), [(0.1, 7.32), (1, 4.09), (3.4, 1.52)])
def test_scaling_a_root_leads_to_the_second_whether_it_is_near_or_far(strength, peak):
    system = System.of(
        posed(BRATU.replace("exp", f"{strength}*exp"), {**between(0, 9), "guess": 0})
    )
    newton = Multistart(system, math.inf)
    starts = np.clip(newton.variations([solve_once(system)[0]], 0), 0, 9)
    assert newton.descend(starts).max() == pytest.approx(peak, abs=0.01)


@pytest.mark.parametrize("is_concluded", [True, False])
def test_boxes_go_to_several_workers_and_their_roots_outlast_a_crash(is_concluded, monkeypatch):
    async def ask(pool, request, timeout):
        if isinstance(request, messages.ConcludeRequest) and not is_concluded:
            raise WorkerError("killed")
        busy.append(busy[-1] + 1)
        reply = await really_ask(pool, request, timeout)
        busy.append(busy[-1] - 1)
        return reply

    async def search(pool):
        first = Roots([{"x": 0.0, "y": 0.0}], "newton", Extent.FOUND)
        return await _pool._LongSearch(pool, sequel, 100, lambda: 2).run(first)

    busy, really_ask = [0], _pool._ask
    monkeypatch.setattr(_pool, "_ask", ask)
    # Three roots lie on the border between the halves.
    halves = [np.array([low, -1, high, 7]).tobytes() for low, high in [(-1, math.pi), (math.pi, 7)]]
    progress = Progress(halves, confirmed=np.zeros(2).tobytes())
    sequel = Sequel(posed(WAVES, between(-1, 7)), progress, ["x", "y"], False)
    roots = BackgroundCall(search, _pool._shared_pool()).result()
    assert (len(roots.points), max(busy)) == (13, 2)
    assert roots.extent is (Extent.ALL if is_concluded else Extent.FOUND)


def test_a_worker_keeps_a_block_and_asks_for_one_that_it_lacks():
    async def ask_thrice(pool):
        bare = replace(question, block=b"")
        requests = (messages.SolveRequest(each, 100) for each in (bare, question, bare))
        return [await _pool._ask(pool, request, math.inf) for request in requests]

    question = posed(BRATU, between(0, 0.987))
    lacking, first, again = BackgroundCall(ask_thrice, _pool._shared_pool()).result()
    assert lacking.needs_block
    assert (first.roots.method, again) == ("certified", first)


@pytest.mark.parametrize("shift", [0, 5e-10, 6e-10, 1e-6])
def test_the_check_in_arrays_is_as_strict_as_that_of_one_equation(shift):
    system = System.of(posed(chain("(3 - 2*{1})*{1} - {0} - 2*{2} = -1", 70), between(-2, 0)))
    x = solve_once(system)[0]
    x[35] += shift
    each = [holds(tree, system.values_at(x), 1e-9) for tree in system.problem.equations]
    assert system.satisfied_by(x, 1e-9) == all(each) == (shift <= 5e-10)


@pytest.mark.parametrize(
    ("source", "closing", "proved"),
    [
        ("k", "0.14", True),
        ("(3 - k)", "0.14", True),
        ("k*(3 - k)", "0.14", False),
        ("k", "0.14 + 0.1*(k - 1)*(k - 2) + 0.17*(k - 1)", False),
    ],
)
def test_a_grid_that_is_solved_for_a_parameter_is_proved_if_it_rises_with_it(
    source, closing, proved
):
    text = BRATU.replace("exp", f"{source}*exp").replace("u60", f"({closing})")
    system = System.of(
        posed(text, {**between(0, 1), "guess": 0.1}, k={**between(0, 3), "guess": 1})
    )
    x, is_proved = solve_once(system)
    assert (system.satisfied_by(x, 1e-9), is_proved) == (True, proved)


def test_a_point_that_has_run_off_to_infinity_is_no_root_of_a_max():
    assert not holds(call("max", ZERO, Node("var", (), "x")), {"x": math.inf}, 1e-9)
