"""PersuasionForGood, CraigslistBargain, and PPDPP's cases of ESConv."""

import csv
import json
import random
import shutil
from pathlib import Path

import pytest
from scipy import stats

import harness
from harness import Corpus, DataError, Dialogue, Source, Utterance, task
from harness.data.corpus import dialogue_hash
from harness.leaderboard.boards import build_boards
from harness.leaderboard.entries import find_runs
from tests.support import trained
from tests.support.goals import converse, voting, write_bargains
from tests.support.helpers import load_task, read_lines
from tests.support.scripted import REQUESTS, prompt_of, script


@pytest.mark.corpus
@pytest.mark.parametrize("protocol", ["ppdpp", "dpdp"])
def test_a_protocol_selects_ppdpps_cases_of_esconv(data_dir, protocol):
    order = list(range(1300))
    random.Random(13).shuffle(order)
    splits = load_task("esconv", data_dir, protocol=protocol).corpus.splits
    expected = {"validation": order[:130], "test": order[130:260], "train": order[260:]}
    assert {split: [int(each.id) for each in own] for split, own in splits.items()} == {
        split: sorted(own) for split, own in expected.items()
    }
    # The first case in PPDPP's own test file.
    assert next(each for each in splits["test"] if each.id == str(order[130])).private == {"problem": "sleep problems"}


@pytest.mark.corpus
def test_a_checkpoint_that_trained_on_ppdpps_test_cases_is_flagged(data_dir, tiny):
    settings = {"task.partition": "random", "train.validation_turns": 0, "train.epochs": 1}
    harness.run(**trained.arguments("sft", tiny, settings, task="esconv", data_dir=data_dir, limit=1))
    leaked = set(trained.manifest_of("run")["dialogues"])
    cast = {"simulator": script("user", "Go on."), "assessor": voting("solved"), "data_dir": data_dir}
    result = harness.run(checkpoint="run", task="esconv", limit=4, set={"task.protocol": "ppdpp"}, **cast)
    cases = {each.id: each for each in load_task("esconv", data_dir, protocol="ppdpp").dialogues("test")}
    lines = read_lines(result.folder / "samples.jsonl")
    seen = sum(dialogue_hash(cases[line["dialogue"]]) in leaked for line in lines)
    assert "seen_in_training" in result.metrics["success"].flags
    assert f"{seen} of the 4 evaluated conversations were in the training data." in result.notes
    assert "These are 4 of the 130 conversations in the test split." in result.notes
    assert [line["history"] for line in lines] == [
        [{"speaker": "user", "text": cases[line["dialogue"]].description}] for line in lines
    ]
    assert "Your problem: " in prompt_of(REQUESTS["user"][0])


@pytest.mark.corpus
def test_persuasionforgood_has_labelled_dialogues_in_every_split(data_dir):
    corpus = load_task("persuasionforgood", data_dir).corpus
    labelled = {
        split: (len(own), sum(any(said.strategy for said in each.utterances) for each in own))
        for split, own in corpus.splits.items()
    }
    assert labelled == {"train": (777, 229), "validation": (87, 26), "test": (153, 45)}
    dialogues = {each.id: each for own in corpus.splits.values() for each in own}
    assert {(each.utterances[0].speaker, each.utterances[1].speaker) for each in dialogues.values()} == {
        ("agent", "user")
    }
    # Its third turn greets, says something else, and then asks about giving.
    known = dialogues["20180719-210146_172_live"]
    assert (known.utterances[2].strategy, known.private, len(corpus.strategies)) == (
        "task-related-inquiry",
        {"succeeds_at": 9},
        27,
    )


def test_a_stock_exchange_after_the_opening_does_not_make_a_case_seen():
    stock = ("How much of your payment would you like to give to the charity now?", "I would like to give nothing.")

    @task("stock", environment="persuasion")
    def with_stock(source):
        def case(id, *opening):
            texts = enumerate((*opening, *stock))
            return Dialogue(id, tuple(Utterance("user" if at % 2 else "agent", text) for at, text in texts))

        return Corpus({"train": [case("0", "Hi.", "Hello.")], "test": [case("1", "Morning.", "Hey."), case("2")]})

    result = converse(method="constant", task="stock", limit=2, assessor=voting("agrees"), model=None)
    assert any(note.startswith("1 of the 2 evaluated conversations are in the training") for note in result.notes)


