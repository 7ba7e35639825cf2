"""The limits of docs/running.md. Without its guard, many a test here would not end."""

import gzip
import json
import os
import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from openpyxl import Workbook

from harness import ConfigError, Corpus, DataError, Dialogue, TaskOptions, Utterance
from harness.core.options import read_untyped
from harness.core.text import MAX_FILE_BYTES
from harness.core.yaml_text import MAX_DEPTH, MAX_YAML_BYTES
from harness.data.dataset import MAX_UTTERANCES, Dataset
from harness.data.reading import workbook
from harness.data.reading.headings import MAX_HEADER_LINE
from harness.data.reading.tables import MAX_CELL_CHARACTERS
from harness.data.task import TaskSpec
from harness.runs.resolve.request import read_config
from harness.studies.rating.reading import read_sheet
from harness.tasks import dailydialog, empatheticdialogues
from harness.tasks._files import MAX_CORPUS_BYTES
from tests.support.corpora import EXPECTED, HEADER, ROWS, save, turns, zipped
from tests.support.helpers import load_task, write_lines

RUN = "run --method direct --model no/such-model"
DEEP = "[" * 100_000 + "]" * 100_000


def refusal(outcome):
    assert outcome.status == 2, outcome.err
    assert len(outcome.err) < 1000
    return outcome.err


def hollow(name, size):
    """A file of any size that takes no room."""
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).touch()
    os.truncate(name, size)
    return name


def declaring(size, name):
    """A zip whose one member claims a size."""
    with zipfile.ZipFile("claim.zip", "w") as archive:
        archive.writestr(name, "")
        archive.getinfo(name).file_size = size
    return Path("claim.zip").read_bytes()


def laughs(form):
    return "a0: &a0 {x: lol}\n" + "".join(
        f"a{level}: &a{level} {form.format(*[f'*a{level - 1}'] * 4)}\n" for level in range(1, 20)
    )


@pytest.mark.parametrize(
    ("command", "name", "limit"),
    [
        (f"{RUN} --task", "a.csv", MAX_FILE_BYTES),
        (f"{RUN} --task", "a.jsonl", MAX_FILE_BYTES),
        ("score", "a.jsonl", MAX_FILE_BYTES),
        ("run --config", "a.yaml", MAX_YAML_BYTES),
        ("suite", "a.yaml", MAX_YAML_BYTES),
    ],
)
def test_a_file_that_is_too_large(cli, command, name, limit):
    assert f"{name} holds more than the limit of {limit >> 20:,} MiB" in refusal(cli(command, hollow(name, limit + 1)))


def test_a_rating_sheet_that_is_too_large():
    with pytest.raises(DataError, match="more than the limit"):
        read_sheet(Path(hollow("a.csv", MAX_FILE_BYTES + 1)))


@pytest.mark.parametrize(
    ("task", "names"),
    [
        ("esconv", ["ESConv.json"]),
        ("cskills", ["concept_guidance.json"]),
        ("multiwoz", ["dev/dialogues_001.json"]),
        ("dailydialog", [dailydialog.ARCHIVE]),
        ("dailydialog", ["train.zip"]),
        ("dailydialog", [f"train/dialogues_{kind}train.txt" for kind in ("", "act_", "emotion_")]),
        ("empatheticdialogues", empatheticdialogues.FILES.values()),
    ],
)
def test_a_local_copy_that_is_too_large(cli, task, names):
    for name in names:
        hollow(name, MAX_CORPUS_BYTES + 1)
    assert "more than the limit of 256 MiB" in refusal(cli(f"data show {task} --data-dir ."))


@pytest.mark.parametrize("is_inner", [False, True])
def test_either_of_dailydialogs_zips_unpacking_to_too_much(cli, is_inner):
    inner = "EMNLP_dataset/train.zip"
    large = declaring(MAX_CORPUS_BYTES + 1, "train/dialogues_train.txt" if is_inner else inner)
    Path(dailydialog.ARCHIVE).write_bytes(zipped({inner: large}) if is_inner else large)
    assert "more than the limit" in refusal(cli(f"{RUN} --task dailydialog --data-dir ."))


@pytest.mark.parametrize("name", ["train.csv", "unread.bin"])
def test_a_tar_that_unpacks_to_too_much(cli, name):
    member = tarfile.TarInfo(name)
    member.size = MAX_CORPUS_BYTES
    Path(empatheticdialogues.ARCHIVE).write_bytes(gzip.compress(member.tobuf()))
    assert "more than the limit" in refusal(cli(f"{RUN} --task empatheticdialogues --data-dir ."))


def test_a_workbook_that_unpacks_to_too_much(cli):
    Path("a.xlsx").write_bytes(declaring(MAX_FILE_BYTES + 1, "xl/sharedStrings.xml"))
    assert "more than the limit" in refusal(cli(f"{RUN} --task a.xlsx"))


def with_stray_cells(*cells):
    book = Workbook()
    for row in (HEADER, *ROWS):
        book.active.append(row)
    for cell in cells:
        book.active[cell] = " "
    book.save("a.xlsx")
    return "a.xlsx"


def test_a_stray_cell_in_the_far_corner_changes_nothing():
    assert turns(with_stray_cells("XFD1", "XFD1048576")) == EXPECTED


