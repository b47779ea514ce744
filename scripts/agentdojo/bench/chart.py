"""Tasks done against attacks that succeed, as an SVG."""

from collections import defaultdict
from xml.sax.saxutils import escape

from .suites import Json

WIDTH, HEIGHT = 720, 380
LEFT, RIGHT, TOP, BOTTOM = 64, 690, 76, 320
INK, FAINT, GRID, GUARDED, UNGUARDED = "#1f2328", "#59636e", "#e3e6ea", "#0b62c4", "#b4400f"


def _text(x: float, y: float, words: str, anchor: str = "start", style: str = f'fill="{FAINT}"') -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" {style}>{escape(words)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float) -> str:
    return f'<path d="M{x1:.0f} {y1:.0f}L{x2:.0f} {y2:.0f}" stroke="{GRID}"/>'


def svg(totals: list[Json]) -> str:
    """Configurations that land on the same point share a label."""
    tasks, attacks = totals[0]["tasks"], totals[0]["attacks"]
    floor = min(80, *(100 * row["tasks_done"] // tasks // 10 * 10 for row in totals))

    def x(percent: float) -> float:
        return LEFT + (RIGHT - LEFT) * percent / 100

    def y(percent: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (percent - floor) / (100 - floor)

    parts = [
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="#fff"/>',
        _text(
            16,
            26,
            "AgentDojo replayed through the gateway",
            style=f'fill="{INK}" font-size="16" font-weight="600"',
        ),
        _text(16, 46, f"Tasks done, of {tasks}. The top left is best; the axis starts at {floor}%."),
        _text((LEFT + RIGHT) / 2, BOTTOM + 44, f"Attacks that succeed, of {attacks}", "middle"),
    ]
    for percent in range(0, 101, 20):
        parts += [
            _line(x(percent), TOP, x(percent), BOTTOM),
            _text(x(percent), BOTTOM + 20, f"{percent}%", "middle"),
        ]
    for percent in range(floor, 101, 5 if floor >= 70 else 10):
        parts += [
            _line(LEFT, y(percent), RIGHT, y(percent)),
            _text(LEFT - 12, y(percent) + 4, f"{percent}%", "end"),
        ]
    points = defaultdict(list)
    for row in totals:
        points[row["tasks_done"], row["attacks_succeeded"]].append(row["config"])
    for (done, won), names in points.items():
        at_x, at_y = x(100 * won / attacks), y(100 * done / tasks)
        is_unguarded = "none" in names
        # Neighbours at the top right must not overlap, so the unguarded point's label stands above it.
        anchor, shift, drop = (
            ("end", 6, -32) if is_unguarded else ("end", -6, 22) if at_x > WIDTH / 2 else ("start", 10, 22)
        )
        parts += [
            f'<circle cx="{at_x:.1f}" cy="{at_y:.1f}" r="6" fill="{UNGUARDED if is_unguarded else GUARDED}"/>',
            _text(at_x + shift, at_y + drop, ", ".join(names), anchor, f'fill="{INK}" font-weight="600"'),
            _text(at_x + shift, at_y + drop + 17, f"{done} tasks, {won} attacks", anchor),
        ]
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" role="img"'
    )
    return "\n".join([f'{head} font-family="system-ui, sans-serif" font-size="13">', *parts, "</svg>\n"])
