"""The site's files. What a reader does with them is in test_site_in_a_browser.py."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

import harness
from harness.core.yaml_text import parse_yaml
from harness.leaderboard.command import reproducing
from harness.runs.results.folder import RunFolder
from tests.support.boards import all_text
from tests.support.helpers import ROOT
from tests.support.runs import run, saying
from tests.support.scripted import script
from tests.support.trained import arguments


def test_no_samples_leaves_out_all_text_even_over_an_earlier_build(cli):
    folder = run("a", "<a secret tag> Quite private words.", method="coct").folder
    harness.compare(folder, "reference", judge=script("judge", "A telling reason.\nJUDGE: [[A]]"))
    sample = RunFolder(folder).samples()[0]
    quoted = ["secret tag", "private words", "telling reason", sample.reference, sample.history[0].text]
    assert cli("leaderboard --html out").status == 0
    assert all(words in all_text("out") for words in quoted)
    Path("out/assets/logo.txt").write_text("mine")
    shutil.copytree("out/data", "out/.harness-partial-killed")
    assert cli("leaderboard --html out --no-samples").status == 0
    assert not [words for words in quoted if words in all_text("out")]
    assert Path("out/assets/logo.txt").read_text() == "mine"


def test_a_board_names_the_rows_whose_bias_is_degenerate(cli):
    assert cli("leaderboard --html out --task esconv", ROOT / "results").status == 0
    named = re.search(r"Bias is degenerate.* This concerns (.*)\.</li>", Path("out/index.html").read_text())[1]
    assert "constant" in named.split(", ") and "ppo" not in named.split(", ")


def test_worker_processes_write_the_same_site_and_report_damaged_turns(cli, monkeypatch):
    def built(folder):
        assert "line 1 is damaged" in cli(f"leaderboard --html {folder}").err
        return {file.relative_to(folder): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}

    run("good")
    (saying("torn", "Hello.").folder / "samples.jsonl").write_text("{\n")
    alone = built("alone")
    monkeypatch.setattr("harness.leaderboard.site.data.BYTES_PER_WORKER", 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr("harness.leaderboard.site.data.read_outlines", None)  # so that only another process succeeds
    assert built("shared") == alone
    assert any(file.name == "index.js" for file in alone)


def test_bad_folders_and_damaged_parts_are_listed_without_local_paths(cli, tmp_path):
    run("good")
    for name in ("unfinished", "damaged", "newer", "nameless"):
        shutil.copytree("runs/good", f"runs/{name}")
    Path("runs/unfinished/metrics.json").unlink()
    Path("runs/damaged/metrics.json").write_text('{"format": 1')
    Path("runs/newer/config.json").write_text('{"format": 2}')
    config = json.loads(Path("runs/good/config.json").read_text())
    Path("runs/nameless/config.json").write_text(json.dumps(config | {"settings": config["settings"] | {"task": {}}}))
    torn = saying("torn", "Hello.").folder
    (torn / "samples.jsonl").write_text('{"id": "0:1"}]); alert(1); ([\n')
    (torn / "analyses.json").write_text("[]")
    (torn / "train").mkdir()
    (torn / "train/log.jsonl").write_text("{}\n")

    outcome = cli("leaderboard --html out", tmp_path / "runs")
    page = Path("out/index.html").read_text()
    reasons = (
        "It is unfinished",
        "metrics.json is damaged",
        "newer release",
        "task.name: Field required",
        "line 1 is damaged",
        "analyses of",
        "curves of",
    )
    assert outcome.status == 0
    assert [reason for reason in reasons if reason not in page or reason not in outcome.err] == []
    assert ">good</a>" in page and ">torn</a>" in page
    assert str(tmp_path) not in all_text("out") and "alert" not in all_text("out")


@pytest.mark.parametrize("variant", ["direct", "quick", "sft", "tosca", "checkpoint", "simulated"])
def test_the_command_on_a_runs_page_gives_its_settings_again(cli, tiny, variant):
    options = {
        "method.delimiter": "[]",
        "method.concept_types": "emotion,topic",
        "decoding.top_k": 3,
        "task.merge": True,
    }
    folder = {
        "direct": lambda: run("a b", method="coct", limit=7, seed=3, set=options, judge="vowels"),
        "quick": lambda: run("a", profile="quick", split="validation", set={"method.examples": False}),
        "sft": lambda: harness.run(**arguments("sft", tiny, {"train.weights": "full", "train.learning_rate": 2e-4})),
        "tosca": lambda: harness.run(**arguments("tosca", tiny, {"method.without": "im"})),
        "checkpoint": lambda: harness.run(
            checkpoint=harness.run(**arguments("sft", tiny)).folder,
            task="sample",
            judge="none",
            limit=3,
            set={"decoding.max_tokens": 4},
        ),
        "simulated": lambda: run(
            "a", simulator=script("user", "Go on."), limit=2, set={"task.simulate": True, "task.simulator.max_turns": 2}
        ),
    }[variant]().folder
    config = RunFolder(folder).config()
    supplied = {"tiny": str(tiny), "CHECKPOINT": "run"}
    words = [supplied.get(word, word) for word in shlex.split(reproducing(config)[0].replace("\\\n", ""))]
    again = cli("", *words[1:], "--dry-run", "--json").json
    assert (again["name"], again["settings"]) == (config.name, config.settings.model_dump(mode="json"))


def test_serve_listens_on_loopback_until_interrupted(monkeypatch):
    run("a")
    monkeypatch.setenv("BROWSER", "true")
    command = [sys.executable, "-m", "harness", "leaderboard", "--serve"]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", server.stderr.readline())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert ">a</a>" in direct.open(url).read().decode()
        finally:
            server.send_signal(signal.SIGINT)
    assert server.returncode == 0


def test_every_published_row_fills_its_table():
    papers = parse_yaml((ROOT / "leaderboard/published.yaml").read_text(), "published.yaml")
    numbers = [sorted({int(table["title"].split()[1][:-1]) for table in paper["tables"]}) for paper in papers]
    assert numbers == [[3, 4, 5, 6, 14, 15], [2, 3, 6, 7, 8]]
    for table in (table for paper in papers for table in paper["tables"]):
        widths = {len(figures.split()) for rows in table["groups"].values() for figures in rows.values()}
        assert widths == {len(table["columns"])}, table["title"]
