"""Boards side by side as a paper's table: grouped by model, with the best marked and tests against a baseline."""

from collections import Counter
from collections.abc import Collection, Sequence

from pydantic import BaseModel

from harness.core.errors import ConfigError, unknown
from harness.core.storage import Versioned
from harness.leaderboard.cells import is_minor, mark, number, short_name, without_address
from harness.leaderboard.schema import Aggregate, Board, BoardRow, compare_rows
from harness.metrics.paired import LEVEL, holm
from harness.runs.results.caveats import FLAG_NOTES
from harness.runs.results.eligibility import reasons_for_no_rank
from harness.runs.results.schema import Metric

FLOORS, ELSEWHERE = "Floors", "Made elsewhere"
DAGGER, BEHIND = "†", "▼"
WARNINGS = {
    "quick": "quick",
    "seen_in_training": "saw test turns",
    "seen_in_validation": "validated on test dialogues",
}


class Cell(BaseModel):
    metric: Metric
    rank: int | None = None
    place: int | None = None
    """1 for the best and 2 for the second best among one model's rows, as the values are printed."""
    behind_a_floor: bool = False
    p: float | None = None
    p_adjusted: float | None = None
    """Against the baseline, by Holm's method over the column."""

    @property
    def marks(self) -> str:
        differs = self.p_adjusted is not None and self.p_adjusted < LEVEL
        return DAGGER * differs + mark(self.metric.flags) + BEHIND * self.behind_a_floor


class Scores(BaseModel):
    """One row on one board."""

    cells: dict[str, Cell]
    fallback_rate: float | None
    calls: float | None
    tokens: float | None
    seeds: int
    flags: list[str]


class Line(BaseModel):
    model: str
    name: str
    boards: list[Scores | None]

    @property
    def label(self) -> str:
        scored = [each for each in self.boards if each]
        seeds = sorted({each.seeds for each in scored})
        remarks = [text for flag, text in WARNINGS.items() if any(flag in each.flags for each in scored)]
        remarks += [f"{' or '.join(map(str, seeds))} seeds"] if seeds != [1] else []
        return self.name + (f" [{', '.join(remarks)}]" if remarks else "")


class Heading(BaseModel):
    label: str
    title: str
    columns: dict[str, str]
    """Each column's signature."""


class PaperTable(Versioned):
    boards: list[Heading]
    rows: list[Line]
    baseline: str | None
    notes: list[str]
    skipped: dict[str, str] = {}

    def models(self) -> dict[str, list[Line]]:
        return {line.model: [each for each in self.rows if each.model == line.model] for line in self.rows}


def paper_table(boards: Sequence[Board], metrics: Sequence[str], baseline: str | None) -> PaperTable:
    known = {column for board in boards for column in board.columns}
    for metric in set(metrics) - known:
        raise unknown("metric", metric, known)
    names = {name for board in boards for row in board.ranked() for name in (row.name, row.label)}
    baseline = baseline and _row_called(baseline, names)
    lines: dict[tuple[str, str], Line] = {}
    headings, notes, seen = [], [], Counter[str]()
    for place, board in enumerate(boards):
        seen[board.task] += 1
        label = board.task + (f" ({seen[board.task]})" if seen[board.task] > 1 else "")
        usual = [column for column in board.scored_columns() if not is_minor(column)]
        asked = dict.fromkeys(column for metric in metrics for column in board.definitions_of(metric))
        columns = [column for column in asked or usual if column in board.columns]
        signatures = {column: board.example(column).signature for column in columns}
        headings.append(Heading(label=label, title=board.title, columns=signatures))
        rows = board.ranked()
        baselines = _baselines(rows, baseline)
        cells = {column: _column(board, rows, column, baselines) for column in columns}
        for index, row in enumerate(rows):
            own = {column: cell for column in columns if (cell := cells[column].get(index))}
            line = Line(model=_model(row), name=row.label, boards=[None] * len(boards))
            lines.setdefault((line.model, line.name), line).boards[place] = _scores(row, own)
        untested = [row for row in rows if baseline and not row.is_floor and _model(row) not in baselines]
        notes += _board_notes(board, label, columns, untested)
        for row in (rows[index] for index in sorted(set(baselines.values()))):
            if unsound := [each for each in columns if row.value(each) is not None and not row.competes_in(each)]:
                listed = without_address(", ".join(map(short_name, unsound)))
                notes.append(
                    f"On {label}, {row.label} takes no rank in {listed}, so nothing is tested against it there."
                )
        notes += [
            f"On {label}, {model} is tested against the baseline of {_model(rows[index])}."
            for model, index in sorted(baselines.items())
            if _model(rows[index]) not in (model, FLOORS)
        ]
    ordered = sorted(lines.values(), key=lambda line: (line.model == FLOORS, line.model))
    return PaperTable(boards=headings, rows=ordered, baseline=baseline, notes=[*notes, *_legend(ordered, baseline)])


