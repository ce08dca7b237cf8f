"""Lays out the task graph, with dependencies running from left to right."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, islice, pairwise

from msgspec import Struct

from ariadne_kit.views.batch import TaskView

# Past this many, each task is a square on a map, and only the failures' surroundings are drawn.
MOST_NODES = 60
_MOST_AROUND_TROUBLE = 24
_MOST_NEIGHBOURS = 4
_MOST_MAP_LEVELS = 12

_HEIGHT, _ROW_GAP, _COLUMN_GAP, _LANE = 46, 12, 44, 6
_LEAST_WIDTH, _LONGEST_LABEL = 164, 26


class GraphNode(Struct, eq=False):
    """A task's box, or with no `row` the place where an edge passes through a column."""

    row: TaskView | None
    column: int
    x: int = 0
    width: int = 0
    y: float = 0
    """Of its middle."""
    before: list["GraphNode"] = []
    after: list["GraphNode"] = []

    @property
    def height(self) -> int:
        return _HEIGHT if self.row else _LANE


class Drawing(Struct, frozen=True):
    width: int
    height: int
    nodes: list[GraphNode]
    edges: list[tuple[str, bool]]
    """A path, and whether a failure stopped what it leads to."""


class GraphLayout(Struct, frozen=True):
    drawing: Drawing | None
    loose: Sequence[TaskView]
    """Tasks of a small graph that have no edges, where they are the majority."""
    levels: list[tuple[str, list[TaskView]]]
    """The map of a large graph."""


def draw_graph(rows: Sequence[TaskView]) -> GraphLayout:
    if len(rows) > MOST_NODES:
        return GraphLayout(_draw(_around_trouble(rows)), (), _map(rows))
    linked = [row for row in rows if row.needs or row.dependents]
    loose = [row for row in rows if not (row.needs or row.dependents)]
    if len(loose) > len(linked):
        return GraphLayout(_draw(linked), loose, [])
    return GraphLayout(_draw(linked, loose), (), [])


def _levels(rows: Sequence[TaskView]) -> dict[TaskView, int]:
    levels: dict[TaskView, int] = {}
    for row in rows:
        levels[row] = max((levels[each] + 1 for each in row.needs if each in levels), default=0)
    return levels


