"""Boards as terminal tables."""

from collections.abc import Mapping, Sequence

from rich.text import Text

from harness import console
from harness.console import plain
from harness.leaderboard.boards import Board, Row
from harness.leaderboard.cells import beats, number

SHORT_NAMES = {
    "accuracy": "Acc",
    "macro_f1": "MaF1",
    "bias": "bias",
    "bleu2": "B-2",
    "bleu2/sentence": "B-2/s",
    "rouge_l": "R-L",
    "rouge_l/sentence": "R-L/s",
    "cider": "CIDEr",
    "distinct2": "D-2",
    "length": "words",
    "satisfaction": "Sat",
}
LEGEND = "± gives the 95% interval over dialogues. ▼ does not beat a floor. /s is the sentence convention."


def show_boards(boards: Sequence[Board], skipped: Mapping[str, str]) -> None:
    for board in boards:
        apart = ", ".join(f"{key}={value}" for key, value in board.protocol.items())
        table = console.table("", *(SHORT_NAMES.get(column, column) for column in board.columns))
        labels = [f"{place}. {row.name}" for place, row in enumerate(board.rows, 1)]
        for label, row in zip(labels, board.rows, strict=True):
            name = plain(label, "dim" if row.is_floor else "bold").append(f"\n   {_kind(row)}", "dim")
            table.add_row(name, *(_cell(board, row, column) for column in board.columns))
        details = [
            f"{label}: {_details(board, row)}"
            for label, row in zip(labels, board.rows, strict=True)
            if not row.is_floor
        ]
        console.show(
            plain(board.title + (f" ({apart})" if apart else ""), "bold"),
            table,
            *details,
            *_variants(board),
            "",
        )
    console.show(LEGEND, *(f"Skipped {folder}: {why}" for folder, why in skipped.items()))


def _kind(row: Row) -> str:
    is_quick = any("quick" in metric.flags for metric in row.metrics.values())
    return "floor" if row.is_floor else "quick run" if is_quick else ""


def _cell(board: Board, row: Row, column: str) -> Text:
    metric = row.metrics.get(column)
    if metric is None or metric.value is None:
        return plain("–" if metric is None else "N/A", "dim")
    behind = not row.is_floor and not all(
        beats(metric, other.metrics.get(column)) for other in board.rows if other.is_floor
    )
    cell = plain(("▼" if behind else "") + number(metric.value))
    if metric.low is not None and metric.high is not None:
        cell.append(f"\n±{number(max(metric.high - metric.value, metric.value - metric.low))}", "dim")
    return cell


def _details(board: Board, row: Row) -> str:
    flags = dict.fromkeys(flag for metric in row.metrics.values() for flag in metric.flags)
    rates = [f"{flag} {count / board.examples:.0%}" for flag, count in row.flagged_turns.items()]
    rates += [f"{name} unscored on {metric.unscored}" for name, metric in row.metrics.items() if metric.unscored]
    seed = "" if row.seed is None else f"seed {row.seed}"
    parts = [row.model or "made elsewhere", seed, ", ".join(flags), ", ".join(rates), str(row.folder)]
    return "; ".join(part for part in parts if part)


def _variants(board: Board) -> list[str]:
    """Name each judge, and spell out the columns whose names do not say what they measure."""
    signatures = {column: metric.signature for row in board.rows for column, metric in row.metrics.items()}
    return [
        f"{SHORT_NAMES.get(column, column)} is {signature}"
        for column, signature in signatures.items()
        if column not in SHORT_NAMES or signature.startswith("judge:")
    ]
