"""A graph as an SVG picture, for notebooks."""

from html import escape

from headrace._engine.plan.graph import Node, Partitioning, with_ancestors

_WIDTH, _HEIGHT, _GAP_X, _GAP_Y = 150, 36, 56, 16
_MAX_LETTERS = 20


def as_svg(last_nodes: list[Node]) -> str:
    """All that leads to these nodes, from left to right, in the page's own text colour."""
    places: dict[Node, tuple[int, int]] = {}
    heights: dict[int, int] = {}
    lines, boxes = [], []
    for node in with_ancestors(last_nodes):
        if node.part_of in places:
            places[node] = places[node.part_of]
            continue
        x = max((places[each.node][0] + _WIDTH + _GAP_X for each in node.origins), default=1)
        y = heights[x] = heights.get(x, 1 - _HEIGHT - _GAP_Y) + _HEIGHT + _GAP_Y
        places[node] = x, y
        boxes.append(_box(node.name, x, y))
        for origin in node.origins:
            how = origin.partitioning or Partitioning.FORWARD
            label = (
                origin.tag.tag_id if origin.tag else how.value * (how is not Partitioning.FORWARD)
            )
            lines.append(_line(places[origin.node], (x, y), label))
    width, height = max(heights) + _WIDTH + 1, max(heights.values()) + _HEIGHT + 1
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        'style="max-width:100%" font-family="sans-serif" text-anchor="middle" '
        f'fill="currentColor">{"".join(lines + boxes)}</svg>'
    )


def _box(name: str, x: int, y: int) -> str:
    short = name if len(name) <= _MAX_LETTERS else f"{name[: _MAX_LETTERS - 1]}…"
    return (
        f'<g><title>{escape(name)}</title><rect x="{x}" y="{y}" width="{_WIDTH}" '
        f'height="{_HEIGHT}" rx="8" fill="#0e8fa3" fill-opacity=".12" stroke="#0e8fa3"/>'
        f'<text x="{x + _WIDTH / 2}" y="{y + 23}" font-size="13">{escape(short)}</text></g>'
    )


def _line(start: tuple[int, int], end: tuple[int, int], label: str) -> str:
    x1, y1, x2, y2 = start[0] + _WIDTH, start[1] + _HEIGHT / 2, end[0], end[1] + _HEIGHT / 2
    middle = x2 - _GAP_X / 2
    return (
        f'<path d="M{x1} {y1}C{middle} {y1} {middle} {y2} {x2} {y2}m-5 -4l5 4l-5 4" fill="none" '
        f'stroke="#888"/><text x="{middle}" y="{(y1 + y2) / 2 - 6}" font-size="10">'
        f"{escape(label)}</text>"
    )
