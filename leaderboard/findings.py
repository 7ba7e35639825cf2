"""The sentence that opens a board: who leads, by what, how surely, and at what cost."""

from collections.abc import Sequence

from harness.leaderboard.cells import detailed, number, short_name
from harness.leaderboard.schema import Aggregate, Board, BoardRow
from harness.leaderboard.standings import head_to_head, significant_differences
from harness.metrics.intervals import gap
from harness.runs.results.caveats import WARM_START
from harness.runs.results.schema import RunConfig

MOST_NAMED = 3


def finding(board: Board) -> str:
    rows = [row for row in board.ranked() if _score(board, row) is not None]
    methods, floor = [row for row in rows if not row.is_floor], next((row for row in rows if row.is_floor), None)
    if not methods:
        return f"No method has {'a mean win rate' if board.by_win_rate else 'a score that takes a rank'} here."
    leader, runner_up = methods[0], methods[1] if len(methods) > 1 else None
    versus = [_versus(board, leader, runner_up, f"the runner-up, {_named(board, runner_up)}")] if runner_up else []
    versus += [_versus(board, leader, floor, f"the best floor, {floor.name}")] if floor else []
    # Floors differ in what they are good at, so the best one must not hide another that beats the leader somewhere.
    others = [row for row in rows if row.is_floor and row is not floor]
    behind = [row for row in others if (found := _differences(board, leader, row)) and found[1]]
    versus += [_versus(board, leader, row, f"the other floor, {row.name}") for row in behind]
    compared = f": it {'; it '.join(versus)}" if versus else ""
    lead = f"{leader.label} {_standing(board, leader, runner_up, floor)}, with {_measure(board, leader)}"
    return (
        f"{lead}{_though(board, leader, [row for row in rows if row.is_floor])}{compared}; and {_cost(board, leader)}."
    )


def training_budget(config: RunConfig) -> str:
    """Empty for a run that was not trained. The settings give only a cap, which a small corpus may not reach."""
    settings = config.settings
    if not (settings.train or settings.checkpoint):
        return ""
    train = settings.train.model_dump() if settings.train else getattr(settings.checkpoint, "train", {})
    if isinstance(iterations := train.get("iterations"), int) and isinstance(train.get("turns_per_iteration"), int):
        skipped_sft = "archer" in train and train.get("start") == "none"  # PPDPP's planner is taught all the same
        has_lessons = "cloning" in train or ("sft" in train and not skipped_sft)
        was_taught = has_lessons or any(WARM_START in note for note in config.provenance.notes)
        turns = iterations * train["turns_per_iteration"]
        return f"{'a supervised start and ' * was_taught}at most {turns:,} rewarded turns"
    if isinstance(epochs := train.get("epochs"), int):
        read = f"at most {train['turns']:,} turns" if isinstance(train.get("turns"), int) else "the training split"
        return f"{epochs} epoch{'s' * (epochs != 1)} of training on {read}"
    return "training"


def _score(board: Board, row: BoardRow) -> float | None:
    """The higher the better."""
    if board.by_win_rate:
        return row.win_rate
    if not (board.sort and row.competes_in(board.sort)) or (better := board.example(board.sort).better) == "neither":
        return None
    return (row.value(board.sort) or 0) * (1 if better == "higher" else -1)


def _lead(board: Board, row: BoardRow, other: BoardRow) -> float:
    return float(gap(_score(board, row) or 0, _score(board, other) or 0))


def _standing(board: Board, leader: BoardRow, runner_up: BoardRow | None, floor: BoardRow | None) -> str:
    if not runner_up:
        return "is the only ranked method"
    among = " among the methods" * bool(floor and _lead(board, leader, floor) <= 0)
    return ("leads" if _lead(board, leader, runner_up) else "shares the lead") + among


def _though(board: Board, leader: BoardRow, floors: Sequence[BoardRow]) -> str:
    """Win rates may be over different metrics, so a floor below the leader can beat it in those that both have."""
    if floors and _lead(board, leader, floors[0]) <= 0:
        return f", though the floor {floors[0].name} does {'better' if _lead(board, leader, floors[0]) else 'as well'}"
    for floor in floors if board.by_win_rate else ():
        ahead, behind, shared = head_to_head(board, leader, floor)
        if behind > ahead:
            return f", though the floor {floor.name} is better in {behind} of the {shared} that they share"
    return ""


def _measure(board: Board, row: BoardRow) -> str:
    if board.by_win_rate:
        count = row.win_rate_metrics
        return f"a mean win rate of {row.win_rate:.0f}% over {count} metric{'s' * (count != 1)}"
    return f"{number(row.value(board.sort))} in {short_name(board.sort)}"


def _differences(board: Board, row: BoardRow, other: BoardRow) -> tuple[list[str], list[str]] | None:
    return significant_differences(board, row, other, board.win_rate_columns if board.by_win_rate else [board.sort])


def _versus(board: Board, row: BoardRow, other: BoardRow, name: str) -> str:
    if (found := _differences(board, row, other)) is None:
        return f"has no paired test against {name}"
    ahead, behind = found
    if not (ahead or behind):
        return f"cannot be told from {name}"
    where = f", in {_listed(ahead or behind)}" * board.by_win_rate
    if ahead and behind:
        return f"is significantly ahead of {name}{where} but behind in {_listed(behind)}"
    return f"is significantly {'ahead of' if ahead else 'behind'} {name}{where}"


def _listed(columns: Sequence[str]) -> str:
    if len(columns) > MOST_NAMED:
        return f"{len(columns)} metrics"
    *first, last = map(short_name, columns)
    return f"{', '.join(first)} and {last}" if first else last


def _named(board: Board, row: BoardRow) -> str:
    models = board.model_names()
    return detailed(row.label, len(models) > 1 and models.get(row.model or ""))


def _cost(board: Board, row: BoardRow) -> str:
    if not row.usage:
        return "its replies were made elsewhere"
    model = f"it ran on {board.model_names()[row.model]}" if row.model else "it ran"
    calls = f"{row.calls:.3g} call{'s' * (row.calls != 1)} a turn"
    remarks = ["a quick run" * ("quick" in row.flags), isinstance(row, Aggregate) and f"{len(row.folders)} seeds"]
    remarks += ["it saw test turns" * ("seen_in_training" in row.flags)]
    return detailed(f"{model} with {calls}{f', after {row.budget}' if row.budget else ' and no training'}", *remarks)
