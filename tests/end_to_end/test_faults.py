"""A full disk, a server that dies, a damaged cache or checkpoint, and two processes at once."""

import shutil
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest

import harness
from harness import DataError, HarnessError
from harness.core.storage import Appender, cache_folder
from harness.engine.cache import FILE_NAME, Cache
from harness.rl.snapshots import Snapshots
from tests.support.forks import start
from tests.support.helpers import read_lines
from tests.support.runs import run, varied
from tests.support.scripted import REQUESTS, script
from tests.support.stub_server import StubServer, completion, failure
from tests.support.trained import arguments, trained_weights

FULL = Path("/dev/full")
ADAPTER = "train/checkpoint/responder/adapter_model.safetensors"

with_a_full_device = pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")


def halve(path):
    Path(path).write_bytes(Path(path).read_bytes()[: Path(path).stat().st_size // 2])


@with_a_full_device
@pytest.mark.parametrize("name", ["floors.json", "metrics.json"])
def test_a_full_disk_is_named_and_the_replies_are_kept(cli, monkeypatch, name):
    write = Path.write_text
    command = "run --method direct --task sample --judge none --no-cache --out run --model"
    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_text", lambda path, *text: write(FULL if name in path.name else path, *text))
        outcome = cli(command, script("m", varied))
    assert outcome.status == 1
    assert "The disk is full" in outcome.err
    assert name in outcome.err
    assert not Path("run/metrics.json").exists()
    assert cli(command, script("m", varied)).status == 0
    assert not REQUESTS["m"]


@with_a_full_device
def test_nothing_follows_a_line_that_could_not_be_written():
    (path := Path("lines.jsonl")).symlink_to(FULL)
    file = Appender(path)
    for _ in range(2):
        with pytest.raises(HarnessError, match="No space"):
            file.add("{}\n")
        assert not path.is_file()
        path.unlink(missing_ok=True)


def test_a_full_cache_stops_a_suite_at_once(cli, monkeypatch):
    opened = Cache.__init__

    def with_no_room(cache, folder):
        opened(cache, folder)
        cache._database.execute("PRAGMA max_page_count=1")

    monkeypatch.setattr(Cache, "__init__", with_no_room)
    Path("s.yaml").write_text("runs: [{method: direct, task: sample, judge: none, seed: [0, 1]}]")
    outcome = cli("suite s.yaml --model", script("m", varied))
    assert outcome.status == 1
    assert "The disk is full" in outcome.err
    assert len(list(Path("runs/s").iterdir())) == 1


def test_a_servers_full_disk_is_not_taken_for_ours(cli, server):
    server.answer = lambda body: failure(500, "No space left on device")
    outcome = cli("run --method direct --task sample --judge none --limit 2 --model", server.model)
    assert ("No space left" in outcome.err, "The disk is full" in outcome.err) == (True, False)


def test_a_server_that_dies_loses_no_answer(cli, server):
    def die_after_ten(body):
        if len(server.bodies) == 10:
            server.close()
        return completion(f"Response: {body['seed']}")

    server.answer = die_after_ten
    settings = [f"--set=models.responder.{each}" for each in ("concurrency=1", "retries=0", "deployment=mine")]
    command = "run --method direct --task sample --judge none --no-cache --out run"
    outcome = cli(command, "--model", server.model, *settings)
    assert outcome.status == 1
    assert "Finished work is saved" in outcome.err
    assert len(read_lines("run/samples.jsonl")) == 10
    with closing(StubServer()) as restarted:
        assert cli(command, "--model", restarted.model, *settings).status == 0
    assert len(restarted.bodies) == 33


@pytest.mark.parametrize("damage", ['\'{"text": "cut\'', "'[1]'", "NULL", "x'ff00'"])
def test_a_damaged_answer_in_the_cache_is_asked_for_again(capsys, damage):
    first = run("m")
    with closing(sqlite3.connect(cache_folder() / FILE_NAME, isolation_level=None)) as database:
        database.execute(f"UPDATE calls SET answer = {damage} WHERE rowid = 3")
    assert run("m", out="again").metrics == first.metrics
    assert len(REQUESTS["m"]) == 1
    assert "is damaged" in capsys.readouterr().err


def test_a_cache_that_was_cut_short_is_named_and_left_alone():
    run("m")
    halve(cache := cache_folder() / FILE_NAME)
    before = cache.read_bytes()
    with pytest.raises(HarnessError, match=r"is damaged .* Delete it"):
        run("m", out="again")
    assert cache.read_bytes() == before
    assert run("m", out="again", cache=False).examples == 43


def test_two_processes_share_the_cache_but_not_a_folder(cli, server):
    both_asking, release = threading.Barrier(3), threading.Event()

    def hold_the_first_calls(body):
        if not release.is_set():
            both_asking.wait(60)
            release.wait(60)
        return completion(f"Response: {body['seed']}")

    server.answer = hold_the_first_calls
    command = f"run --method direct --task sample --judge none --model {server.model}"
    words = f"{command} --set=models.responder.concurrency=1"
    processes = [
        start("harness", f"{words} --seed={seed} --out=run{seed}".split(), Path.cwd(), "out", "err") for seed in (0, 1)
    ]
    both_asking.wait(60)
    refused = cli(f"{command} --seed 0 --out run0")
    release.set()
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [0, 0], Path("err").read_text()
    assert (refused.status, "Another process is working in run0" in refused.err) == (1, True)
    assert [cli(f"{command} --seed {seed} --out again{seed}").status for seed in (0, 1)] == [0, 0]
    assert len(server.bodies) == 2 * 43


def test_a_truncated_checkpoint_is_named_and_its_scores_stay(tiny):
    first = harness.run(**arguments("sft", tiny))
    halve(f"run/{ADAPTER}")
    with pytest.raises(DataError, match=r"responder/adapter_model\.safetensors is cut short"):
        harness.run(checkpoint="run", task="sample", judge="none")
    assert harness.run(**arguments("sft", tiny)).metrics == first.metrics


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: halve(folder / "resume.safetensors"), "resume.safetensors is damaged"),
        (lambda folder: halve(next(folder.glob("candidate-*/*/*.safetensors"))), "is cut short"),
        (lambda folder: shutil.rmtree(next(folder.glob("candidate-*"))), "has lost the responder's best weights"),
    ],
)
def test_damage_before_the_end_of_training_never_becomes_a_checkpoint(tiny, monkeypatch, damage, message):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Snapshots, "publish", lambda snapshots: 1 / 0)
        harness.run(**arguments("sft", tiny))
    damage(Path("run/train/checkpoint"))
    with pytest.raises(DataError, match=message):
        harness.run(**arguments("sft", tiny))
    assert not Path("run/train/checkpoint/checkpoint.json").exists()


def test_replies_from_a_deleted_checkpoint_are_not_mixed_with_new_ones(tiny):
    harness.run(**arguments("sft", tiny))
    weights, samples = trained_weights("run"), Path("run/samples.jsonl")
    expected = samples.read_text()
    samples.write_text(expected.replace('"response": "', '"response": "from other weights '))
    Path("run/metrics.json").unlink()
    shutil.rmtree("run/train/checkpoint")
    harness.run(**arguments("sft", tiny))
    assert (trained_weights("run"), samples.read_text()) == (weights, expected)
    assert "from other weights" in next(Path("run").glob("samples-*.jsonl")).read_text()
