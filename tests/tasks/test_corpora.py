"""DailyDialog, EmpatheticDialogues and MultiWOZ. The small copies here are model-written."""

import asyncio
import hashlib
import io
import json
import shutil
import tarfile

import pytest

import harness
from harness import DataError, Reply
from harness.data.dataset import examples_hash
from harness.runs.generation import answer_with_floors, make_sample
from harness.tasks import dailydialog, empatheticdialogues, esconv, multiwoz
from tests.support.corpora import zipped
from tests.support.helpers import load_task, measure

SPLITS = ("train", "validation", "test")
HEADER = "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\n"
ROWS = (
    'hit:1_conv:2,1,proud,I won_comma_ at last.,4,"I won the race,5|5,\n'
    "hit:1_conv:2,2,proud,I won_comma_ at last.,7,Well done_comma_ you!,it was fun,,one|two|three\n"
    "hit:1_conv:2,3,proud,I won_comma_ at last.,4,Thank you.\r\n"
    "\n"
    "hit:1_conv:2,4,proud,I won, at last.,7,A shifted row,5|5,\n"
    "hit:3_conv:6,1,sad,My cat left.,,My cat has left.,,\n"
    "cut short\n"
    'hit:3_conv:6,2,sad,My cat left.,,Did you put up a "lost" sign?,,'
)


def publish(site, name, content):
    (site.folder / name).parent.mkdir(exist_ok=True)
    (site.folder / name).write_bytes(content)
    return hashlib.sha256(content).hexdigest()


def publish_dailydialog(site, monkeypatch):
    def split_zip(split):
        texts = f"Are you in the {split} ? __eou__ Yes , I ’ m here . __eou__\nHello . __eou__ How are you ? __eou__\n"
        files = {"": texts, "act_": "2 1 \n1 2 \n" if split != "train" else "2 \n1 2 \n", "emotion_": "4 0 \n0 0 \n"}
        return zipped({f"{split}/dialogues_{kind}{split}.txt": text for kind, text in files.items()})

    archive = zipped({f"EMNLP_dataset/{split}.zip": split_zip(split) for split in SPLITS})
    monkeypatch.setattr(dailydialog, "SHA256", publish(site, "daily.zip", archive))
    monkeypatch.setattr(dailydialog, "URL", f"{site.url}/daily.zip")


