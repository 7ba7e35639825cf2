import random
from pathlib import Path
from statistics import fmean

import pytest

from harness import Statistic
from harness.metrics.evaluate import jackknife
from harness.metrics.intervals import estimate
from tests.support.helpers import read_lines, text_samples

METRIC = """
import datasets
import evaluate


class Own(evaluate.Metric):
    def _info(self):
        text = datasets.Value("string")
        features = datasets.Features({"predictions": text, "references": REFERENCES})
        return evaluate.MetricInfo(description="", citation="", inputs_description="", features=features)

    def _compute(self, predictions, references, scale=1):
        return RESULT
"""
RUN = "run --method previous --task sample --judge none --out run --scorer"


@pytest.fixture(autouse=True)
def own_folders(monkeypatch, tmp_path):
    monkeypatch.setattr("evaluate.config.HF_METRICS_CACHE", tmp_path / "metrics")


def save(result, references="text"):
    Path("own.py").write_text(METRIC.replace("RESULT", result).replace("REFERENCES", references))


def test_a_corpus_metric_gets_its_value_an_interval_and_floors(cli):
    ratio = "scale * len(''.join(predictions)) / sum(len(each[0]) for each in references)"
    save(f"{{'score': {ratio}, 'order': 6}}", "datasets.Sequence(text)")
    result = cli(RUN, "evaluate:own.py,scale=100,better=higher", "--json").json
    turns, metric = read_lines("run/samples.jsonl"), result["metrics"]["evaluate:own(scale=100)"]
    expected = 100 * sum(len(turn["response"]) for turn in turns) / sum(len(turn["reference"]) for turn in turns)
    assert metric["low"] < metric["value"] == pytest.approx(expected)
    assert metric["better"] == "higher"
    assert result["floors"]["constant"]["evaluate:own(scale=100)"]["value"] != metric["value"]


def test_a_secret_argument_is_passed_on_and_never_shown(cli):
    save("{'score': len(api_key)}")
    Path("own.py").write_text(Path("own.py").read_text().replace("scale=1", "api_key=None"))
    outcome = cli(RUN, "evaluate:own.py,api_key=SECRET", "--json")
    assert outcome.json["metrics"]["evaluate:own"]["value"] == 6
    assert "SECRET" not in outcome.out + outcome.err + "".join(path.read_text() for path in Path("run").glob("*.json*"))


def test_each_key_is_a_score_and_values_per_turn_are_averaged(cli):
    save("{'characters': [len(each) for each in predictions], 'turns': len(predictions), 'hash': 'text'}")
    metrics = cli(RUN, "evaluate:own.py", "--json").json["metrics"]
    assert [name for name in metrics if ":" in name] == ["evaluate:own/characters", "evaluate:own/turns"]
    lengths = [len(turn["response"]) for turn in read_lines("run/samples.jsonl")]
    assert metrics["evaluate:own/characters"]["value"] == pytest.approx(fmean(lengths))
    save("{'characters': [0.5] * len(predictions), 'turns': 1}")
    assert "the code of a scorer" in cli(RUN, "evaluate:own.py").err


@pytest.mark.parametrize(
    ("result", "spelling", "message"),
    [
        ("{'a': 1}", "missing.py", "cannot load"),
        ("open('absent-resource')", "own.py", "absent-resource"),
        ("{'a': 1}", "own.py,key=b", "Choose from: a"),
        ("{'a': 'text'}", "own.py", "gives no number"),
    ],
)
def test_an_unusable_metric_is_reported_before_any_work(cli, result, spelling, message):
    save(result)
    outcome = cli(RUN, f"evaluate:{spelling}")
    assert (outcome.status, message in outcome.err, Path("run").exists()) == (2, True, False)


def test_the_jackknife_interval_is_as_wide_as_the_bootstraps():
    ratios = []
    for seed in range(20):
        draw = random.Random(seed)
        levels = [draw.gauss(0, 1) for _ in range(90)]
        dialogues = [dialogue for dialogue in range(90) for _ in range(4)]
        values = [levels[dialogue] + draw.gauss(0, 1) for dialogue in dialogues]
        samples = text_samples(map(repr, values), [""] * len(values), dialogues)
        whole = jackknife(samples, lambda part: fmean(float(sample.response) for sample in part), "")
        ours, usual = (estimate(each, dialogues, 1000) for each in (whole, Statistic.mean(values, "")))
        assert ours.value == pytest.approx(usual.value)
        ratios.append((ours.high - ours.low) / (usual.high - usual.low))
    assert fmean(ratios) == pytest.approx(1, abs=0.1)
