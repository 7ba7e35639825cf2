"""Decide which heading of a file of outputs is the model's reply, which the reference, and so on.

Published files disagree: `response` is the model's in one, and the gold reply beside `generation` in another.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from harness.core.errors import ConfigError, DataError, unknown
from harness.core.parsing import label_key
from harness.core.records import Label
from harness.data.outputs.cells import PROMPTS, nested, remove_prompts, unpack_texts
from harness.data.outputs.files import LINE, Records, read_output_file
from harness.data.reading.headings import NO_COLUMN, column_of, keyed, listed
from harness.data.reading.tables import MissingColumn, Row

Holds = Literal["response", "reference", "strategy"]
"""What a file is given for."""

GENERATED = (
    *("hypothesis", "prediction", "hypotheses", "predictions", "hyp", "hyps", "predict", "pred", "preds", "predicted"),
    *("generation", "generations", "generated", "generated_text", "generated_response", "generated_reply"),
    *("model_response", "model_output", "model_answer", "predicted_response", "pred_response", "filtered_resps"),
)
EITHER = ("response", "responses", "output", "outputs", "reply", "answer", "completion", "candidate")
NUMBERED = tuple(f"{name}{number}" for name in ("reference", "ref") for number in range(21))
GOLD = (
    *("reference", "references", "ref", "refs", *NUMBERED, "target", "targets", "gold", "ground_truth"),
    *("gold_response", "golden_response", "reference_response", "true_response", "target_response", "gold_reply"),
)
MAYBE_GOLD = ("label", "labels")
PREDICTED_STRATEGY = ("hyp_strategy", "pred_strategy", "predicted_strategy", "generated_strategy")
GOLD_STRATEGY = ("gold_strategy", "ref_strategy", "reference_strategy", "true_strategy")
DIALOGUE = ("dialogue_id", "dialogue", "dialog_id", "conversation_id", "conv_id", "sample_id")
OF_THE_TURN = ("history", "description", "user_emotion", "goal")
COLUMNS = ("response", "reference", "id", "dialogue", "strategy", "gold_strategy", *OF_THE_TURN)

MAP_THEM = "Name the model's replies with --column response=HEADING, and the gold ones with --column reference=HEADING."
_ADVICE = {"response": MAP_THEM, "reference": MAP_THEM, "strategy": "Name it with --column strategy=HEADING."}
MAX_CLASS_WORDS = 4
_NUMBER_OR_TRUTH = re.compile("[0-9 ]+|true|false")
_WANTED = {
    "response": (*EITHER, *GENERATED),
    "reference": (*GOLD, *MAYBE_GOLD, *EITHER),
    "strategy": ("strategy", *PREDICTED_STRATEGY, *GOLD_STRATEGY),
}
_NAMES = (*EITHER, *GENERATED, *GOLD, *MAYBE_GOLD, *_WANTED["strategy"], *DIALOGUE, *COLUMNS)


@dataclass(frozen=True)
class Table:
    """A file's rows under our names. A row's `reference` is a list, if it has any."""

    path: Path
    rows: list[Row]
    read: dict[str, list[str]]
    """The file's headings behind each column."""
    unread: list[str]
    repeats: int
    """How many rows repeat an earlier one in every column."""
    echoes: int
    """How many replies came after their prompt."""
    records: list[dict[str, Any]]
    """The rows under the file's own headings."""

    def heading(self, column: str) -> str:
        return listed(heading for heading in self.read.get(column, ()) if heading != LINE)


def chosen_columns(given: Mapping[str, str]) -> dict[str, str]:
    """The headings that `--column` names."""
    chosen = {column.lower(): heading.strip() or NO_COLUMN for column, heading in given.items()}
    for column in chosen.keys() - COLUMNS:
        raise unknown("column", column, COLUMNS, "Write ours first and yours second: --column response=HEADING.")
    named = [heading for heading in chosen.values() if heading.lower() != NO_COLUMN]
    if len(keyed(dict.fromkeys(named, ""))) < len(named):
        raise ConfigError("--column names one heading for two columns. The reply and its reference must differ.")
    return chosen


def read_table(
    path: Path, holds: Holds, chosen: Mapping[str, str], strategies: Sequence[Label], encoding: str
) -> Table:
    """A chosen heading that the file lacks is passed over, as a parallel file may have it."""
    own = {column: (heading, heading.partition(".")[0]) for column, heading in chosen.items()}
    known = keyed({name: name for name in (*(name for names in own.values() for name in names), *_NAMES)})
    wanted = [*_WANTED[holds], *(str(column_of(name, known)) for name in own.get(holds, ()))]
    try:
        records = read_output_file(path, known, wanted, encoding)
    except MissingColumn as error:
        raise DataError(f"{error} {_ADVICE[holds]}") from error
    for _, record in records:
        record.update({name: found for name in chosen.values() if (found := nested(record, name)) is not None})
    headings = _Headings(path, records, chosen, strategies)
    read = headings.resolve(holds) if records else {}
    slots = {heading: f"{column} {at}" if at else column for column in read for at, heading in enumerate(read[column])}
    rows = [_row(place, record, slots) for place, record in records]
    for column in read.keys() & {"response", "reference"}:
        unpack_texts(rows, column, [slots[heading] for heading in read[column]], read[column][0])
    filled = [str(record) for _, record in records if len(record) > 1]
    own_rows, unread = [record for _, record in records], headings.unread(slots)
    prompts = [heading for heading in unread if column_of(heading, keyed(dict.fromkeys(PROMPTS, "prompt")))]
    echoes = remove_prompts(rows, own_rows, prompts)
    return Table(path, rows, read, unread, len(filled) - len(set(filled)), echoes, own_rows)


