"""Small line charts side by side, as SVG."""

import math

WIDTH, HEIGHT = 380, 250
LEFT, RIGHT, TOP, BOTTOM = 44, 366, 32, 212
TICK = 0.1
# A thin line on a broad one, so that both show where they coincide.
STROKES = ['stroke="#f0b070" stroke-width="6"', 'stroke="#17407a" stroke-width="1.5"']


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def chart(title: str, curves: dict[str, list[float]]) -> list[str]:
    """Two curves, with a value for each step."""
    values = [value for curve in curves.values() for value in curve]
    low, high, steps = math.floor(min(values) / TICK), math.ceil(max(values) / TICK), len(values) // len(curves)

    def x(step: int) -> float:
        return LEFT + (RIGHT - LEFT) * (step - 1) / (steps - 1)

    def y(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (value / TICK - low) / (high - low)

    parts = [text(LEFT, TOP - 12, title, "start"), text((LEFT + RIGHT) / 2, HEIGHT - 6, "step")]
    for value in (tick * TICK for tick in range(low, high + 1)):
        parts.append(f'<path d="M{LEFT} {y(value):.1f}H{RIGHT}" stroke="#e2e2e2"/>')
        parts.append(text(LEFT - 8, y(value) + 4, f"{value:.1f}", "end"))
    parts += [text(x(step), BOTTOM + 16, str(step)) for step in (1, *range(5, steps + 1, 5))]
    for at, ((name, curve), stroke) in enumerate(zip(curves.items(), STROKES, strict=True)):
        points = " ".join(f"{x(step):.1f},{y(value):.1f}" for step, value in enumerate(curve, 1))
        parts.append(f'<polyline points="{points}" fill="none" stroke-linejoin="round" {stroke}/>')
        key = RIGHT - 135 + 65 * at
        parts += [f'<path d="M{key} {TOP - 16}h18" {stroke}/>', text(key + 23, TOP - 12, name, "start")]
    return parts


def line_charts(charts: dict[str, dict[str, list[float]]]) -> str:
    size = f'width="{WIDTH * len(charts)}" height="{HEIGHT}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">']
    lines.append(f'<rect {size} fill="white"/>')
    for at, (title, curves) in enumerate(charts.items()):
        lines += [f'<g transform="translate({at * WIDTH})">', *chart(title, curves), "</g>"]
    return "\n".join([*lines, "</svg>", ""])
