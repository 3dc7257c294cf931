"""Small line charts side by side, as SVG."""

import math

WIDTH, HEIGHT = 380, 250
LEFT, RIGHT, TOP, BOTTOM = 44, 366, 32, 212
# A thin line on a broad one, so that both show where they coincide.
STROKES = ['stroke="#f0b070" stroke-width="6"', 'stroke="#17407a" stroke-width="1.5"']

# A value for some steps.
Curve = dict[int, float]


def ticks(least: float, most: float) -> list[float]:
    """At most about eight round values, which cover that range."""
    power = 10.0 ** math.floor(math.log10((most - least) / 8))
    gap = next(size * power for size in (1, 2, 5, 10) if (most - least) / (size * power) <= 8)
    return [at * gap for at in range(math.floor(least / gap), math.ceil(most / gap) + 1)]


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def chart(title: str, curves: dict[str, Curve]) -> list[str]:
    """Of two curves."""
    values = [value for curve in curves.values() for value in curve.values()]
    steps = [step for curve in curves.values() for step in curve]
    levels, marks = ticks(min(values), max(values)), ticks(0, max(steps))

    def x(step: float) -> float:
        return LEFT + (RIGHT - LEFT) * step / marks[-1]

    def y(value: float) -> float:
        return BOTTOM - (BOTTOM - TOP) * (value - levels[0]) / (levels[-1] - levels[0])

    parts = [text(LEFT, TOP - 12, title, "start"), text((LEFT + RIGHT) / 2, HEIGHT - 6, "step")]
    for value in levels:
        parts.append(f'<path d="M{LEFT} {y(value):.1f}H{RIGHT}" stroke="#e2e2e2"/>')
        parts.append(text(LEFT - 8, y(value) + 4, f"{value:g}", "end"))
    parts += [text(x(step), BOTTOM + 16, f"{step:g}") for step in marks]
    for at, ((name, curve), stroke) in enumerate(zip(curves.items(), STROKES, strict=True)):
        points = " ".join(f"{x(step):.1f},{y(value):.1f}" for step, value in curve.items())
        parts.append(f'<polyline points="{points}" fill="none" stroke-linejoin="round" {stroke}/>')
        key = RIGHT - 135 + 65 * at
        parts += [f'<path d="M{key} {TOP - 16}h18" {stroke}/>', text(key + 23, TOP - 12, name, "start")]
    return parts


def line_charts(charts: dict[str, dict[str, Curve]]) -> str:
    size = f'width="{WIDTH * len(charts)}" height="{HEIGHT}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">']
    lines.append(f'<rect {size} fill="white"/>')
    for at, (title, curves) in enumerate(charts.items()):
        lines += [f'<g transform="translate({at * WIDTH})">', *chart(title, curves), "</g>"]
    return "\n".join([*lines, "</svg>", ""])