def publish_empatheticdialogues(site, monkeypatch):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name in empatheticdialogues.FILES.values():
            content = (HEADER + ROWS.replace("hit", name[:-4])).encode()
            member = tarfile.TarInfo(f"empatheticdialogues/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    monkeypatch.setattr(empatheticdialogues, "SHA256", publish(site, "ed.tar.gz", buffer.getvalue()))
    monkeypatch.setattr(empatheticdialogues, "URL", f"{site.url}/ed.tar.gz")


def publish_multiwoz(site, monkeypatch):
    def content(name):
        turns = [{"speaker": "USER", "utterance": "I need\na taxi."}, {"speaker": "SYSTEM", "utterance": "From where?"}]
        return json.dumps([{"dialogue_id": name.replace("/", "-"), "turns": turns}]).encode()

    files = {
        split: {name: publish(site, name, content(name)) for name in names} for split, names in multiwoz.FILES.items()
    }
    monkeypatch.setattr(multiwoz, "FILES", files)
    monkeypatch.setattr(multiwoz, "URL", site.url)


PUBLISH = {
    "dailydialog": publish_dailydialog,
    "empatheticdialogues": publish_empatheticdialogues,
    "multiwoz": publish_multiwoz,
}


@pytest.mark.parametrize("task", PUBLISH)
def test_a_corpus_downloads_once_and_a_short_copy_is_pointed_out(cli, site, monkeypatch, tmp_path, task):
    PUBLISH[task](site, monkeypatch)
    downloaded = load_task(task)
    assert cli(f"data fetch {task} --data-dir mine").status == 0
    shutil.rmtree(site.folder)
    assert len(downloaded.examples("test")) == 2
    assert load_task(task) == load_task(task, tmp_path / "mine") == downloaded
    assert any(
        "the published one has" in note for note in harness.run(method="constant", task=task, judge="none").notes
    )


@pytest.mark.parametrize("task", PUBLISH)
def test_a_web_page_in_place_of_a_corpus_is_refused(cli, site, monkeypatch, tmp_path, task):
    PUBLISH[task](site, monkeypatch)
    assert cli(f"data fetch {task} --data-dir mine").status == 0
    for path in (*site.folder.rglob("*.*"), *(tmp_path / "mine").rglob("*.*")):
        if path.is_file():
            path.write_text("<html>Sign in</html>")
    for flags, cause in (("", "checksum"), ("--data-dir mine", "is damaged"), ("--data-dir site", "There is no")):
        if task == "multiwoz" and cause == "There is no":
            shutil.rmtree(site.folder / "dev")
        outcome = cli(f"data show {task} {flags}")
        assert outcome.status == 2
        assert all(part in outcome.err for part in (cause, site.url, "--data-dir"))


def test_dailydialogs_labels_overlap_and_options(site, monkeypatch):
    publish_dailydialog(site, monkeypatch)
    dataset = load_task("dailydialog")
    first = dataset.examples("test")[0]
    assert (first.turn.query, first.turn.emotion) == ("Are you in the test?", "happiness")
    assert (first.reference, first.strategy) == ("Yes, I'm here.", "inform")
    assert [example.strategy for example in dataset.examples("train")] == [None, "question"]
    assert load_task("dailydialog", raw_text=True).examples("test")[0].reference == "Yes , I ’ m here ."
    assert load_task("dailydialog", drop_seen=True).examples("test") == [first]


@pytest.mark.parametrize(
    ("raw", "natural"),
    [
        ("It ’ s $ 5 , isn ’ t it ?", "It's $5, isn't it?"),
        ('He said " no " ( twice ) .', 'He said "no" (twice).'),
        ("At ten o ’ clock , ma ’ am .", "At ten o'clock, ma'am."),
        ("Fine.See you at 3.30 .", "Fine. See you at 3.30."),
    ],
)
def test_dailydialogs_tokenising_is_undone(raw, natural):
    assert dailydialog.natural(raw) == natural


def test_ragged_rows_and_stray_quotes_neither_swallow_nor_shift_others():
    dialogues, skipped = empatheticdialogues.parse("test.csv", HEADER + ROWS)
    assert [[(said.speaker, said.text) for said in dialogue.utterances] for dialogue in dialogues] == [
        [("user", '"I won the race'), ("agent", "Well done, you!"), ("user", "Thank you.")],
        [("user", "My cat has left."), ("agent", 'Did you put up a "lost" sign?')],
    ]
    assert (dialogues[0].description, dialogues[0].emotion) == ("I won, at last.", "proud")
    assert skipped == [6, 8]


def test_skipped_rows_are_counted_and_borrowed_strategies_go_unscored(site, monkeypatch):
    publish_empatheticdialogues(site, monkeypatch)
    dataset = load_task("empatheticdialogues")
    assert "skipped in test.csv: 2, the first on line 6" in dataset.corpus.caveat
    assert dataset.corpus.strategies == esconv.STRATEGIES
    assert harness.run(method="constant", task="empatheticdialogues", judge="none").metrics["accuracy"].value is None


def test_multiwoz_cannot_be_trained_on(site, monkeypatch):
    publish_multiwoz(site, monkeypatch)
    assert load_task("multiwoz").examples("test")[0].turn.query == "I need a taxi."
    with pytest.raises(DataError, match=r"no train split.*--checkpoint"):
        harness.run(method="tosca", task="multiwoz")


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("task", "turns"), [("dailydialog", 3_700), ("empatheticdialogues", 5_259), ("multiwoz", 7_372)]
)
def test_the_published_counts(data_dir, task, turns):
    dataset = load_task(task, data_dir)
    assert len(dataset.examples("test")) == turns
    assert "the published one has" not in dataset.corpus.caveat
    assert not any("_comma_" in example.reference or "\n" in example.reference for example in dataset.examples("test"))


@pytest.mark.corpus
@pytest.mark.parametrize(("task", "accuracy"), [("esconv", 20.08), ("dailydialog", 52.14)])
def test_the_majority_baseline(data_dir, task, accuracy):
    dataset = load_task(task, data_dir)
    examples = dataset.examples("test")
    floors = asyncio.run(answer_with_floors(examples, dataset))
    samples = floors.samples([make_sample(example, Reply("")) for example in examples])["constant"]
    assert round(measure("accuracy", samples, dataset.corpus.strategies).value, 2) == accuracy


@pytest.mark.slow
@pytest.mark.corpus
def test_dailydialogs_overlap_with_train_needs_only_the_published_files(cli, data_dir, tmp_path):
    if not (data_dir / "dailydialog/test.zip").exists():
        pytest.skip("needs the three zips of DailyDialog")
    for split in SPLITS:
        shutil.copy(data_dir / f"dailydialog/{split}.zip", tmp_path)
    assert cli("data show dailydialog --json --data-dir .").json["found_in_train"]["test"] == {
        "dialogues": 151,
        "turns": 885,
    }
    assert len(load_task("dailydialog", tmp_path, drop_seen=True).dialogues("test")) == 849


@pytest.mark.corpus
def test_esconvs_random_partition_depends_on_its_own_seed(data_dir):
    first, again, other = (load_task("esconv", data_dir, partition="random", partition_seed=seed) for seed in (0, 0, 1))
    assert [len(first.dialogues(split)) for split in SPLITS] == [1_053, 117, 130]
    assert examples_hash(first.examples("test")) == examples_hash(again.examples("test"))
    assert first.dialogues("test") != other.dialogues("test")


@pytest.mark.corpus
def test_failed_esconv_loads_as_it_is(data_dir):
    if not (path := data_dir / "esconv/FailedESConv.json").exists():
        pytest.skip("needs FailedESConv.json")
    dataset = load_task(str(path))
    assert len(dataset.dialogues("test")) == 196
    assert sum(len(dialogue.utterances) for dialogue in dataset.dialogues("test")) == 5_230
    assert dataset.corpus.strategies == (*esconv.STRATEGIES, "Direct Guidance")
