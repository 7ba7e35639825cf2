"""Read a run's samples without their histories and calls, which are most of the file. msgspec skips them unparsed."""

import json
import re
from typing import TypeVar

import msgspec

from harness.core.errors import DataError
from harness.runs.results.folder import RunFolder

_HALF_OF_A_PAIR = re.compile(rb"\\u[dD][89a-fA-F]")

Shape = TypeVar("Shape")


class Outline(msgspec.Struct):
    id: str
    dialogue: str
    response: str
    reference: str
    strategy: str | None = None
    gold_strategy: str | None = None
    flags: tuple[str, ...] = ()


def decoded(text: bytes, shape: type[Shape]) -> Shape:
    """A reply may end in half an emoji, which JSON allows and msgspec's parser does not."""
    if _HALF_OF_A_PAIR.search(text):
        return msgspec.convert(json.loads(text), shape)
    return msgspec.json.decode(text, type=shape)


def read_outlines(folder: RunFolder, turns: int) -> list[tuple[Outline, bytes]]:
    """Each beside its whole line."""
    path, found = folder.samples_file, []
    try:
        with path.open("rb", buffering=2**20) as file:
            for line in filter(bytes.strip, file):
                found.append((decoded(line, Outline), line))
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        raise DataError(f"{path}, line {len(found) + 1} is damaged: {error}.") from error
    if len(found) != turns:
        raise DataError(f"{path} is damaged: it has {len(found)} lines for {turns} turns.")
    return found