def _map(rows: Sequence[TaskView]) -> list[tuple[str, list[TaskView]]]:
    levels = _levels(rows)
    depth = max(levels.values()) + 1
    span = -(-depth // _MOST_MAP_LEVELS)
    bands: list[list[TaskView]] = [[] for _ in range(0, depth, span)]
    for row in rows:
        bands[levels[row] // span].append(row)

    def title(first: int) -> str:
        last = min(first + span - 1, depth)
        return f"Level {first}" if first == last else f"Levels {first:,} to {last:,}"

    return [(title(number * span + 1), band) for number, band in enumerate(bands)]


def _around_trouble(rows: Sequence[TaskView]) -> list[TaskView]:
    near: set[TaskView] = set()
    for row in rows:
        if row.is_trouble and (row.needs or row.dependents) and len(near) < _MOST_AROUND_TROUBLE:
            near.update((row, *row.needs[:_MOST_NEIGHBOURS], *row.dependents[:_MOST_NEIGHBOURS]))
    return [row for row in rows if row in near]


def _draw(rows: Sequence[TaskView], loose: Sequence[TaskView] = ()) -> Drawing | None:
    """The `loose` tasks fill a grid below the others."""
    if not rows:
        return None
    boxes = {row: GraphNode(row, level) for row, level in _levels(rows).items()}
    routes = [_route(boxes[needed], boxes[row]) for needed, row in _direct_edges(rows)]
    columns = max(box.column for box in boxes.values()) + 1
    grid = [GraphNode(row, number % columns) for number, row in enumerate(loose)]
    nodes, widths = [*boxes.values(), *grid], [_LEAST_WIDTH] * columns
    for row, box in zip((*rows, *loose), nodes, strict=True):
        widths[box.column] = max(widths[box.column], 28 + 8 * min(len(row.label), _LONGEST_LABEL))
    lefts = list(accumulate((width + _COLUMN_GAP for width in widths), initial=2))
    top = 2.0
    for group in _connected(list(boxes.values())):
        top = _arrange(group, top) + 2 * _ROW_GAP
        for node in group:
            node.x, node.width = lefts[node.column], widths[node.column]
    for number, node in enumerate(grid):
        node.x, node.width = lefts[node.column], widths[node.column]
        node.y = top + _HEIGHT / 2 + number // columns * (_HEIGHT + _ROW_GAP)
    edges = [(_path(route), _is_stopped(route[0].row, route[-1].row)) for route in routes]
    bottom = max(top - 2 * _ROW_GAP, nodes[-1].y + _HEIGHT / 2)
    return Drawing(lefts[-1] - _COLUMN_GAP + 2, round(bottom) + 2, nodes, edges)


def _is_stopped(needed: TaskView | None, row: TaskView | None) -> bool:
    return bool(needed and row and row.task.state == "blocked" and needed.tone != "good")


def _direct_edges(rows: Sequence[TaskView]) -> Iterator[tuple[TaskView, TaskView]]:
    """Without those that a longer path implies: a task sees all of its ancestors anyway."""
    ancestors: dict[TaskView, set[TaskView]] = {}
    for row in rows:
        needs = [each for each in row.needs if each in ancestors]
        implied = set().union(*(ancestors[each] for each in needs))
        ancestors[row] = implied.union(needs)
        yield from ((each, row) for each in needs if each not in implied)


def _route(start: GraphNode, end: GraphNode) -> list[GraphNode]:
    route = [
        start,
        *(GraphNode(None, column) for column in range(start.column + 1, end.column)),
        end,
    ]
    for left, right in pairwise(route):
        left.after.append(right)
        right.before.append(left)
    return route


def _connected(nodes: list[GraphNode]) -> Iterator[list[GraphNode]]:
    seen: set[GraphNode] = set()
    for first in nodes:
        group, stack = [], [first]
        while stack:
            if (node := stack.pop()) not in seen:
                seen.add(node)
                group.append(node)
                stack += reversed(node.before + node.after)
        if group:
            yield group


def _arrange(group: list[GraphNode], top: float) -> float:
    """Sweep to and fro, moving each node towards its neighbours. Returns the bottom."""
    numbers = sorted({node.column for node in group})
    columns = [[node for node in group if node.column == number] for number in numbers]
    for column in columns:
        _settle(column)
    for forwards in (True, False, True, False, True):
        for column in islice(columns if forwards else reversed(columns), 1, None):
            for node in column:
                if neighbours := node.before if forwards else node.after:
                    node.y = _mean([each.y for each in neighbours])
            _settle(column)
    shift = top - min(node.y - node.height / 2 for node in group)
    for node in group:
        node.y = round(node.y + shift)
    return max(node.y + node.height / 2 for node in group)


def _settle(column: list[GraphNode]) -> None:
    """Part overlapping nodes while moving them as little as can be (pool adjacent violators)."""
    column.sort(key=lambda node: node.y)
    offsets = [0.0]
    for upper, lower in pairwise(column):
        offsets.append(offsets[-1] + (upper.height + lower.height) / 2 + _ROW_GAP)
    pools: list[list[float]] = []
    for node, offset in zip(column, offsets, strict=True):
        pools.append([node.y - offset])
        while len(pools) > 1 and _mean(pools[-2]) > _mean(pools[-1]):
            pools[-2:] = [pools[-2] + pools[-1]]
    bases = (base for pool in pools for base in [_mean(pool)] * len(pool))
    for node, offset, base in zip(column, offsets, bases, strict=True):
        node.y = base + offset


def _path(route: list[GraphNode]) -> str:
    steps = [f"M{route[0].x + route[0].width} {route[0].y}"]
    for left, right in pairwise(route):
        bend = right.x - _COLUMN_GAP // 2
        # The last stretch is straight, and stops short, for the arrowhead.
        steps.append(f"C{bend} {left.y} {bend - 4} {right.y} {right.x - 7} {right.y}")
        steps.append(f"H{right.x - 2 if right.row else right.x + right.width}")
    return "".join(steps)


def _mean(values: Sequence[float]) -> float:
    """Every `run` draws a graph, and `statistics` is slow to import."""
    return sum(values) / len(values)
