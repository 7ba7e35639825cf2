"""Which run is which. One record of settings, data and code decides resuming, "already finished", seeds and rows."""

from typing import Any

from harness.core.hashing import digest
from harness.core.options import differences
from harness.runs.results.schema import Settings

NOT_KNOWN_BEFOREHAND: Any = {"code": {"read"}}
NOT_OF_THE_REPLIES: Any = {"code": {"read", "scoring"}, "score": True, "models": {"judge"}, "plugins": True}
CHANGES = {
    "code.corpus": "the corpus has changed",
    "code.harness": "the harness's prompts or logic have changed",
    "code.version": "the method now asks or answers otherwise",
    "code.scoring": "the code of a scorer, judge or floor has changed",
}
UNRECORDED = "an earlier release made it, whose prompts and logic were not these"


def fingerprint(settings: Settings) -> str:
    return digest(settings.model_dump(mode="json", exclude=NOT_KNOWN_BEFOREHAND))


def changes(stored: Settings, asked: Settings, is_scored: bool = True) -> tuple[list[str], list[str]]:
    """In words, the settings and then the code in which a stored run differs. Both are empty if it is the same run."""
    left_out = NOT_KNOWN_BEFOREHAND if is_scored else NOT_OF_THE_REPLIES
    differing = differences(*(each.model_dump(mode="json", exclude=left_out) for each in (stored, asked)))
    of_code = [key for key in differing if key.partition(".")[0] in ("code", "plugins")]
    others = [f"{key} is {old} there and {new} here" for key, (old, new) in differing.items() if key not in of_code]
    if asked.code and not stored.code:
        return others, [UNRECORDED]
    named = [
        CHANGES.get(key) or f"{key.removeprefix('code.files.')} has changed" for key in of_code if key != "plugins"
    ]
    return others, named or ["its --plugin files are not these"] * len(of_code)