def test_a_workbook_whose_gaps_span_too_much(cli, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_CELLS", 100_000)
    name = with_stray_cells(*(f"XFD{row}" for row in range(1, 8)))
    assert "100,000 cells, gaps included" in refusal(cli(f"{RUN} --task", name))


def test_a_row_beyond_any_spreadsheets_last(cli):
    with zipfile.ZipFile(with_stray_cells("A99")) as book:
        parts = {name: re.sub(rb'(r="A?)99"', rb'\g<1>9999999999"', book.read(name)) for name in book.namelist()}
    Path("b.xlsx").write_bytes(zipped(parts))
    assert "1,048,576 rows" in refusal(cli(f"{RUN} --task b.xlsx"))


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_the_search_for_a_header_ends(cli, name):
    assert turns(save(name, [*[["A note"]] * (MAX_HEADER_LINE - 1), HEADER, *ROWS])) == EXPECTED
    save(name, [*[["A note"]] * MAX_HEADER_LINE, HEADER, *ROWS])
    assert "among the first 1,000 rows" in refusal(cli(f"{RUN} --task", name))


def test_json_that_is_nested_too_deeply(cli):
    for name in ("a.jsonl", "ESConv.json"):
        Path(name).write_text(f'{{"messages": {DEEP}}}')
    assert "line 1 is nested too deeply" in refusal(cli(f"{RUN} --task a.jsonl"))
    assert "line 1 is nested too deeply" in refusal(cli("score a.jsonl"))
    assert "cannot be read as JSON" in refusal(cli(f"{RUN} --task esconv --data-dir ."))
    with pytest.raises(ConfigError, match="levels deep"):
        read_untyped(DEEP)


@pytest.mark.parametrize("command", ["run --config", "suite"])
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (laughs("[{}, {}, {}, {}]"), "once its aliases are written out"),
        (laughs("{{a: {}, b: {}, c: {}, d: {}}}"), "once its aliases are written out"),
        (laughs("{{<<: [{}, {}, {}, {}]}}"), "once its aliases are written out"),
        (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 1000}]", "once its aliases are written out"),
        ("task: &a {roles: *a}", "contains itself"),
        ("name: " + "[" * MAX_DEPTH + "]" * MAX_DEPTH, "50 levels deep"),
        ("name:\n" + "- " * 10_000, "50 levels deep"),
        ("task:\n\tname: sample", "Use spaces, not tabs"),
    ],
    ids=["lists", "mappings", "merges", "long text", "cycle", "deep", "deeper than Python", "tab"],
)
def test_yaml_that_cannot_be_used(cli, command, text, cause):
    Path("a.yaml").write_text(text)
    assert cause in refusal(cli(command, "a.yaml"))


def test_a_setting_has_the_limits_of_a_file(cli):
    value = "{" + laughs("[{}, {}, {}, {}]").replace("\n", ", ") + "}"
    assert "aliases" in refusal(cli("run --method coct --task sample --set", f"method.extra_concepts={value}"))


def test_anchors_merge_keys_and_no_break_spaces_work():
    Path("a.yaml").write_text("a: &a {x: 1, y: &y [2]}\nb:\u00a0{<<: *a, x: 3}\nc:\n\u00a0\u00a0d: *y", "utf-8")
    assert read_config(Path("a.yaml")) == {"a": {"x": 1, "y": [2]}, "b": {"x": 3, "y": [2]}, "c": {"d": [2]}}


def chat(*replies):
    messages = [{"role": "user", "content": "Hello."}, *({"role": "assistant", "content": each} for each in replies)]
    return write_lines(Path("a.jsonl"), [{"messages": messages}])


def test_every_route_to_a_turn_has_the_limit_on_its_length(cli):
    longest = "x" * MAX_CELL_CHARACTERS
    assert turns(chat(longest))[0][2] == longest
    too_long = "longer than 20,000 characters"
    assert too_long in refusal(cli(f"{RUN} --task", chat(f"{longest}x")))
    assert too_long in refusal(cli(f"{RUN} --task", chat([{"type": "text", "text": longest}] * 2)))
    assert f"{too_long} after task.merge" in refusal(cli(f"{RUN} --set task.merge=true --task", chat(longest, "x")))
    for name in ("a.csv", "a.xlsx"):
        assert too_long in refusal(cli(f"{RUN} --task", save(name, [HEADER, ROWS[0], [1, "bot", f"{longest}x"]])))
    assert too_long in refusal(cli("score", save("b.csv", [["response", "reference"], [f"{longest}x", "x"]])))
    Path("concept_guidance.json").write_text(json.dumps([{"content": f"{longest}x", "target": "x"}]))
    assert too_long in refusal(cli("data show cskills --data-dir ."))
    corpus = Corpus({"test": [Dialogue("1", (Utterance("user", f"{longest}x"),))]})
    with pytest.raises(DataError, match=f"dialogue '1' of 'mine': utterance 1 is {too_long}"):
        Dataset.load(TaskSpec("mine", TaskOptions, lambda source: corpus), TaskOptions(), None)


def test_a_dialogue_with_too_many_utterances(cli):
    assert "5,001 utterances" in refusal(cli(f"{RUN} --task", chat(*["Yes."] * MAX_UTTERANCES)))


def test_a_dialogues_turns_share_their_utterances():
    save("a.csv", [[*HEADER, "emotion"], *([*row, f"mood {at}"] for at, row in enumerate(ROWS))])
    first, second, _ = (example.turn for example in load_task("a.csv").examples("test"))
    assert first.history[0] is second.history[0]
    assert (first.emotion, second.emotion, first.history[0].emotion) == ("mood 0", "mood 2", None)
