"""The strategy and emotion lists of a user's corpus."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from harness import DataError, Label, Row, label_key
from harness.tasks import esconv

MAX_LABELS = 100
MAX_LABEL_CHARACTERS = 80
NO_LABEL = frozenset(("n/a", "nan", "null"))


class Labels:
    """The labels in one column of some rows, in whatever case or spacing each row spells them."""

    def __init__(self, column: str, rows: Sequence[Row], declared: Mapping[str, str | None] | None = None) -> None:
        self._column = column
        self._blanks = NO_LABEL - {name.lower() for name in declared or ()}
        used = {name: row for row in reversed(rows) if (name := self._name(row))}
        counts = Counter(row.text(column) for row in rows)
        known = [Label(name, definition or "") for name, definition in (declared or {}).items()]
        if not declared and column == "strategy" and _is_esconv(counts):
            known = list(esconv.STRATEGIES)
        self._by_key = {label_key(name): label for label in known for name in (*label.aliases, label)}
        for name in sorted(used, key=lambda name: (label_key(name), -counts[name], name)):
            place, key = used[name].place, label_key(name)
            if not key or len(name) > MAX_LABEL_CHARACTERS:
                raise DataError(
                    f"{place}: '{name[:MAX_LABEL_CHARACTERS]}' is not a {column}'s name. Use a short one in words, "
                    f"leave the cell empty, or ignore the column with --set task.columns.{column}=none."
                )
            if key not in self._by_key and declared:
                raise DataError(f"{place}: the {column} '{name}' is not in task.strategies, which must list them all.")
            label = self._by_key.setdefault(key, Label(" ".join(name.strip("[]").split())))
            if _signs(name) != _signs(label):
                raise DataError(f"{place}: the {column} '{name}' differs from '{label}' only by signs. Use words.")
        self.all = tuple(dict.fromkeys(self._by_key.values()))
        if len(self.all) > MAX_LABELS:
            raise DataError(
                f"{rows[0].place}: the {column} column has {len(self.all):,} labels, and {MAX_LABELS} is the limit."
            )

    def _name(self, row: Row) -> str:
        name = row.text(self._column) if self._column in row.cells else ""
        return "" if name.lower() in self._blanks else name

    def of(self, row: Row) -> str | None:
        name = self._name(row)
        return str(self._by_key[label_key(name)]) if name else None


def _is_esconv(counts: Counter[str]) -> bool:
    """ESConv's releases spell some labels two ways. All eight must be present, not just `Question`."""
    spellings = {label_key(name): label for label in esconv.STRATEGIES for name in (*label.aliases, label)}
    return {spellings.get(label_key(name)) for name in counts} >= set(esconv.STRATEGIES)


def _signs(name: str) -> list[str]:
    """What tells `Reflection+` from `Reflection-`, and 1 from -1."""
    return re.findall(r"[+?!]|-(?!\s*\w)|^-(?=\d)", name)
