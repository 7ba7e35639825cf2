"""The geometry of a training curve. A plotting library would take minutes over hundreds of runs."""

from dataclasses import dataclass

from harness.leaderboard.charts import Points

LEFT, RIGHT, TOP, BOTTOM = 52, 310, 10, 130
MOST_POINTS = 400


@dataclass(frozen=True)
class Plot:
    lines: dict[str, Points]
    """In the picture's own coordinates."""
    steps: tuple[float, float]
    values: tuple[float, float]


def plot(lines: dict[str, Points]) -> Plot:
    steps, values = zip(*(point for points in lines.values() for point in points), strict=True)
    across, up = (min(steps), max(steps)), (min(values), max(values))
    placed = {
        name: [
            (_between(step, across, LEFT, RIGHT), _between(value, up, BOTTOM, TOP))
            for step, value in points[:: 1 + len(points) // MOST_POINTS]
        ]
        for name, points in lines.items()
    }
    return Plot(placed, across, up)


def _between(value: float, extent: tuple[float, float], start: float, end: float) -> float:
    low, high = extent
    return round(start + (end - start) * ((value - low) / (high - low) if high > low else 0.5), 1)
