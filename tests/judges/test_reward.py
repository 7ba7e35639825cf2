"""A user's function as the reward or the judge."""

import math
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

import harness
from harness import ConfigError, HarnessError, Turn, Utterance
from harness.data.task import TASKS
from harness.judges.reward import REWARDS
from harness.leaderboard.command import reproducing
from harness.runs.results.folder import RunFolder
from harness.testing import ScriptedModel
from tests.support.helpers import ROOT, read_lines

PLUGIN = """
from pathlib import Path
from harness import Options, option, reward

class Costs(Options):
    per_word: float = option(10, "The cost of a word.")

@reward("brevity", options=Costs)
def brevity(turn, reply, options):
    "Shorter is better."
    return -options.per_word * len(reply.split())

@reward("from-file")
async def from_file(turn, reply):
    return float(Path("worth.txt").read_text()) * len(reply)
"""
RUN = "run --method previous --task sample --limit 12 --plugin mine.py --json"


@pytest.fixture(autouse=True)
def plugin(monkeypatch):
    monkeypatch.setattr(REWARDS, "_entries", {})
    Path("mine.py").write_text(PLUGIN)
    return Path("mine.py")


def judged_by(function, *replies, out="run", **more):
    model = ScriptedModel(*replies or ["I see."])
    judge = harness.reward("mine", **more.pop("declared", {}))(function)
    return harness.run(**{"method": "direct", "task": "sample", "limit": 12, **more}, model=model, judge=judge, out=out)


def test_a_reward_is_scored_on_its_own_scale_with_floors_and_an_unclipped_interval(cli):
    result = cli(f"{RUN} --judge brevity --set models.judge.per_word=100 --out run").json
    words = [len(sample["response"].split()) for sample in read_lines("run/samples.jsonl")]
    metric = result["metrics"]["reward"]
    assert "satisfaction" not in result["metrics"]
    assert metric["value"] == pytest.approx(-100 * np.mean(words))
    assert metric["high"] - metric["value"] == pytest.approx(metric["value"] - metric["low"])
    assert metric["low"] < metric["high"] < 0
    assert result["floors"]["constant"]["reward"]["value"] < 0
    assert "0-5" not in metric["signature"]
    command = shlex.split(reproducing(RunFolder(Path("run")).config())[0])
    assert {"brevity", "models.judge.per_word=100.0"} <= set(command)
    assert "--scorer" not in command


def test_the_return_of_a_conversation_may_be_negative():
    result = judged_by(lambda turn, reply: -len(turn.query), limit=4, simulator="replay", set={"task.simulate": True})
    total = result.metrics["return"]
    assert total.low < total.value < total.high < 0
    assert total.bounds == (-math.inf, math.inf)


@pytest.mark.parametrize("nothing", [None, math.nan, -math.inf, {"a": 1, "b": math.inf}, {"a": None}, {}])
def test_what_is_not_a_finite_number_is_unscored(nothing):
    result = judged_by(lambda turn, reply: nothing if reply == "Hm." else 7, "Hm.", "Yes.", "No.")
    metric = result.metrics["reward"]
    assert (metric.value, metric.n, metric.unscored) == (7, 8, 4)
    assert "judge_no_value" in metric.flags


@pytest.mark.parametrize(("value", "score"), [(True, 1), (np.float32(0.5), 0.5), ({"a": 2, "b": -5}, -3), (0, 0)])
def test_any_kind_of_number_counts_and_parts_add_up(value, score):
    assert judged_by(lambda turn, reply: value).metrics["reward"].value == score


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda turn, reply: 1 / 0, r"'mine' failed on the reply 'I see.'. ZeroDivisionError.*test_reward.py, line"),
        (lambda turn, reply: "3", "gave '3'. It must give a number"),
        (lambda turn, reply: np.ones(2), "It must give a number"),
        (lambda turn, reply: 2, r"outside its bounds \(0, 1\)"),
    ],
)
def test_a_faulty_reward_stops_with_its_cause_and_keeps_the_replies(function, message):
    with pytest.raises(HarnessError, match=message):
        judged_by(function, declared={"bounds": (0, 1)})
    assert len(read_lines("run/samples.jsonl")) == 12


def test_a_reward_sees_the_reply_as_written_the_goal_and_on_request_the_strategy():
    seen = []

    def watch(turn: Turn, reply: str, strategy):
        seen.append((turn.goal, reply, strategy))
        return -1

    @harness.task("errands")
    def errands(source):
        said = (Utterance("user", "Hi"), Utterance("agent", "Hello"))
        return harness.Corpus({"test": [harness.Dialogue("1", said, goal="tea")]}, (), release="1")

    judged_by(watch, "Well — “yes”", task="errands", limit=None)
    TASKS.forget(__name__)
    assert ("tea", "Well — “yes”", None) in seen
    judged_by(watch, "Strategy: Question\nResponse: Why?", out="other")
    assert (None, "Why?", "Question") in seen
    # Nought might be the best score there is, so an empty reply is not given it unasked.
    assert judged_by(watch, "", out="empty").metrics["reward"].value == -1


def test_an_edit_makes_a_new_run_and_a_column_of_its_own(cli, plugin):
    before = cli(f"{RUN} --judge brevity").json["metrics"]["reward"]
    assert cli(f"{RUN} --judge brevity").json["metrics"]["reward"] == before
    plugin.write_text(PLUGIN.replace("return -options", "return +options"))
    after = cli(f"{RUN} --judge brevity").json["metrics"]["reward"]
    assert after["value"] == -before["value"]
    assert len(list(Path().rglob("config.json"))) == 2
    folder = next(Path().rglob("config.json")).parent
    plugin.write_text(PLUGIN.replace("return -options", "return 2 * options"))
    metrics = cli("score --plugin mine.py --judge brevity --json", folder).json["metrics"]
    assert metrics["reward/brevity"]["value"] == pytest.approx(2 * after["value"])
    assert abs(metrics["reward"]["value"]) == after["value"]


