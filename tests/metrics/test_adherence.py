import json
from pathlib import Path

import pytest

import harness
from harness import Reply, method
from harness.metrics.strategy_reader import StrategyReader, strategy_reader, words
from tests.support.helpers import load_task, read_lines, write_lines

SAID = {"ask": "Why is that so?", "advise": "Try a short walk.", "comfort": "You are doing well."}


@method("claims-to-ask", roles={})
async def claims_to_ask(turn, ctx):
    return Reply({"1": "Why?", "2": "Try a walk.", "3": ""}.get(turn.query[-1], "Why?"), "ask")


@method("mislabels", roles={})
async def mislabels(turn, ctx):
    return Reply("Try a walk.", "ask")


@pytest.fixture
def task():
    """In the test split, one in four of the people's own replies has the wrong label."""
    rows = []
    for split, count in (("train", 12), ("test", 8)):
        for at in range(count):
            label = list(SAID)[at % 3]
            text = SAID["comfort" if split == "test" and at in (0, 1) else label]
            turns = [{"role": "user", "content": f"I am sad in {split} {at} {at % 4}"}]
            turns += [{"role": "assistant", "content": text, "strategy": label}]
            rows.append({"id": f"{split}{at}", "split": split, "messages": turns})
    write_lines(Path("chats.jsonl"), rows)
    return "chats.jsonl"


def run(name, task, **flags):
    return harness.run(method=name, task=task, judge="none", out=name, **flags)


def test_it_is_the_share_of_replies_that_do_as_they_claim_beside_peoples(task, cli):
    metric = run("claims-to-ask", task).metrics["adherence"]
    assert (metric.value, metric.ceiling, metric.n, metric.better) == (50, 75, 8, "neither")
    assert [line["value"] for line in read_lines("claims-to-ask/scores/adherence.jsonl")][:4] == [
        "ask",
        "ask",
        "advise",
        None,
    ]
    assert "People's own replies get 75.00 in adherence" in cli("score claims-to-ask").out
    assert "get 75.00 in Adh" in " ".join(cli("leaderboard claims-to-ask").out.split())


def test_runs_are_compared_on_it_without_the_corpus(task, cli):
    run("claims-to-ask", task), run("mislabels", task)
    run("previous", task)
    Path(task).unlink()
    one_sided = cli("compare claims-to-ask previous --json").json["metrics"]["adherence"]
    assert (one_sided["a"], one_sided["b"]) == (50, None)
    assert cli("compare claims-to-ask mislabels --json").json["metrics"]["adherence"]["value"] == 50
    assert "reads the corpus" in cli("compare claims-to-ask mislabels --scorer adherence").err


def test_it_can_be_added_to_a_stored_run(task, cli):
    before, file = run("claims-to-ask", task).metrics["adherence"], Path("claims-to-ask/metrics.json")
    stored = json.loads(file.read_text())
    del stored["metrics"]["adherence"]
    file.write_text(json.dumps(stored))
    assert "adherence" not in cli("score claims-to-ask --json").json["metrics"]
    assert "Give the path of chats.jsonl" in cli("score claims-to-ask --scorer adherence").err
    write_lines(Path("other.jsonl"), read_lines(task)[1:])
    assert "is not the corpus" in cli("score claims-to-ask --scorer adherence --task other.jsonl").err
    assert (
        cli("score claims-to-ask --scorer adherence --json --task", task).json["metrics"]["adherence"]
        == before.model_dump()
    )


def test_it_does_not_apply_without_a_claim_or_a_training_split(task):
    assert run("previous", task).metrics["adherence"].value is None
    write_lines(Path(task), [row for row in read_lines(task) if row["split"] == "test"])
    assert run("mislabels", task).metrics["adherence"].value is None


def test_the_reader_knows_only_the_training_split(task):
    signature = strategy_reader(load_task(task)).signature
    for split, is_same in (("test", True), ("train", False)):
        rows = read_lines(task)
        next(row for row in rows if row["split"] == split)["messages"][1]["content"] = "Something else."
        write_lines(Path(task), rows)
        assert (strategy_reader(load_task(task)).signature == signature) == is_same


def test_text_without_spaces_is_read_by_the_character():
    assert words("为什么\N{FULLWIDTH QUESTION MARK} It’s OK") == ["为", "什", "么", "?", "it", "s", "ok"]
    reader = StrategyReader((("你为什么难过", "ask"), ("试试散步吧", "advise")))
    assert reader.read(["为什么呢", "去散步", "…"]) == ["ask", "advise", None]
