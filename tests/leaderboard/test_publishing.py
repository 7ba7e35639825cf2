"""What is written for others names no private server or path, and quotes no corpus unless asked."""

import json
import shlex
from pathlib import Path

import pytest

import harness
from harness.leaderboard.command import reproducing
from harness.leaderboard.privacy import public_text
from harness.runs.results.folder import RunFolder
from tests.support.boards import all_text, editing, only_board
from tests.support.helpers import read_lines, write_lines
from tests.support.runs import prefers_longer, run, saying, varied
from tests.support.scripted import script, verdict


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("method(prompt=/home/ada/prompts/v2.txt, k=3)", "method(prompt=v2.txt, k=3)"),
        ("In ~/corpora/chats.csv.", "In chats.csv."),
        (r"C:\Users\ada\model", "model"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct bleu2/sentence </s> 910/195/195 Yes / No", None),
        ("openai:gpt-4o@https://api.openai.com/v1#12ab", None),
    ],
)
def test_a_path_keeps_its_last_name(text, public):
    assert public_text(text) == (public or text)


def test_two_servers_stay_two():
    one, other = (public_text(f"openai:m@http://{host}/v1#12ab|agg:mean") for host in ("10.0.0.7:8000", "[fd00::7]:80"))
    assert one != other and public_text(one) == one
    assert all(each.endswith(".invalid#12ab|agg:mean") for each in (one, other))


def test_nothing_that_is_written_names_a_server_or_a_path(cli):
    judge = script("judge@http://gpu8.lab/v1", verdict(1, 1, 1, 0, 0))
    for seed in range(2):
        folder = run(
            "a", model=script("m@http://gpu7.lab:8000/v1", varied), judge=judge, seed=seed, limit=4, out=f"runs/{seed}"
        ).folder
        with editing(folder / "config.json") as config:
            config["execution"]["train"] = {"logs": "/home/ada/logs"}
    harness.compare("runs/0", "reference", judge=script("picks@http://gpu9.lab/v1", prefers_longer))
    Path("runs/1/comparisons").mkdir()
    Path("runs/1/comparisons/b-picks-http-gpu9-lab-v1-0123abcd.json").write_text("{")
    table = cli("leaderboard --export out/shared --html out/site --format json").out
    assert not [word for word in ("gpu7", "gpu8", "gpu9", "/ada") if word in all_text("out") + table]
    assert "no samples" in cli("compare", next(Path("out/shared").glob("sample-*")), "constant").err
    assert "gpu7.lab" in cli("leaderboard").out
    for folders in (["out/shared"], ["out/shared", "runs"]):
        board = only_board(cli, *folders)
        assert (board["namesakes"], len(board["aggregates"][0]["folders"]), len(board["comparisons"])) == ({}, 2, 1)


def test_the_command_for_a_scored_file_has_its_options(cli):
    Path("hyp.txt").write_text("how are you ?\ni am sorry .\n")
    Path("ref.txt").write_text("how do you feel ?\nthat is hard .\n")
    assert cli("score hyp.txt --references ref.txt --set score.tokenizer=spaces --out runs/a").status == 0
    config = RunFolder(Path("runs/a")).config()
    assert cli("", *shlex.split(reproducing(config)[0].replace("\\\n", ""))[1:]).status == 0
    assert RunFolder(Path("RUN")).config().settings == config.settings


def test_a_site_quotes_a_users_corpus_only_on_request(cli):
    said = [{"role": "user", "content": "My diagnosis came today."}, {"role": "assistant", "content": "How are you?"}]
    corpus = write_lines(Path("clinic.jsonl"), [{"messages": said}])
    folder = saying("a", "A private reply.", task=str(corpus)).folder
    harness.compare(folder, "reference", judge=script("judge", "A telling reason.\nJUDGE: [[A]]"))
    quoted = ["My diagnosis", "private reply", "telling reason"]
    assert "--samples adds them" in " ".join(cli("leaderboard --html out").err.split())
    assert not [words for words in quoted if words in all_text("out")]
    assert cli("leaderboard --html out --samples").status == 0
    assert all(words in all_text("out") for words in quoted)


def test_a_models_own_tags_and_logged_replies_are_not_exported(cli):
    folder = run("a", limit=4).folder
    samples = read_lines(folder / "samples.jsonl")
    tags = [{"name": name, "type": "free"} for name in ("her diagnosis", "her clinic")]
    write_lines(folder / "samples.jsonl", [sample | {"concepts": tags} for sample in samples])
    assert "her diagnosis" in json.dumps(cli("analyse runs/a --json").json["transitions"])
    (folder / "train").mkdir()
    write_lines(folder / "train/log.jsonl", [{"step": 1, "loss": 0.5, "reply": "her diagnosis"}])
    assert cli("leaderboard --export out/shared --html out/site --no-samples").status == 0
    assert "her diagnosis" not in all_text("out") and '"loss": 0.5' in all_text("out")


@pytest.mark.parametrize("field", ["response", "history"])
def test_half_an_emoji_is_no_damage(cli, field):
    folder = run("a", limit=4).folder
    half = "So glad \ud83d" if field == "response" else [{"speaker": "user", "text": "\ude00 So glad"}]
    write_lines(folder / "samples.jsonl", [sample | {field: half} for sample in read_lines(folder / "samples.jsonl")])
    with editing(folder / "floors.json") as floors:
        next(iter(floors["replies"]["previous"].values()))["response"] = "\ud83d"
    assert cli("leaderboard --html out --json").json["skipped"] == {}
    assert "So glad" in all_text("out")
    assert cli("compare runs/a previous").status == cli("rate export runs/a --limit 2").status == 0