def test_so_does_a_change_to_a_file_that_it_reads(cli):
    Path("worth.txt").write_text("1")
    before = cli(f"{RUN} --judge from-file").json["metrics"]["reward"]
    Path("worth.txt").write_text("2")
    after = cli(f"{RUN} --judge from-file").json["metrics"]["reward"]
    assert after["value"] == pytest.approx(2 * before["value"])
    assert after["signature"] != before["signature"]


def test_compare_prefers_the_higher_reward_however_small_and_skips_the_unscored(cli):
    for name, reply in (("short", "Yes."), ("long", "Yes, I see.")):
        harness.run(method="direct", task="sample", limit=12, model=ScriptedModel(reply), judge="none", out=name)
    command = "compare short long --plugin mine.py --judge from-file --json"
    for worth, outcome in (("-1e-9", "win"), ("1e-9", "lose")):
        Path("worth.txt").write_text(worth)
        assert cli(command).json["metrics"][outcome]["value"] == 100
    Path("worth.txt").write_text("nan")
    win = cli(command).json["metrics"]["win"]
    assert (win["value"], win["unscored"]) == (None, 12)


def test_probe_dry_run_and_list_know_it(cli):
    probed = cli("probe --task sample --limit 12 --plugin mine.py --judge brevity --json").json
    assert probed["kinds"]["shuffled"]["auc"] == pytest.approx(0.5)
    assert probed["real_mean"] < 0
    assert cli("run --method previous --task sample --plugin mine.py --judge from-file --dry-run").status == 0
    listed = cli("list brevity --plugin mine.py --json").json["rewards"][0]
    assert (listed["help"], listed["options"][0]["key"]) == ("Shorter is better.", "models.ROLE.per_word")


def test_a_reward_trains_and_then_takes_no_rank_as_the_judge(cli, tiny, plugin):
    command = "run --method ppo --task sample --limit 2 --plugin mine.py --reward brevity --judge brevity --json"
    small = ("train.iterations=1", "train.turns_per_iteration=4", "train.validation_turns=2", "decoding.max_tokens=4")
    flags = ("--model", tiny, *(word for setting in small for word in ("--set", setting)))
    assert "judge_is_reward" in cli(command, *flags).json["metrics"]["reward"]["flags"]
    plugin.write_text(PLUGIN.replace("return -options", "return +options"))
    assert cli(command.replace("--judge brevity", "--judge none"), *flags).status == 0
    rewards = [
        next(line["reward"] for line in read_lines(log) if "reward" in line) for log in Path().rglob("log.jsonl")
    ]
    assert min(rewards) == -max(rewards) < -5


def test_mistakes_in_declaring_or_naming_one_are_refused(cli, plugin):
    with pytest.raises(ConfigError, match=r"must take \(turn, reply\)"):
        harness.reward("mine")(lambda reply: 1)
    with pytest.raises(ConfigError, match="cannot name a reward"):
        harness.reward("my:reward")
    with pytest.raises(ConfigError, match=r"@harness.reward"):
        harness.run(method="previous", task="sample", judge=lambda turn, reply: 1)
    assert "cannot be the judge" in cli(f"{RUN} --judge brevity --scorer rubric").err
    plugin.write_text(PLUGIN.replace('"brevity"', '"local"'))
    assert "both a back end and a reward" in cli(f"{RUN} --judge local").err


def test_the_guides_reward_runs_alone_and_in_a_suite(cli):
    guide = (ROOT / "docs/judges.md").read_text()
    Path("brevity.py").write_text(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1])
    alone = cli(re.search(r"harness (run .*--judge brevity.*)", guide)[1], "--json").json["metrics"]["reward"]
    Path("suite.yaml").write_text(
        "defaults: {task: sample, plugins: [brevity.py], judge: brevity, set: {models.judge.words: 10}}\n"
        "runs: [{method: [previous, constant]}]\n"
        "compare: [{a: previous, b: constant, judge: brevity}]\n"
    )
    assert cli("suite suite.yaml --out suite").status == 0
    (previous,) = (folder.result() for folder in map(RunFolder, Path("suite").rglob("*previous*")) if folder.result())
    assert previous.metrics["reward"].value == alone["value"] < 0
    (verdicts,) = Path("suite").rglob("comparisons/*.jsonl")
    assert "win" in {pair["outcome"] for pair in read_lines(verdicts)}


def test_what_a_judge_only_looks_for_on_its_first_call_does_not_part_its_scores(monkeypatch):
    """Loading a model looks up packages along the path, and files that are not there."""
    Path("lazy.py").write_text(
        "import contextlib, importlib.metadata, os, sys, harness\n"
        "@harness.reward('lazy')\n"
        "def lazy(turn, reply):\n"
        "    if sys.path[0] == os.getcwd():\n"
        "        importlib.metadata.version('pytest')\n"
        "        with contextlib.suppress(OSError):\n"
        "            open('absent.txt')\n"
        "    return 1\n"
    )

    def signature(name):
        result = harness.run(method="constant", task="sample", limit=1, judge="lazy", plugins=["lazy.py"], out=name)
        return result.metrics["reward"].signature

    later = signature("later")
    monkeypatch.syspath_prepend(Path.cwd())
    assert signature("first") == later
