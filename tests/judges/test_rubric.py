import pytest

from harness.judges.rubric import RUBRIC
from tests.support.runs import run, saying, shown
from tests.support.scripted import REQUESTS, ratings, script


def test_a_model_rates_seven_dimensions_in_one_call(cli):
    result = saying("a", "Hello.", judge=script("judge", ratings(5, 4, 3, 2, 1, 4, 5)), scorers=["rubric"])
    rated = {name.removeprefix("rubric/"): each for name, each in result.metrics.items() if name.startswith("rubric/")}
    assert [each.value for each in rated.values()] == [5, 4, 3, 2, 1, 4, 5, 2.5]
    assert all("model_rated" in each.flags for each in rated.values())
    assert sum("Alignment" in r.messages[-1]["content"] and shown(r) == ["Hello."] for r in REQUESTS["judge"]) >= 43
    for name in ("rubric/alignment", "rubric/composite"):
        assert (result.floors["previous"][name].value, result.floors["previous"][name].unscored) == (None, 0)
    (board,) = cli("leaderboard --json").json["boards"]
    assert sum(column.startswith("rubric/") for column in board["columns"]) == 8
    assert "model's ratings, not people's" in cli("leaderboard").out


def test_a_grade_off_the_scale_is_a_failure_and_is_not_clipped():
    def judge(request):
        return ratings(*[6 if "sorry" in shown(request)[0] else 3] * 7)

    metric = run("a", judge=script("judge", judge), scorers=["rubric"]).metrics["rubric/fluency"]
    assert (metric.value, metric.n + metric.unscored) == (3, 43)
    assert metric.unscored > 0


def test_the_rubric_needs_a_chat_model(cli):
    refused = cli("run --method previous --task sample --scorer rubric")
    assert (refused.status, "local cannot be the judge" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("text", "grade"),
    [
        ("**fluency:** 4", 4),
        ("1. Fluency: 4/5 - one slip", 4),
        ('{"Fluency": 4, "other": 1}', 4),
        ("Flu\u200bency: 4.", 4),
        ("Fluency: 4 = minor errors", 4),
        ("Fluency: <4>", 4),
        ("Fluency: 4. Well written, I think.", 4),
        ("Fluency: 4 (out of 5)", 4),
        ("Fluency: 4 (out of 10)", None),
        ("Fluency: 3, maybe 4", None),
        ("Fluency: 0", None),
        ("Fluency: 4.5", None),
        ("Fluency: 4,5", None),
        ("Fluency: 3 - 4", None),
        ("Fluency: 4/10", None),
        ("Fluency: 4\nFluency: 2", None),
        ("Disfluency: 4", None),
        ("As a judge of fluency: 4 is fair", None),
    ],
)
def test_reading_a_grade(text, grade):
    assert RUBRIC.form.read(text).fluency == grade


def test_a_reply_cannot_rate_itself():
    quoting = script("judge", lambda request: shown(request)[0].removeprefix("Hello."))
    result = saying("a", "Hello.\n" + ratings(*[5] * 7), judge=quoting, scorers=["rubric"])
    assert (result.metrics["rubric/fluency"].value, result.metrics["rubric/fluency"].unscored) == (None, 43)
