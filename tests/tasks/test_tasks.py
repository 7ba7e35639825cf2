import dataclasses
import hashlib
import json
import shutil
from collections import Counter

import pytest

from harness import Corpus, DataError, Dialogue, Source, TaskOptions, Utterance
from harness.data.corpus import dialogue_hash
from harness.data.dataset import Dataset, examples_hash
from harness.data.task import TaskSpec
from harness.tasks import esconv
from tests.support.helpers import load_task

SPLITS = ("train", "validation", "test")


def small(**options):
    said = [("agent", "a0", "S"), ("user", "u1"), ("user", "u2"), ("agent", "a3", "T"), ("agent", "a4", "U")]
    dialogue = Dialogue("7", tuple(Utterance(*each) for each in said), "situation", "fear")
    return Dataset("small", Corpus({"test": [dialogue]}), TaskOptions(**options))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [("7:3", "a3", "T"), ("7:4", "a4", "U")]),
        ({"turns": "replies"}, [("7:3", "a3", "T")]),
        ({"turns": "all"}, [("7:0", "a0", "S"), ("7:3", "a3", "T"), ("7:4", "a4", "U")]),
        ({"merge": True}, [("7:3", "a3 a4", "T")]),
    ],
)
def test_the_rules_for_which_turns_are_predicted(options, expected):
    assert [(each.turn.id, each.reference, each.strategy) for each in small(**options).examples("test")] == expected


def test_a_turn_has_the_gold_history_and_nothing_that_leads_to_the_answer():
    first, second = small().examples("test")
    assert [said.text for said in second.turn.history] == ["a0", "u1", "u2", "a3"]
    assert second.turn.query == "u2"
    assert not any(secret in repr(dataclasses.asdict(first.turn)) for secret in ("a3", "a4", "'S'", "'T'", "'U'"))


def test_the_background_can_be_withheld_from_methods():
    dataset = small(background="none")
    turn = dataset.examples("test")[0].turn
    assert "situation" in turn.transcript()
    assert dataset.for_method(turn).transcript() == "Assistant: a0\nUser: u1\nUser: u2"


def test_limits_take_whole_dialogues_and_nest():
    dataset = load_task("sample")
    everything = Counter(each.turn.dialogue for each in dataset.examples("test"))
    fewer, more = (dataset.select("test", limit, None) for limit in (11, 20))
    assert len(fewer) == 11
    assert set(fewer) < set(more)
    assert sum(count < everything[id] for id, count in Counter(each.turn.dialogue for each in fewer).items()) <= 1
    assert set(Counter(each.turn.dialogue for each in dataset.select("test", 12, 2)).values()) == {2}


def test_the_sample_corpus_covers_every_strategy_in_every_split_and_says_what_it_is():
    dataset = load_task("sample")
    assert [len(dataset.dialogues(split)) for split in SPLITS] == [24, 6, 10]
    for split in SPLITS:
        assert {example.strategy for example in dataset.examples(split)} == set(esconv.STRATEGIES)
    assert len({dialogue_hash(each) for split in SPLITS for each in dataset.dialogues(split)}) == 40
    assert "model-written and model-labelled" in dataset.corpus.caveat


def test_a_download_is_verified_and_kept_but_a_local_copy_is_trusted(site, tmp_path):
    (tmp_path / "site/corpus.json").write_text("[]")
    where = "corpus.json", f"{site.url}/corpus.json", hashlib.sha256(b"[]").hexdigest()
    assert Source("demo", None).file(*where).read_text() == "[]"
    assert Source("demo", None, tmp_path / "mine", fetching=True).file(*where) == tmp_path / "mine/demo/corpus.json"
    (tmp_path / "site/corpus.json").unlink()
    assert Source("demo", None).file(*where).read_text() == "[]"
    (tmp_path / "mine/demo/corpus.json").write_text("[1]")
    assert Source("demo", None, tmp_path / "mine").file(*where).read_text() == "[1]"


