"""What a run's charts show, for the site and for figures."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import isfinite

from harness.runs.analysis.schema import Analyses, Matrix
from harness.runs.results.folder import RunFolder, read_log

Points = list[tuple[float, float]]

TRANSITIONS = {
    "agent_to_agent": ("From one reply's strategy to the next", "earlier", "later"),
    "reference/agent_to_agent": ("The same in the corpus", "earlier", "later"),
    "user_to_agent": ("From the user's act to the reply's strategy", "user", "reply"),
    "reference/user_to_agent": ("From the user's act to the corpus's strategy", "user", "reply"),
}
LEFT, RIGHT, TOP, BOTTOM = 70, 310, 10, 130  # the left margin has room for "-1.23e-08"
MOST_POINTS = 400


def curves(folder: RunFolder) -> dict[str, dict[str, Points]]:
    """By chart, then by line. A validation curve shares the chart of its training curve."""
    charts: defaultdict[str, defaultdict[str, Points]] = defaultdict(lambda: defaultdict(list))
    for log in folder.training_logs():
        phase = log.stem.partition("-")[2]
        for line in read_log(log):
            for name, value in line.items():
                if name != "step" and isinstance(value, int | float) and isfinite(value):
                    chart = name.removeprefix("validation_").replace("_", " ") + (f" ({phase})" if phase else "")
                    charts[chart]["validation" if name.startswith("validation_") else "training"].append(
                        (line["step"], value)
                    )
    drawable = {name: dict(lines) for name, lines in charts.items() if _varies(lines)}
    return dict(sorted(drawable.items(), key=lambda chart: ("validation" not in chart[1], "loss" not in chart[0])))


def _varies(lines: Mapping[str, Points]) -> bool:
    return len({value for points in lines.values() for _, value in points}) > 1


def heat_maps(analyses: Analyses) -> Iterator[tuple[str, Matrix, str, str, str]]:
    """Each one's key, counts and title, and what its rows and its columns stand for."""
    if analyses.confusion:
        yield "confusion", analyses.confusion, "Confusion of strategies", "gold", "predicted"
    for key, matrix in analyses.transitions.items():
        if any(map(any, matrix.counts)):
            within = f"From one {key.removeprefix('tags/')} tag to the next, within a reply", "earlier", "later"
            yield key, matrix, *TRANSITIONS.get(key, within)


@dataclass(frozen=True)
class Plot:
    lines: dict[str, Points]
    """In the picture's own coordinates."""
    steps: tuple[float, float]
    values: tuple[float, float]

    def x(self, step: float) -> float:
        return _between(step, self.steps, LEFT, RIGHT)

    def y(self, value: float) -> float:
        return _between(value, self.values, BOTTOM, TOP)


def is_of_a_phase(chart: str) -> bool:
    """Whether it shows what came before the main training, and so counts other steps."""
    return chart.endswith(")")


def plot(lines: dict[str, Points]) -> Plot:
    """A curve's geometry for the site. A plotting library would take minutes over hundreds of runs."""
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
