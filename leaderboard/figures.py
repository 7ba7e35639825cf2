"""Figures for a paper, as SVG or PDF."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np

from harness.core.console import plain
from harness.core.errors import DataError
from harness.leaderboard.cells import detailed, mark, short_name
from harness.leaderboard.charts import Points, curves, heat_maps
from harness.leaderboard.entry import Entry
from harness.leaderboard.export import run_names
from harness.leaderboard.output import rewriting
from harness.leaderboard.schema import Board, BoardRow
from harness.runs.analysis.analyse import stored_analyses
from harness.runs.analysis.schema import Matrix
from harness.runs.results.eligibility import reasons_for_no_rank
from harness.runs.results.schema import Metric

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MARKER = ".harness-figures"
STYLE = {
    "text.parse_math": False,  # a name with dollar signs stays text
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "harness",
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
BLUE, GREY, ORANGE = "#0072b2", "#999999", "#d55e00"
MOST_CURVES = 6


class FigureFormat(StrEnum):
    SVG = "svg"
    PDF = "pdf"


def write_figures(
    boards: Sequence[Board], entries: Sequence[Entry], folder: Path, format: FigureFormat
) -> dict[str, str]:
    """Each board's figures are of the metric that it is sorted by. Returns what had to be left out, and why."""
    import matplotlib

    damaged, names = {}, run_names(entries)
    with matplotlib.rc_context(STYLE), rewriting(folder, MARKER, adding=True) as scratch:  # type: ignore[arg-type]

        def save(prefix: str, figures: Iterator[tuple[str, "Figure"]]) -> None:
            for name, figure in figures:
                stem = re.sub(r"[^\w-]+", "-", f"{prefix}-{name}")
                figure.savefig(scratch / f"{stem}.{format}", bbox_inches="tight")

        for number, board in enumerate(boards, 1):
            save(f"{number}-{board.task}", _of_board(board))
        for entry in entries:
            try:
                save(names[entry.folder.path], _of_run(entry))
            except DataError as error:
                damaged[f"figures of {entry.folder.path}"] = str(error)
    return damaged


def _axes(title: str, width: float, height: float) -> tuple["Figure", "Axes"]:
    from matplotlib.figure import Figure

    figure = Figure((width, height))
    axes = figure.subplots()
    axes.set_title(fill(_text(title), 70))
    return figure, axes


def _text(text: str) -> str:
    return plain(text).plain


def _of_board(board: Board) -> Iterator[tuple[str, "Figure"]]:
    for column in board.definitions_of(board.sort):
        ordered = board.model_copy(update={"sort": column, "by_win_rate": False})
        rows = [row for row in ordered.ranked() if row.value(column) is not None]
        scores = [row.metrics[column] for row in rows]
        if rows:
            yield column, _explained(_scores(ordered, rows), scores)
        if any(row.tokens for row in rows):
            yield f"{column}-against-tokens", _explained(_against_tokens(ordered, rows), scores)
    for number, judge in enumerate(dict.fromkeys(match.judge for match in board.comparisons), 1):
        wins = [match.metrics["win"] for match in board.comparisons if match.judge == judge]
        yield f"verdicts-{number}", _explained(_verdicts(board, judge), wins)


def _explained(figure: "Figure", scores: Iterable[Metric]) -> "Figure":
    """A figure travels without its table, so it says itself why a score has no rank."""
    if reasons := "\n".join(fill(reason, 90) for reason in reasons_for_no_rank(scores)):
        figure.axes[0].annotate(
            reasons, (0, 0), (0, -32), xycoords="axes fraction", textcoords="offset points", va="top", fontsize=6
        )
    return figure


def _point(board: Board, row: BoardRow) -> dict[str, Any]:
    """A score that takes no rank is hollow."""
    colour = GREY if row.is_floor else BLUE
    inside = colour if row.competes_in(board.sort) else "white"
    return {"fmt": "o", "color": colour, "markerfacecolor": inside, "markersize": 3}


def _label(board: Board, row: BoardRow) -> str:
    models = {other.model for other in board.rows if not other.is_floor}
    remarks = [row.model if len(models) > 1 else None, "floor" * row.is_floor, "quick" * ("quick" in row.flags)]
    return _text(detailed(row.name + mark(row.metrics[board.sort].flags), row.variant, *remarks))


def _arms(board: Board, row: BoardRow) -> list[list[float]] | None:
    metric = row.metrics[board.sort]
    if metric.value is None or metric.low is None or metric.high is None:
        return None
    return [[max(metric.value - metric.low, 0)], [max(metric.high - metric.value, 0)]]


