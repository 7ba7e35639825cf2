import json
from pathlib import Path

import pytest

import harness
from tests.support.helpers import read_lines, write_lines
from tests.support.scripted import script, verdict

CLEAN = """response,reference,strategy,gold_strategy,dialogue
"Yes, I do.",I do too.,Inform,Inform,1
,Is it café?,Inform,Question,2
"""
SEMICOLONS = CLEAN.replace(",", ";").replace('"Yes; I do."', "Yes, I do.")
SAVED_AS = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t").strip(),
    "title and empty rows": "My response study,,,,\n\n" + CLEAN.replace("1\n", "1\n,,,,\n\n"),
    "headings and labels in other cases": CLEAN.replace("response,reference", "Response, REFERENCE")
    .replace("gold_strategy", "Gold Strategy")
    .replace("Inform,Inform", "inform,INFORM"),
}


def values(result):
    return {name: metric["value"] for name, metric in result["metrics"].items()}


@pytest.mark.parametrize("variant", SAVED_AS)
def test_a_table_as_people_save_it_scores_like_a_clean_one(cli, variant):
    Path("clean.csv").write_text(CLEAN)
    Path("saved.CSV").write_bytes(SAVED_AS[variant].encode())
    clean = cli("score clean.csv --json").json
    assert (clean["examples"], values(clean)["accuracy"]) == (2, 50)
    assert clean["flags"] == {"empty_response": 1, "fallback": 1}
    assert list(clean["floors"]) == ["constant"]
    assert cli("score saved.CSV --json").json == clean


def test_another_encoding_is_named_not_guessed(cli):
    Path("old.csv").write_text(CLEAN, "cp1252")
    assert "not UTF-8" in cli("score old.csv").err
    assert cli("score old.csv --json --encoding cp1252").json["examples"] == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "text,gold\nx,y\n", "Its headings are: text, gold"),
        ("a.csv", "response,reference\n", "no rows"),
        ("a.csv", 'response,reference\n"two\nlines",y\nYes, I do,z\n', "line 4 has more cells"),
        ("a.csv", 'response,reference\n"open,y\nx,y\n', "line 2 is not valid CSV"),
        ("a.csv", "response,prediction,reference\nx,y,z\n", "could be the response"),
        ("a.csv", "id,response\n30:1,x\n", "pass --task"),
        ("a.jsonl", '{"response": "x", "reference": "y"}\n{"response": "x', "line 2 is not a whole JSON value"),
        ("a.jsonl", '{"response": null, "reference": "y"}', "line 1 has no response"),
        ("a.jsonl", '{"response": "x", "reference": {"y": "z"}}', "must be text"),
        ("a.jsonl", '{"id": 1, "response": "x", "reference": "y"}\n' * 2, "repeats the id"),
        ("a.jsonl", json.dumps({"response": "x" * 20_001, "reference": "y"}), "longer than 20,000"),
        ("a.xlsx", "", "not a readable XLSX"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_file_is_refused_with_its_line(cli, name, content, message):
    Path(name).write_text(content)
    outcome = cli("score", name)
    assert outcome.status == 2
    assert message in outcome.err


def test_exported_turns_answered_elsewhere_score_like_a_run_and_join_its_board(cli):
    run = harness.run(method="previous", task="sample", judge="none", out="runs/previous")
    answers = {line["id"]: line["response"] for line in read_lines("runs/previous/samples.jsonl")}
    assert cli("data export sample --out turns.jsonl").status == 0
    write_lines(
        Path("mine.jsonl"), [line | {"response": answers[line["id"]]} for line in read_lines("turns.jsonl")[::-1]]
    )
    scored = cli("score mine.jsonl --task sample --out runs/mine --json").json
    assert values(scored) == {name: metric.value for name, metric in run.metrics.items()}
    (board,) = cli("leaderboard runs --json").json["boards"]
    assert {row["name"] for row in board["rows"]} == {"mine", "constant", "previous"}

    write_lines(Path("some.jsonl"), read_lines("mine.jsonl")[:3])
    assert "subset" in cli("score some.jsonl --task sample --json").json["metrics"]["bleu2"]["flags"]
    assert "is not a turn of sample's validation split" in cli("score some.jsonl --task sample --split validation").err


def test_strategies_given_as_class_ids_are_refused(cli):
    write_lines(Path("ids.jsonl"), [{"response": "x", "reference": "y", "strategy": 1}])
    assert "is a number" in cli("score ids.jsonl --task sample").err


def test_text_in_another_language_is_scored_only_once_that_is_named(cli):
    write_lines(Path("zh.jsonl"), [{"response": "今天天气很好", "reference": "今天天气不错"}])
    assert "does not look like English" in cli("score zh.jsonl").err
    assert values(cli("score zh.jsonl --set task.language=zh --json").json)["rouge_l"] == pytest.approx(100 * 4 / 6)


def test_scoring_again_adds_to_a_run_and_replaces_nothing(cli):
    first = harness.run(method="previous", task="sample", judge=script("a", verdict(1, 1, 1, 0, 0)), out="run")
    assert cli("score run --json").json == first.model_dump(mode="json")
    both = cli("score run --json --judge", script("b", verdict(1, 0, 0, 0, 0))).json
    assert (values(both)["satisfaction"], values(both)["satisfaction/scripted:b"]) == (3, 1)
    assert both["floors"]["constant"]["satisfaction/scripted:b"]["value"] == 1
    assert {"bleu2", "bleu2/spaces"} <= cli("score run --json --set score.tokenizer=spaces").json["metrics"].keys()


def test_an_unfinished_run_is_not_scored(cli):
    harness.run(method="previous", task="sample", judge="none", out="run")
    write_lines(Path("run/samples.jsonl"), read_lines("run/samples.jsonl")[:-1])
    outcome = cli("score run")
    assert (outcome.status, "42 lines for 43 turns" in outcome.err) == (2, True)


@pytest.mark.parametrize(
    ("per", "gives"), [("turn", "good"), ("turn", ["good"]), ("turn", 0.5), ("turn", None), ("conversation", ["good"])]
)
def test_a_scorer_that_gives_no_numbers_is_named(per, gives):
    harness.scorer("wordy", better="higher", per=per)(lambda samples, scoring: gives)
    with pytest.raises(harness.HarnessError, match=r"The scorer 'wordy' gave .* must give a list of numbers"):
        harness.run(method="previous", task="sample", judge="none", scorers=["wordy"], limit=2)