class _Headings:
    def __init__(self, path: Path, records: Records, chosen: Mapping[str, str], strategies: Sequence[Label]) -> None:
        self._path, self._records, self._chosen, self._strategies = path, records, chosen, strategies
        self._all = list(dict.fromkeys(heading for _, record in records for heading in record))
        self._by_key = keyed({heading: heading for heading in reversed(self._all) if heading != LINE})
        self._taken = keyed({heading: column for column, heading in chosen.items()})

    def resolve(self, holds: Holds) -> dict[str, list[str]]:
        found = {column: self._present([column]) for column in ("id", *OF_THE_TURN)}
        found["dialogue"] = [each for each in self._present(DIALOGUE) if self._names_dialogues(each)][:1]
        predicted, either = self._present(PREDICTED_STRATEGY), self._present(["strategy"])
        is_gold = bool(predicted or "strategy" in self._chosen or holds == "reference")
        found["strategy"] = predicted or ([] if is_gold else either)
        found["gold_strategy"] = self._present(GOLD_STRATEGY)[:1] or (either if is_gold else [])
        if holds != "strategy":
            found |= self._texts(holds)
        if LINE in self._all:
            found[holds] = [LINE]
        for column, heading in self._chosen.items():
            if heading.lower() == NO_COLUMN or (column == "response" and holds != "response"):
                found[column] = []
            elif own := column_of(heading, self._by_key):
                found[column] = [own]
            elif found.get(column) != [LINE]:
                found[column] = []
        self._require_one("strategy", found["strategy"])
        if not found.get(holds) and not (holds == "strategy" and found["gold_strategy"]):
            missing = MissingColumn(self._path, self._chosen.get(holds, holds), listed(self._all))
            raise DataError(f"{missing} {_ADVICE[holds]}")
        return {column: headings for column, headings in found.items() if headings}

    def unread(self, read: Mapping[str, str]) -> list[str]:
        used = keyed({heading.partition(".")[0]: heading for heading in read} | dict(read))
        return [heading for heading in self._all if heading.strip() and not column_of(heading, used)]

    def _texts(self, holds: Holds) -> dict[str, list[str]]:
        """A heading that could be either side's is the gold one if another is plainly the model's."""
        generated, either, gold = (self._of_text(names) for names in (GENERATED, EITHER, GOLD))
        if gold and (several := self._present(["reference", *NUMBERED])):
            gold = several
        elif "reference" not in self._chosen:
            self._require_one("reference", gold)
        if "reference" in self._chosen:
            gold = [heading] if (heading := column_of(self._chosen["reference"], self._by_key)) else []
        first = self._present(["response"]) or either
        if gold:
            replies = [*generated, *self._present(["response"])] or either
            # A copy of the gold reply, kept under its old heading, is not the model's.
            others = [each for each in (*generated, *either) if self._cells(each) != self._cells(gold[0])]
            replies = [each for each in replies if each in others] or others or replies[:1]
        elif generated or "response" in self._chosen or holds == "reference":
            replies, gold = generated, [*first, *self._of_text(MAYBE_GOLD)]
            if "reference" not in self._chosen:
                self._require_one("reference", gold)
        else:
            replies, gold = first, self._of_text(MAYBE_GOLD)[:1]
        if holds == "response" and "response" not in self._chosen:
            self._require_one("response", replies)
        return {"response": replies if holds == "response" else [], "reference": gold}

    def _present(self, names: Sequence[str]) -> list[str]:
        found = (column_of(name, self._by_key) for name in names if not column_of(name, self._taken))
        return [heading for heading in found if heading]

    def _of_text(self, names: Sequence[str]) -> list[str]:
        """Headings such as `label` and `pred` as often hold a class, which is no reply."""
        ours = self._present(["response", "hypothesis", "prediction", "reference"])
        return [each for each in self._present(names) if each in ours or not self._holds_classes(each)]

    def _holds_classes(self, heading: str) -> bool:
        labels = {label_key(name) for label in self._strategies for name in (label, *label.aliases)}
        keys = [label_key(str(cell)) for cell in self._cells(heading) if cell not in (None, "")]
        if heading in self._present(MAYBE_GOLD) and 0 < 2 * len(set(keys)) <= len(keys):  # a few names, over and over
            labels |= {key for key in set(keys) if key.isascii() and key.count(" ") < MAX_CLASS_WORDS}
        return bool(keys) and all(key in labels or _NUMBER_OR_TRUTH.fullmatch(key) for key in keys)

    def _names_dialogues(self, heading: str) -> bool:
        """`dialogue` may hold the history. `sample_id` is a dialogue's in ESConv's code, and elsewhere a row's."""
        cells = self._cells(heading)
        if any(isinstance(cell, list | dict) for cell in cells):
            return False
        return heading not in self._present(["sample_id"]) or len(set(map(str, cells))) < len(cells)

    def _cells(self, heading: str) -> list[Any]:
        return [record.get(heading) for _, record in self._records]

    def _require_one(self, column: str, headings: Sequence[str]) -> None:
        if len(headings) > 1 and column not in self._chosen:
            whose = "the gold replies" if column == "reference" else "what the model wrote"
            raise DataError(
                f"{self._path}: both '{headings[0]}' and '{headings[1]}' could be the {column}. "
                f"Name the one that holds {whose}: --column {column}=HEADING."
            )


def _row(place: str, record: Mapping[str, Any], slots: Mapping[str, str]) -> Row:
    fields = {heading: cell for heading, cell in record.items() if heading != LINE}
    row = Row.of(place, fields, {heading: slot for heading, slot in slots.items() if heading != LINE})
    return Row(place, row.cells | ({slots[LINE]: record[LINE]} if LINE in record else {}))