def _scores(board: Board, rows: Sequence[BoardRow]) -> "Figure":
    figure, axes = _axes(board.title, 4.5, 0.6 + 0.2 * len(rows))
    for place, row in enumerate(rows):
        value = row.value(board.sort) or 0
        axes.errorbar(value, place, xerr=_arms(board, row), linewidth=1, **_point(board, row))
        if row.is_floor:
            axes.axvline(value, color=GREY, linestyle=":", linewidth=0.8)
    axes.set_yticks(range(len(rows)), [_label(board, row) for row in rows])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=_text(f"{short_name(board.sort)}, with its 95% interval"))
    return figure


def _against_tokens(board: Board, rows: Sequence[BoardRow]) -> "Figure":
    """Points carry numbers, since their names would overlap."""
    from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

    figure, axes = _axes(board.title, 4.5, 3.4)
    for number, row in enumerate((row for row in rows if row.tokens), 1):
        point = row.tokens or 0, row.value(board.sort) or 0
        label = f"{number} {_label(board, row)}"
        axes.errorbar(*point, yerr=_arms(board, row), linewidth=0.6, label=label, **_point(board, row))
        axes.annotate(str(number), point, (3, 2), textcoords="offset points", fontsize=6)
    for row, dashes in zip((row for row in rows if row.is_floor), (":", "--", "-."), strict=False):
        axes.axhline(row.value(board.sort) or 0, color=GREY, linestyle=dashes, linewidth=0.8, label=_label(board, row))
    axes.set(xscale="log", xlabel="tokens a turn, in and out", ylabel=_text(short_name(board.sort)))
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)),
        major_formatter=StrMethodFormatter("{x:,.0f}"),
        minor_formatter=NullFormatter(),
    )
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=6)
    return figure


def _verdicts(board: Board, judge: str) -> "Figure":
    matches = [each for each in board.comparisons if each.judge == judge and each.metrics["win"].value is not None]
    figure, axes = _axes(f"{board.task}: {judge}", 4.5, 0.6 + 0.25 * len(matches))
    left = np.zeros(len(matches))
    for outcome, colour in (("win", BLUE), ("tie", GREY), ("lose", ORANGE)):
        shares = np.array([match.metrics[outcome].value for match in matches], np.float64)
        bars = axes.barh(range(len(matches)), shares, left=left, color=colour, label=outcome)
        axes.bar_label(
            bars, [f"{share:.0f}" if share >= 5 else "" for share in shares], label_type="center", color="white"
        )
        left += shares
    labels = [_text(board.match_label(each) + mark(each.metrics["win"].flags)) for each in matches]
    axes.set_yticks(range(len(matches)), labels)
    axes.set(xlim=(0, 100), xlabel="percent of the pairs with both verdicts")
    axes.invert_yaxis()
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def _of_run(entry: Entry) -> Iterator[tuple[str, "Figure"]]:
    for key, matrix, title, rows, columns in heat_maps(stored_analyses(entry.folder)):
        if not key.startswith("reference/"):
            yield key, _heat_map(matrix, f"{entry.config.name}: {title.lower()}, in percent of the row", rows, columns)
    for name, lines in list(curves(entry.folder).items())[:MOST_CURVES]:
        if "validation" in lines or "loss" in name or "reward" in name:
            yield name, _curve(entry.config.name, name, lines)


def _heat_map(matrix: Matrix, title: str, rows: str, columns: str) -> "Figure":
    figure, axes = _axes(title, *[1.5 + 0.25 * len(matrix.rows)] * 2)
    shares = np.array(matrix.shares, np.float64)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(shares > 0), strict=True):
        share = shares[row, column]
        axes.text(
            column + 0.5,
            row + 0.5,
            f"{100 * share:.0f}",
            ha="center",
            va="center",
            color="white" if share > 0.6 else "black",
        )
    axes.set_xticks(np.arange(len(matrix.columns)) + 0.5, list(map(_text, matrix.columns)), rotation=45, ha="right")
    axes.set_yticks(np.arange(len(matrix.rows)) + 0.5, list(map(_text, matrix.rows)))
    axes.set(xlabel=columns, ylabel=rows)
    axes.invert_yaxis()
    return figure


def _curve(run: str, name: str, lines: dict[str, Points]) -> "Figure":
    figure, axes = _axes(run, 3.2, 2.2)
    for label, points in lines.items():
        style = {"color": ORANGE, "marker": "o", "markersize": 3} if label == "validation" else {"color": BLUE}
        axes.plot(*zip(*points, strict=True), label=label, linewidth=1, **style)
    axes.set(xlabel="step", ylabel=_text(name))
    axes.legend(frameon=False)
    return figure
