"""`train/rollouts.jsonl`: every turn that training played, for people to read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.core.launch import is_main_process
from harness.core.records import Turn
from harness.core.storage import Appender, complete_lines, to_json, write_text
from harness.runs.results.folder import ROLLOUTS_FILE


class Journal:
    def __init__(self, folder: Path) -> None:
        self._path = folder / ROLLOUTS_FILE
        self._file: Appender | None = None

    def add(self, iteration: int, turns: Sequence[tuple[Turn, Mapping[str, Any]]]) -> None:
        """Each turn's state, with what came of it."""
        if not is_main_process():
            return
        if self._file is None:  # a resumed run plays again whatever came after its snapshot
            kept = (line for _, line in complete_lines(self._path) if line["iteration"] < iteration)
            write_text(self._path, "".join(map(to_json, kept)))
            self._file = Appender(self._path)
        self._file.add("".join(to_json({"iteration": iteration, **_state(turn), **rest}) for turn, rest in turns))


def _state(turn: Turn) -> dict[str, Any]:
    """Under the names that `samples.jsonl` uses."""
    history = [{"speaker": said.speaker, "text": said.text} for said in turn.history]
    background = {"description": turn.description, "user_emotion": turn.emotion, "goal": turn.goal}
    return {"id": turn.id, "dialogue": turn.dialogue, **background, "history": history}
