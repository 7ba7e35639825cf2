"""Read a run's samples without their histories and calls, which are most of the file and slow to validate."""

import json

from pydantic import TypeAdapter

from harness.core.errors import DataError
from harness.core.records import Sample
from harness.core.storage import reason
from harness.runs.results.folder import RunFolder

BULK = ("history", "calls", "simulator_calls")


def read_outlines(folder: RunFolder, turns: int) -> list[tuple[Sample, bytes]]:
    """Each beside its whole line."""
    path, codec, found = folder.samples_file, TypeAdapter(Sample), []
    try:
        with path.open("rb", buffering=2**20) as file:
            for line in filter(bytes.strip, file):
                found.append((codec.validate_python(json.loads(line.decode()) | dict.fromkeys(BULK, ())), line))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (RecursionError, TypeError, ValueError) as error:
        raise DataError(f"{path}, line {len(found) + 1} is damaged: {reason(error)}.") from error
    if len(found) != turns:
        raise DataError(f"{path} is damaged: it has {len(found)} lines for {turns} turns.")
    return found
