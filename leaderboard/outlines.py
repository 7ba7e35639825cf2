"""Read a run's samples without their histories and calls, which are most of the file."""

from pydantic import BaseModel, ValidationError

from harness.errors import DataError
from harness.runs.files import reason
from harness.runs.folder import RunFolder


class Outline(BaseModel):
    id: str
    dialogue: str
    response: str
    reference: str
    strategy: str | None = None
    gold_strategy: str | None = None
    flags: list[str] = []


def read_outlines(folder: RunFolder, turns: int) -> list[tuple[Outline, bytes]]:
    """Each beside its whole line."""
    path, found = folder.samples_file, []
    try:
        with path.open("rb") as file:
            for line in filter(bytes.strip, file):
                found.append((Outline.model_validate_json(line), line.strip()))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except ValidationError as error:
        raise DataError(f"{path}, line {len(found) + 1} is damaged: {reason(error)}.") from error
    if len(found) != turns:
        raise DataError(f"{path} is damaged: it has {len(found)} lines for {turns} turns.")
    return found