def _row_called(name: str, names: Collection[str]) -> str:
    """A row's whole label, which may add the method's options in brackets."""
    if name.lower() in map(str.lower, names):
        return name
    with_options = sorted(each for each in names if each.partition("(")[0].strip().lower() == name.lower())
    if len(with_options) == 1:
        return with_options[0]
    raise unknown("baseline", name, with_options or names)


def _model(row: BoardRow) -> str:
    return FLOORS if row.is_floor else row.model or ELSEWHERE


def _baselines(rows: Sequence[BoardRow], name: str | None) -> dict[str, int]:
    """For each model, its own row of that name, or else the board's only one."""
    found = [index for index, row in enumerate(rows) if name and name.lower() in (row.name.lower(), row.label.lower())]
    baselines = {}
    for model in {_model(row) for row in rows} - {FLOORS}:
        own = [index for index in found if _model(rows[index]) == model]
        if len({rows[index].configuration for index in own}) > 1:
            labels = " or ".join(f"'{rows[index].label}'" for index in own)
            raise ConfigError(
                f"Several runs of {model} are called '{name}'. Give --baseline {labels}, or give it its own --name."
            )
        if own or len(found) == 1:
            baselines[model] = (own or found)[0]
    return baselines


def _column(board: Board, rows: Sequence[BoardRow], column: str, baselines: dict[str, int]) -> dict[int, Cell]:
    cells = {
        index: Cell(
            metric=row.metrics[column],
            rank=row.standings[column].rank if column in row.standings else None,
            behind_a_floor=board.is_behind_a_floor(row, column),
        )
        for index, row in enumerate(rows)
        if column in row.metrics
    }
    better = board.example(column).better
    printed = {index: float(number(row.value(column))) for index, row in enumerate(rows) if row.competes_in(column)}
    for model in {_model(row) for row in rows} - {FLOORS} if better != "neither" else ():
        own = {index: value for index, value in printed.items() if _model(rows[index]) == model}
        best = sorted(set(own.values()), reverse=better == "higher")[:2]
        shown = sum(_model(row) == model and row.value(column) is not None for row in rows)
        for index, value in own.items():
            cells[index].place = best.index(value) + 1 if value in best and shown > 1 else None
    p = compare_rows(rows, column).p
    pairs = {index: baselines.get(_model(rows[index]), index) for index in printed}
    tested = {index: float(p[index, other]) for index, other in pairs.items() if other != index and other in printed}
    for index, adjusted in holm(tested).items():
        cells[index].p, cells[index].p_adjusted = tested[index], adjusted
    return cells


def _scores(row: BoardRow, cells: dict[str, Cell]) -> Scores:
    seeds = len(row.folders) if isinstance(row, Aggregate) else 1
    return Scores(
        cells=cells, fallback_rate=row.fallback_rate, calls=row.calls, tokens=row.tokens, seeds=seeds, flags=row.flags
    )


def _board_notes(board: Board, label: str, columns: Sequence[str], untested: Sequence[BoardRow]) -> list[str]:
    notes = [" ".join(filter(None, (board.title.replace(board.task, label, 1) + ".", board.apart)))]
    notes += map(without_address, [*board.notes, *board.ceilings(columns)])
    judges = {each: judge for each in columns if (judge := board.example(each).judge)}
    for judge in dict.fromkeys(judges.values()):
        judged = [short_name(each) for each in judges if judges[each] == judge]
        notes.append(without_address(f"{', '.join(judged)} {'is' if len(judged) == 1 else 'are'} judged by {judge}."))
    if untested:
        notes.append(f"On {label} there is no baseline for {', '.join(sorted(set(map(_model, untested))))}.")
    for row in board.ranked():
        scored = [column for column in columns if row.value(column) is not None]
        failed = [
            f"{row.metrics[each].unscored} for {short_name(each)}" for each in scored if row.metrics[each].unscored
        ]
        if failed:
            notes.append(f"Unscored turns of {row.label} on {label}: {', '.join(failed)}.")
        if any(row.metrics[each].low is not None and not row.is_testable(each) for each in scored):
            notes.append(f"{row.label} on {label} lacks the statistics for some paired tests.")
    return notes


def _legend(lines: Sequence[Line], baseline: str | None) -> list[str]:
    cells = [cell for line in lines for scores in line.boards if scores for cell in scores.cells.values()]
    flags = {flag for cell in cells for flag in cell.metric.flags}
    legend = {
        "± gives the 95% interval over dialogues, and over seeds if there are several.": True,
        "Each model's best is in bold, and its second best is underlined.": True,
        f"{BEHIND} does not beat a floor.": True,
        f"{DAGGER} differs from {baseline} at p < {LEVEL}, paired and Holm-corrected within the column.": baseline,
        **dict.fromkeys(reasons_for_no_rank(cell.metric for cell in cells), True),
        "Fallback is the percentage of turns on which a method could not read its model's answer.": True,
        "A quick run is too short to judge a method by.": "quick" in flags,
        **{FLAG_NOTES[flag]: flag in flags for flag in ("few_dialogues", "model_rated", "recomputed")},
    }
    return [note for note, applies in legend.items() if applies]
