"""Judges and the critic, read by their probabilities."""

import math

import pytest

import harness
from harness import Completion, ConfigError
from harness.core.records import Step
from harness.judges.criteria import CRITERIA
from tests.support.helpers import read_lines
from tests.support.runs import shown
from tests.support.scripted import DIMENSIONS, REQUESTS, Scripted, script, verdict

EXPECTED = {"score.probabilities": True}
CRITIC = {"task.simulate": True, "task.simulator.max_turns": 2, "task.simulator.stop": "critic-probabilities"}


@pytest.fixture
def with_probabilities(monkeypatch):
    monkeypatch.setattr(Scripted, "capabilities", frozenset({"generate", "probabilities"}))


def weighed(names, chances):
    """An answer that writes the first of these values for each field, and passes over the others."""
    likeliest = [(f" {value}".encode(), math.log(chance)) for value, chance in chances.items()]
    steps = []
    for name in names:
        steps += [Step.of(f"\n{name}:".encode(), []), Step.of(likeliest[0][0], likeliest)]
    return Completion(b"".join(step.written for step in steps).decode(), len(steps), steps=tuple(steps))


@pytest.mark.usefixtures("with_probabilities")
def test_expected_grades_stand_beside_the_written_ones(cli):
    def judge(request):
        is_rubric = "1 to 5" in request.messages[0]["content"]
        asked = [name for name in CRITERIA if name.capitalize() in request.messages[-1]["content"]]
        return weighed(asked, {4: 0.5, 5: 0.25, 1: 0.25} if is_rubric else {1: 0.8, 0: 0.2})

    model = script("judge", judge)
    harness.run(method="constant", task="sample", limit=2, judge=model, scorers=["rubric"], out="run")
    found = cli("score run --json --scorer rubric --set score.probabilities=true --judge", model).json["metrics"]
    for name, values in {"satisfaction": (5, 4), "rubric/fluency": (4, 3.5)}.items():
        both = found[name], found[f"{name}/{model}"]
        assert [each["value"] for each in both] == pytest.approx(values)
        assert ["|grades:expected" in each["signature"] for each in both] == [False, True]
    probed = cli("probe --task sample --limit 2 --json --set score.probabilities=true --judge", model)
    assert probed.json["real_mean"] == pytest.approx(4)


@pytest.mark.usefixtures("with_probabilities")
def test_a_verdict_that_comes_without_probabilities_is_unscored():
    def judge(request):
        return verdict(1, 1, 1, 1, 1) if shown(request) == ["Hello."] else weighed(DIMENSIONS, {1: 0.8, 0: 0.2})

    result = harness.run(method="previous", task="sample", limit=4, judge=script("judge", judge), set=EXPECTED)
    metric = result.metrics["satisfaction"]
    assert (metric.value, metric.n, metric.unscored) == (pytest.approx(4), 3, 1)
    assert "judge_no_probabilities" in metric.flags


@pytest.mark.usefixtures("with_probabilities")
@pytest.mark.parametrize(
    ("assessment", "votes", "ending"),
    [
        (weighed(["Trouble"], {"better": 0.6, "solved": 0.4}), {"better": 0.6, "solved": 0.4}, "solved"),
        (weighed(["Trouble"], {"solved": 0.7, "worse": 0.3}), {"solved": 0.7, "worse": 0.3}, None),
        ("Trouble: solved", {"unreadable": 1}, None),
    ],
)
def test_one_call_of_the_critic_replaces_ten(assessment, votes, ending):
    user = script("user", lambda request: "Go on." if request.sampling.temperature else assessment)
    result = harness.run(method="constant", task="sample", limit=1, judge="none", simulator=user, set=CRITIC)
    first = read_lines(result.folder / "samples.jsonl")[0]
    assert {label: share for label, share in first["details"]["critic"].items() if share} == pytest.approx(votes)
    assert (first["ending"], len(first["simulator_calls"])) == (ending, 2)


@pytest.mark.parametrize(("role", "settings"), [("judge", EXPECTED), ("simulator", CRITIC)])
def test_a_model_without_probabilities_is_refused_before_any_call(role, settings):
    with pytest.raises(ConfigError, match="scripted:plain gives no probabilities"):
        harness.run(method="constant", task="sample", set=settings, **{"judge": "none", role: script("plain", "")})
    assert not REQUESTS["plain"]
