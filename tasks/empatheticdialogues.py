"""EmpatheticDialogues (Rashkin et al., 2019): a speaker tells of an emotional situation, and a listener answers."""

import tarfile
from collections import defaultdict
from pathlib import Path, PurePosixPath

from harness import Corpus, Dialogue, Source, Utterance, task
from harness.tasks._files import read_file, reading, require_size
from harness.tasks._splits import size_caveats
from harness.tasks._topics import TOPICS
from harness.tasks.esconv import EMOTIONS, PERSONA, STRATEGIES

ARCHIVE = "empatheticdialogues.tar.gz"
URL = f"https://dl.fbaipublicfiles.com/parlai/empatheticdialogues/{ARCHIVE}"
SHA256 = "56f234d77b7dd1f005fd365bb17769cfe346c3c84295b69bc069c8ccb83be03d"
FILES = {"train": "train.csv", "validation": "valid.csv", "test": "test.csv"}
UTTERANCES = {"validation": 12_078, "test": 10_973}
COLUMNS = ["conv_id", "utterance_idx", "context", "prompt", "speaker_idx", "utterance"]


@task("empatheticdialogues")
def empatheticdialogues(source: Source) -> Corpus:
    """Short conversations about an emotional situation. It borrows ESConv's strategies and emotions."""
    copies = {name: path for name in FILES.values() if (path := source.local(name))}
    is_unpacked = len(copies) == len(FILES)
    origin = copies[FILES["test"]].parent if is_unpacked else source.file(ARCHIVE, URL, SHA256)
    splits, skipped = {}, []
    with reading(origin, "EmpatheticDialogues", URL):
        contents = {name: read_file(path) for name, path in copies.items()} if is_unpacked else _untar(origin)
        for split, name in FILES.items():
            splits[split], lines = parse(name, contents[name].decode("utf-8-sig"))
            if lines:
                skipped.append(f"Unreadable rows skipped in {name}: {len(lines):,}, the first on line {lines[0]:,}.")
    return Corpus(
        splits,
        STRATEGIES,
        EMOTIONS,
        TOPICS,
        PERSONA,
        release="ParlAI's archive, in the authors' split",
        licence="CC BY-NC 4.0",
        citation="Hannah Rashkin, Eric Michael Smith, Margaret Li and Y-Lan Boureau. Towards Empathetic Open-domain "
        "Conversation Models: a New Benchmark and Dataset. ACL 2019. Written by their crowd workers.",
        caveat=" ".join([*skipped, *size_caveats(splits, UTTERANCES)]),
        notes=("The strategies and emotions that methods choose from are ESConv's, so no strategy is scored.",),
    )


def _untar(path: Path) -> dict[str, bytes]:
    contents = {}
    with tarfile.open(path) as archive:
        for member in archive:
            # Passing over a member unpacks it too, so those that are not read count as well.
            require_size(f"{path.name}, unpacked,", member.offset_data + member.size)
            if (name := PurePosixPath(member.name).name) in FILES.values() and (file := archive.extractfile(member)):
                contents[name] = file.read()
    return contents


def parse(name: str, text: str) -> tuple[list[Dialogue], list[int]]:
    """The dialogues, and the numbers of the lines that could not be read.

    The files are not quoted CSV: a CSV reader would take a stray quote to open a field, and swallow rows.
    """
    header, *lines = text.split("\n")
    if header.strip().split(",")[: len(COLUMNS)] != COLUMNS:
        raise ValueError(f"{name} does not start with the columns {','.join(COLUMNS)}")
    rows: defaultdict[str, list[list[str]]] = defaultdict(list)
    skipped = []
    for number, line in enumerate(lines, 2):
        cells = [" ".join(cell.replace("_comma_", ",").split()) for cell in line.split(",")[: len(COLUMNS)]]
        # A worker id that is not a number shows that a bare comma has moved the later cells.
        if len(cells) == len(COLUMNS) and cells[1].isdecimal() and (cells[4] or "0").isdecimal() and cells[5]:
            rows[cells[0]].append(cells)
        elif line.strip():
            skipped.append(number)
    dialogues = []
    for id, turns in rows.items():
        utterances = tuple(Utterance("user" if int(cells[1]) % 2 else "agent", cells[5]) for cells in turns)
        dialogues.append(Dialogue(id.replace(":", ""), utterances, description=turns[0][3], emotion=turns[0][2]))
    return dialogues, skipped
