"""Doing what an error says, word for word, gives the right result."""

import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.corpora import A1, TEXTS, U1, WHOLE, read
from tests.support.outputs import GOLD, SAID, records, save
from tests.support.runs import saying
from tests.support.scripted import script

OTHERS = ["No.", "Not at all."]


def advised(outcome, flag):
    """The values of a flag in an error's advice, as a shell would read them."""
    assert outcome.status == 2
    return [shlex.split(each)[0] for each in re.findall(rf"""{flag} ((?:'[^']*'|"[^"]*"|[^\s,])+)""", outcome.err)]


def bleu(cli, *arguments):
    return cli("score --json", *arguments).json["metrics"]["bleu2"]["value"]


@pytest.mark.parametrize("names", [("Mrs. Lee", "Dr. O'Neil"), ("🧑", "🤖"), (">", "<")])
def test_speakers_are_mapped_as_advised(cli, names):
    path = save("a.csv", records(dialogue_id=[1] * 4, speaker=names * 2, text=TEXTS))
    user, agent = advised(cli("data export", path), "--set")
    found = cli("data export", path, "--set", user.replace("PART", "user"), "--set", agent.replace("PART", "agent"))
    assert [json.loads(line)["reference"] for line in found.out.splitlines()] == TEXTS[1::2]


def test_the_third_speaker_need_not_be_the_odd_one(cli):
    speakers = ["Chair", "Ada", "Jun", "Ada", "Jun"]
    path = save("a.csv", records(dialogue_id=[1] * 5, speaker=speakers, text=["Welcome.", *TEXTS]))
    assert "among Chair, Ada, Jun, with" in cli("data export --set task.first_speaker=user", path).err
    assert read(path, first_speaker="user", roles={"Chair": "skip"}) == WHOLE


def test_headings_that_no_option_tells_apart_are_to_be_renamed(cli):
    path = save("a.csv", records(prompt=[U1], reply=[A1], Reply=["No."]))
    assert "Rename one." in cli("data export", path).err


@pytest.mark.parametrize(
    "cells",
    [
        [[said, other] for said, other in zip(SAID, OTHERS, strict=True)],
        [{"words": said} for said in SAID],
        [[{"words": said}] for said in SAID],
    ],
)
def test_the_path_to_a_reply_is_the_advised_one(cli, cells):
    path = save("a.jsonl", records(**{"model output": cells}, reference=GOLD))
    column = advised(cli("score", path), "--column")[0].replace("FIELD", "words")
    assert bleu(cli, path, "--column", column) == bleu(cli, save("b.jsonl", records(response=SAID, reference=GOLD)))


def test_no_column_is_advised_for_a_file_without_headings(cli):
    path = save("a.jsonl", list(zip(SAID, OTHERS, strict=True)))
    assert "Save one for each turn." in cli("score", path, "--references", save("b.txt", "\n".join(GOLD))).err


def test_files_are_paired_by_the_advised_column(cli):
    path = save("a.jsonl", records(**{"my key": ["b", "a"]}, response=SAID[::-1]))
    files = path, "--references", save("b.jsonl", records(**{"my key": ["a", "b"]}, reference=GOLD))
    (column,) = advised(cli("score", *files), "--column")
    assert bleu(cli, *files, "--column", column) == bleu(cli, save("c.jsonl", records(response=SAID, reference=GOLD)))


def test_a_finished_run_that_lost_lines_is_not_said_to_resume(cli):
    command = "run --method previous --task sample --judge none --limit 4 --out"
    assert cli(command, "a").status == 0
    samples = Path("a/samples.jsonl")
    samples.write_text(samples.read_text().partition("\n")[2])
    assert "with another --out" in cli("score a").err
    Path("a/metrics.json").unlink()
    assert "unfinished: run its command again" in cli("score a").err


def test_returns_of_another_discount_are_added_as_advised(cli):
    simulated = {"judge": "vowels:x", "limit": 2, "simulator": script("user", "Tell me more.")}
    saying("a", "Yes, I see.", set={"task.simulate": True, "score.gamma": 0.9}, **simulated)
    halved = saying("b", "Yes, I see.", set={"task.simulate": True, "score.gamma": 0.5}, **simulated)
    assert "and its --judge" in cli("compare runs/a runs/b --set score.gamma=0.5").err
    assert "nothing without --judge" in cli("score runs/a --set score.gamma=0.5").err
    found = cli("score runs/a --set score.gamma=0.5 --judge vowels:x --json").json["metrics"]
    assert found["return/vowels:x"]["value"] == halved.metrics["return"].value != found["return"]["value"]
