"""Read a run's samples without their histories and calls, which are most of the file. msgspec skips them unparsed."""

from msgspec import DecodeError, Struct
from msgspec.json import Decoder

from harness.errors import DataError
from harness.results.folder import RunFolder


class Outline(Struct):
    id: str
    dialogue: str
    response: str
    reference: str
    strategy: str | None = None
    gold_strategy: str | None = None
    flags: tuple[str, ...] = ()


def read_outlines(folder: RunFolder, turns: int) -> list[tuple[Outline, bytes]]:
    """Each beside its whole line."""
    path, found, decode = folder.samples_file, [], Decoder(Outline).decode
    try:
        with path.open("rb", buffering=2**20) as file:
            for line in filter(bytes.strip, file):
                found.append((decode(line), line))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (DecodeError, RecursionError, UnicodeError) as error:
        raise DataError(f"{path}, line {len(found) + 1} is damaged: {error}.") from error
    if len(found) != turns:
        raise DataError(f"{path} is damaged: it has {len(found)} lines for {turns} turns.")
    return found
