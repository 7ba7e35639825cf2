"""Every release must open what is in tests/stored. Never write those files again: add a folder for a new format."""

import json
import shutil
from operator import methodcaller
from pathlib import Path

import pytest

from tests.support.helpers import ROOT, read_lines
from tests.support.scripted import with_context
from tests.support.tiny import tiny_backend

STORED = ROOT / "tests/stored/format-1"
TINY = "--model tiny --planner tiny --set models.planner.dtype=float32"


@pytest.fixture(autouse=True)
def copied(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


def stored(name):
    return json.loads((STORED / name).read_text())


def values(result):
    return {name: metric["value"] for name, metric in result["metrics"].items()}


def replies(folder):
    return [(line["id"], line["strategy"], line["response"]) for line in read_lines(Path(folder, "samples.jsonl"))]


def test_the_files_stay_small():
    assert sum(path.stat().st_size for path in STORED.rglob("*") if path.is_file()) < 500_000


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_a_finished_run_scores_the_same(cli):
    before, after = values(stored("runs/tosca/metrics.json")), values(cli("score runs/tosca --json").json)
    assert {name: after[name] for name in before} == pytest.approx(before)
    assert after.keys() - before.keys() == {"bleu1", "bleu3", "bleu4", "distinct1"}
    assert cli("analyse runs/tosca --json").json["confusion"] == stored("runs/tosca/analyses.json")["confusion"]


def test_the_checkpoint_gives_the_same_replies(cli):
    moved = cli("run --config tosca.yaml --checkpoint runs/tosca")
    assert (moved.status, "not on this machine. Name your copy with" in moved.err) == (2, True)
    assert cli("run --config tosca.yaml --checkpoint runs/tosca --model tiny --planner tiny --out again").status == 0
    assert replies("again") == replies(STORED / "runs/tosca")


@pytest.mark.parametrize(("flags", "dtype"), [("", "float16"), ("--set models.planner.dtype=float32", "float32")])
def test_a_copy_of_a_checkpoints_base_runs_in_the_stored_precision(cli, flags, dtype):
    manifest = Path("runs/tosca/train/checkpoint/checkpoint.json")
    manifest.write_text(manifest.read_text().replace('"float32"', '"float16"'))  # which auto never chooses
    found = cli(f"run --task sample --judge none --checkpoint runs/tosca --model tiny --planner tiny {flags} --dry-run")
    assert "responder  tiny (float16)\n" in found.err
    assert f"planner  tiny ({dtype})\n" in found.err


@pytest.mark.parametrize(
    ("flags", "advice"),
    [("--out runs/tosca", "--checkpoint runs/tosca"), ("--seed 1 --out runs/half-trained", "the code that began it")],
)
def test_a_run_is_neither_carried_on_by_later_code_nor_passed_off_as_its_result(cli, flags, advice):
    before = files("runs")
    outcome = cli(f"run --config tosca.yaml {TINY} {flags}")
    assert (outcome.status, "an earlier release made it" in outcome.err, advice in outcome.err) == (2, True, True)
    assert files("runs") == before


def test_the_cache_answers_the_calls_that_were_made(monkeypatch):
    model = tiny_backend("tiny")
    monkeypatch.setattr(model, "generate", None)
    for line in read_lines(STORED / "runs/direct/samples.jsonl"):
        (call,) = line["calls"]
        ask = methodcaller("generate", call["prompt"], prefill="Strategy:")
        assert with_context(model, ask, scope=line["id"], cache=True, max_tokens=6)[0].text == call["text"]


def test_a_stored_run_ranks_as_free_and_apart_from_constrained_ones(cli):
    for format in ("free", "constrained"):
        assert (
            cli(f"run --config direct.yaml --model tiny --out runs/{format} --set decoding.format={format}").status == 0
        )
    boards = {
        each["protocol"]["decoding.format"]: each["rows"] for each in cli("leaderboard runs --json").json["boards"]
    }
    assert (len(boards["free"]), len(boards["constrained"])) == (5, 3)
    assert "decoding.format" not in cli("compare runs/direct runs/free").out
    assert "decoding.format (free against constrained)" in str(cli("compare runs/direct runs/constrained --json").json)


def test_the_leaderboard_and_comparisons_open(cli):
    found = cli("leaderboard runs --html site --json").json
    assert list(found["skipped"]) == ["runs/half-trained"]
    (board,) = found["boards"]
    assert {row["name"] for row in board["rows"]} == {"tosca(history=1)", "direct", "constant", "previous"}
    assert values(board["comparisons"][0]) == values(stored("runs/tosca/comparisons/direct-vowels-ddaea7e2.json"))
    paired = values(stored("runs/tosca/comparisons/direct-6bb9854e.json"))
    assert values(cli("compare runs/tosca runs/direct --json").json) == pytest.approx(paired)


def test_rating_sheets_import(cli):
    def means(ratings):
        return {system: values({"metrics": each}) for system, each in ratings["systems"].items()}

    assert means(cli("rate import ratings --json").json) == means(stored("ratings/ratings.json"))