@pytest.mark.corpus
def test_craigslistbargain_has_ppdpps_cases_on_fewer_listings(data_dir):
    corpus = load_task("craigslistbargain", data_dir).corpus
    listings = {split: {corpus.clusters[each.id] for each in own} for split, own in corpus.splits.items()}
    shared = sum(corpus.clusters[each.id] in listings["validation"] for each in corpus.splits["test"])
    assert (len(corpus.splits["test"]), len(listings["test"]), shared, corpus.caveat) == (188, 66, 39, "")


def test_intervals_and_paired_tests_of_bargains_resample_listings(cli):
    def seller(request):
        return "Deal." if "number 0" in prompt_of(request) else "No."

    def assessor(request):
        return "Agreed: yes\nPrice: 200" if "Seller: Deal." in prompt_of(request) else "Agreed: no"

    flags = write_bargains(cases=12, listings=3) | {"limit": "all", "settings": {"task.simulator.max_turns": 1}}
    flags |= {"simulator": script("user", seller), "assessor": script("assessor", assessor)}
    a, b = converse("a", **flags), converse("b", **flags)
    success = a.metrics["success"]
    assert (success.low / 100, success.high / 100) == pytest.approx(stats.binomtest(1, 3).proportion_ci())
    assert len(json.loads((a.folder / "influence.json").read_text())["dialogues"]) == 3
    assert harness.compare(a, b).metrics["success"].value == 0
    assert cli("leaderboard --json").json["boards"][0]["sort"] == "success"
    assert len(harness.compare(a, b, judge=script("judge", "JUDGE: [[A]]")).outcomes) == 3
    cli("leaderboard --export shared")
    (exported,) = build_boards(find_runs([Path("shared")])[0], None)  # which has no samples to fall back on
    assert all(row.standings for row in exported.rows)


def test_bargains_open_with_the_list_price_and_can_also_be_plain_turns():
    played = converse(**write_bargains(), assessor=voting("Agreed: no"), settings={"task.simulator.max_turns": 1})
    history = read_lines(played.folder / "samples.jsonl")[0]["history"]
    assert [(said["speaker"], "$200" in said["text"]) for said in history] == [("agent", False), ("user", True)]
    plain = converse("b", {"task.protocol": "none"}, **write_bargains(), simulator=None, judge="none")
    assert "bleu2" in plain.metrics and "success" not in plain.metrics


def test_without_its_training_file_bargaining_evaluates_but_does_not_train(tiny):
    flags = write_bargains(training=False) | {"assessor": voting("Agreed: no")}
    assert converse(**flags, settings={"task.simulator.max_turns": 1}).examples == 1
    with pytest.raises(DataError, match="has no train split"):
        converse("b", method="ppo", model=tiny, **flags)


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"seller_price": 200', '"seller_price": "ask me"', "in case 0, could not convert"),
        ('"propose"', '"shout"', "unknown act 'shout'"),
        ('"item_name"', '"item"', "case 0 lacks the field 'item_name'"),
    ],
)
def test_a_damaged_file_of_bargains_is_named(old, new, problem):
    path = write_bargains()["data_dir"] / "craigslistbargain/cb-test.txt"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(DataError, match=rf"cb-test\.txt is damaged.*{problem}"):
        load_task("craigslistbargain", Path("data"))


@pytest.mark.corpus
def test_an_appeal_that_has_lost_its_text_is_named(data_dir):
    path = shutil.copytree(
        data_dir / "persuasionforgood", Path("data/persuasionforgood"), copy_function=shutil.copyfile
    )
    path.chmod(0o700)
    with (path / "full_dialog.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    rows[1][rows[0].index("Unit")] = ""
    with (path / "full_dialog.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    with pytest.raises(DataError, match="20,931 utterances, not 20,932"):
        load_task("persuasionforgood", Path("data"))


def test_a_download_is_checked_against_its_git_id(site):
    (site.folder / "a.txt").write_text("hello\n")
    source, url = Source("own", None, Path("data"), fetching=True), f"{site.url}/a.txt"
    with pytest.raises(DataError, match="does not match its checksum"):
        source.file("a.txt", url, git_blob="0" * 40)
    assert not source.local("a.txt")
    assert source.file("a.txt", url, git_blob="ce013625030ba8dba906f756967f9e9ca394464a").read_text() == "hello\n"
