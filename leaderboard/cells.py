"""How scores are written and compared in every table."""

from harness.runs.schema import Metric, Result, RunConfig


def number(value: float | None, digits: int = 2) -> str:
    return "N/A" if value is None else f"{value:.{digits}f}"


def with_interval(value: float | None, low: float | None, high: float | None, digits: int = 2) -> str:
    interval = "" if low is None else f" [{number(low, digits)}, {number(high, digits)}]"
    return number(value, digits) + interval


def beats(metric: Metric, floor: Metric | None) -> bool:
    """Whether a score is better than a floor's. Where there is nothing to compare, it passes."""
    if floor is None or floor.value is None or metric.value is None or metric.better == "neither":
        return True
    return metric.value > floor.value if metric.better == "higher" else metric.value < floor.value


def heading(config: RunConfig, result: Result) -> str:
    settings = config.settings
    where = settings.task["name"] + (f", {settings.split} split" if settings.split else "")
    turns = settings.turns
    share = f" of {turns.available:,}" if turns.count < turns.available else ""
    if settings.is_simulated:
        return f"{where}: {turns.count:,}{share} conversations with {settings.models['simulator']['name']}"
    return f"{where}: {result.examples:,}{share} turns from {result.dialogues:,} dialogues"
