import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

import harness
from harness import Corpus, Dialogue, Label, Reply, Sample, TaskOptions, Utterance
from harness.data.dataset import Dataset
from harness.runs.analysis.analyse import transitions
from harness.runs.generation import make_sample
from tests.support.helpers import load_task, measure, read_lines
from tests.support.runs import run
from tests.support.tosca import arguments


def analyses(folder="runs/a"):
    return json.loads(Path(folder, "analyses.json").read_text())


def cells(matrix):
    return {
        (row, column): count
        for row, counts in zip(matrix["rows"], matrix["counts"], strict=True)
        for column, count in zip(matrix["columns"], counts, strict=True)
        if count
    }


def test_confusions_and_scores_per_strategy_are_stored_with_the_run():
    result, found, lines = run("a"), analyses(), read_lines("runs/a/samples.jsonl")
    gold, predicted = ([line[key] for line in lines] for key in ("gold_strategy", "strategy"))
    labels, scores = found["confusion"]["rows"], list(found["strategies"].values())
    assert found["confusion"]["counts"] == confusion_matrix(gold, predicted, labels=[*labels, "invalid"])[:-1].tolist()
    expected = precision_recall_fscore_support(gold, predicted, labels=labels, zero_division=0)
    for name, column in zip(("precision", "recall", "f1"), expected, strict=False):
        assert [each[name] or 0 for each in scores] == pytest.approx(100 * column)
    assert found["strategies"]["Self-disclosure"]["precision"] is None
    preferences = [each["preference"] for each in scores if each["preference"] is not None]
    assert np.std(preferences) == pytest.approx(result.metrics["bias"].value)


@pytest.mark.parametrize(
    ("grouping", "key"), [("by_gold_strategy", "gold_strategy"), ("by_predicted_strategy", "strategy")]
)
def test_a_group_is_scored_as_its_turns_alone_would_be(grouping, key):
    run("a")
    lines = [line for line in read_lines("runs/a/samples.jsonl") if line[key] == "Question"]
    samples = [Sample(line["id"], line["dialogue"], line["response"], line["reference"]) for line in lines]
    group = analyses()[grouping]["Question"]
    assert group["turns"] == len(samples)
    for name in ("bleu2", "rouge_l", "distinct2"):
        assert group["metrics"][name]["value"] == pytest.approx(measure(name, samples).value)


def test_transitions_stay_within_a_dialogue():
    def chat(id, labels):
        return Dialogue(id, tuple(Utterance(("user", "agent")[at % 2], "Hi.", each) for at, each in enumerate(labels)))

    labels = (Label("ask"), Label("tell"))
    chats = [chat("1", ["ask", "tell", "ask", "ask", "tell", "tell"]), chat("2", ["tell", "ask"])]
    examples = Dataset("chats", Corpus({"test": chats}, labels), TaskOptions()).examples("test")
    samples = [make_sample(example, Reply("Why?", "ask")) for example in examples]
    found = {kind: matrix.model_dump() for kind, matrix in transitions(samples, labels, None).items()}
    assert cells(found["reference/agent_to_agent"]) == {("tell", "ask"): 1, ("ask", "tell"): 1}
    assert cells(found["agent_to_agent"]) == {("ask", "ask"): 2}
    assert cells(found["user_to_agent"]) == {("ask", "ask"): 2, ("tell", "ask"): 2}
    assert found["agent_to_agent"]["shares"] == [[1, 0], [None, None]]


def test_turns_with_another_between_them_are_no_transition():
    run("b", task="sample", set={"task.turns_per_dialogue": 2})
    ids = [tuple(line["id"].split(":")) for line in read_lines("runs/b/samples.jsonl")]
    order = [tuple(example.turn.id.split(":")) for example in load_task("sample").examples("test")]
    adjacent = sum(a[0] == b[0] and order.index(b) == order.index(a) + 1 for a in ids for b in ids)
    assert sum(cells(analyses("runs/b")["transitions"]["agent_to_agent"]).values()) == adjacent < 10


def test_tags_are_counted_and_chained_within_a_reply(cli):
    run("a", "<Question> Why? <sadness> Oh. <Information> It helps. <odd> Bye.", method="coct")
    found = analyses()
    assert found["tags"]["per_reply"] == {"4": 43}
    assert found["tags"]["counts"]["unknown"] == {"odd": 43}
    assert found["tags"]["chains"] == {"strategy → emotion → strategy → unknown": 43}
    assert cells(found["transitions"]["tags/strategy"]) == {("Question", "Information"): 43}
    assert cells(found["transitions"]["tags/emotion"]) == {}
    assert "Successive strategy tags" in cli("analyse runs/a").out


def test_analyses_are_rebuilt_for_a_run_without_them_and_survive_scoring(cli):
    run("a", judge="vowels")
    before = analyses()
    Path("runs/a/analyses.json").unlink()
    assert cli("analyse runs/a --json").json == before == analyses()
    cli("score runs/a --set score.tokenizer=spaces")
    assert {"satisfaction", "bleu2", "bleu2/spaces"} <= set(analyses()["by_gold_strategy"]["Question"]["metrics"])


def test_any_runs_replies_get_a_mean_q_and_reward_under_a_planner(cli, tiny):
    trained = harness.run(**arguments(tiny, {"train.iterations": 2}, judge="vowels"))
    other = run("a", limit=6)
    q = [list(line["calls"][0]["scores"].values()) for line in read_lines("run/samples.jsonl")]
    labels = list(load_task("sample").corpus.strategies)

    (values,) = cli("analyse runs/a --checkpoint run --reward vowels --json").json["values"].values()
    lines = read_lines(other.folder / "samples.jsonl")
    for system, key in (("run", "strategy"), ("reference", "gold_strategy")):
        expected = np.mean([row[labels.index(line[key])] for row, line in zip(q, lines, strict=True)])
        assert values["systems"][system]["q"]["value"] == pytest.approx(expected, abs=1e-4)
    assert values["systems"]["previous"]["q"]["value"] is None
    assert "judge_is_reward" not in values["systems"]["run"]["reward"]["flags"]

    (own,) = cli("analyse run --checkpoint run --reward vowels --json").json["values"].values()
    assert own["systems"]["run"]["q"]["value"] == pytest.approx(own["best_q"]["value"])
    assert own["systems"]["run"]["reward"]["value"] == pytest.approx(trained.metrics["satisfaction"].value)
    assert "own_planner" in own["systems"]["run"]["q"]["flags"]
    assert "judge_is_reward" in own["systems"]["run"]["reward"]["flags"]
    assert "name that model with --reward" in cli("analyse runs/a --checkpoint run").out
    assert len(analyses()["values"]) == 2


@pytest.mark.slow
@pytest.mark.corpus
def test_esconv_keeps_the_order_of_its_stages(data_dir):
    harness.run(method="constant", task="esconv", judge="none", limit=100, data_dir=data_dir, out="runs/a")
    rows = analyses()["transitions"]["reference/agent_to_agent"]["rows"]
    assert [row[:4] for row in rows] == ["Ques", "Rest", "Refl", "Self", "Affi", "Prov", "Info", "Othe"]