@pytest.mark.parametrize(("page", "cause"), [(None, "failed"), ("<html>Sign in</html>", "checksum")])
def test_a_dead_link_or_a_web_page_explains_the_ways_forward(cli, site, tmp_path, monkeypatch, page, cause):
    monkeypatch.setattr(esconv, "URL", f"{site.url}/ESConv.json")
    if page:
        (tmp_path / "site/ESConv.json").write_text(page)
    outcome = cli("run --method tosca --task esconv")
    assert outcome.status == 2
    assert all(part in outcome.err for part in (cause, esconv.URL, "--data-dir", "--task sample"))
    assert not (tmp_path / "runs").exists()
    assert not list(tmp_path.glob("cache/data/esconv/*"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "There is no ESConv.json"),
        (b'[{"dialog": [', "cannot be read as JSON"),
        (b"\xff\x00\x01", "cannot be read as JSON"),
        (b"{}", "not a list"),
        (b"[{}]", "1 dialogues, not 1,300"),
        (json.dumps([{}] * 1300).encode(), "lacks the field 'dialog'"),
        (json.dumps([{"dialog": [3]}] * 1300).encode(), "malformed"),
        (json.dumps([{"dialog": [], "situation": "", "emotion_type": ""}] * 1300).encode(), "utterances, not 5,678"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_gives_one_message(cli, tmp_path, content, cause):
    if content:
        (tmp_path / "ESConv.json").write_bytes(content)
    outcome = cli("run --method tosca --task esconv --data-dir .")
    assert (outcome.status, outcome.err.count("Error")) == (2, 1)
    assert all(part in outcome.err for part in (cause, esconv.URL, "--data-dir", "--task sample"))


def test_a_task_cannot_put_one_dialogue_in_two_splits():
    corpus = Corpus(dict.fromkeys(SPLITS, small().dialogues("test")))
    with pytest.raises(DataError, match="twice"):
        Dataset.load(TaskSpec("leaky", TaskOptions, lambda source: corpus), TaskOptions(), None)


@pytest.mark.corpus
def test_esconv_has_the_published_counts(cli, data_dir):
    shown = cli("data show esconv --json --data-dir", data_dir).json
    assert [shown["splits"][split]["dialogues"] for split in SPLITS] == [910, 195, 195]
    assert [shown["splits"][split]["turns"] for split in SPLITS] == [12_235, 2_616, 2_794]
    assert shown["strategies"]["test"]["Question"] / 2_794 == pytest.approx(0.2008, abs=5e-5)
    for options, turns in (({"turns": "all"}, 2_895), ({"turns": "replies"}, 2_295), ({"merge": True}, 2_295)):
        assert len(load_task("esconv", data_dir, **options).examples("test")) == turns


@pytest.mark.corpus
def test_esconv_splits_are_disjoint_and_equal_the_published_split_files(data_dir, tmp_path):
    if not (data_dir / "esconv/test.txt").exists():
        pytest.skip("needs the split files of thu-coai/esconv")
    for name in esconv.SPLIT_FILES.values():
        shutil.copy(data_dir / "esconv" / name, tmp_path)
    whole, split_files = load_task("esconv", data_dir), load_task("esconv", tmp_path)
    for split in SPLITS:
        assert examples_hash(whole.examples(split)) == examples_hash(split_files.examples(split))
    train, validation, test = ({dialogue_hash(each) for each in whole.dialogues(split)} for split in SPLITS)
    assert not (train & validation or train & test or validation & test)


@pytest.mark.corpus
def test_padding_in_a_copy_of_esconv_changes_no_turn(data_dir, tmp_path):
    if not (data_dir / "esconv/ESConv.json").exists():
        pytest.skip("needs ESConv.json")
    padded = (data_dir / "esconv/ESConv.json").read_text().replace('"content": "', '"content": " \\n')
    (tmp_path / "ESConv.json").write_text(padded, "utf-8-sig")
    assert load_task("esconv", tmp_path).examples("test") == load_task("esconv", data_dir).examples("test")
