"""Only a run with the same replies is a copy, and two versions of a method are never averaged."""

import shutil
from pathlib import Path

import pytest

import harness
from harness.core.storage import write_file
from harness.engine.served import ServedFile, Weights
from tests.support.boards import editing, only_board
from tests.support.runs import prefers_longer, run, saying
from tests.support.scripted import script


def version(folder, text, strategy="Question", **flags):
    """The model changes behind one name, which no fingerprint can see."""
    return run("mine", f"Strategy: {strategy}\nResponse: {text}", out=f"runs/{folder}", cache=False, limit=8, **flags)


def lines(cli, *folders):
    return sorted(
        row["name"] for row in cli("leaderboard --format json", *folders).json["rows"] if row["model"] != "Floors"
    )


@pytest.mark.parametrize("second", [("How do you feel about that?",), ("Hello.", "Others")])
def test_other_replies_under_the_same_settings_are_another_row(cli, second):
    version("first", "Hello.")
    version("second", *second)
    shutil.copytree("runs/first", "runs/zcopy")
    both = ["mine (version 1, first)", "mine (version 2, second)"]
    assert [name.replace("zcopy", "first") for name in lines(cli)] == both
    assert "the replies that one seed gave" in " ".join(cli("leaderboard").out.split())
    shutil.rmtree("runs/zcopy")
    for folder in ("first", "second"):
        assert cli(f"leaderboard runs/{folder} --export shared").status == 0
    assert len(lines(cli, "shared")) == len(lines(cli, "shared", "runs")) == 2


def test_compare_pools_no_seed_with_another_version(cli):
    first, second = version("first", "Hello."), version("second", "How do you feel about that?")
    version("third", "Tell me more.", seed=1)
    outcome = cli("compare runs/first runs/second --seeds --json")
    found = outcome.json["metrics"]["bleu2"]
    assert (found["a"], found["b"]) == pytest.approx((first.metrics["bleu2"].value, second.metrics["bleu2"].value))
    assert "cannot be pooled" in outcome.err
    assert "folder of their own" in " ".join(cli("compare runs constant").err.split())
    assert (len(lines(cli)), only_board(cli)["aggregates"]) == (3, [])


def test_format_1_seeds_are_averaged_only_with_those_of_the_same_plugin_file(cli):
    for seed, edit in enumerate("aab"):
        with editing(version(str(seed), f"Hello {edit}.", seed=seed).folder / "config.json") as config:
            plugins = [{"name": "mine.py", "sha256": edit}, {"name": "method mine", "sha256": "same"}]
            config["settings"] |= {"code": None, "plugins": plugins}
    assert lines(cli) == ["mine (version 1, 0)", "mine (version 2, 2)"]
    assert [each["folders"] for each in only_board(cli)["aggregates"]] == [["runs/0", "runs/1"]]
    assert "They differ in mine.py" in only_board(cli)["notes"][0]
    assert cli("compare runs/0 runs/2 --seeds --json").json["a"]["seeds"] == [0, 1]


def test_seeds_that_met_other_weights_at_one_address_are_not_averaged(cli):
    for seed, words in enumerate((["Try", "a"], ["Try", "a", "club"], ["Try", "the"])):
        folder = version(str(seed), "Hello.", seed=seed).folder
        write_file(folder / "servers.json", ServedFile(models={"m": Weights(opening=words)}))
    assert cli("leaderboard --export shared").status == 0
    for place in ("runs", "shared"):
        board = only_board(cli, place)
        assert (len(lines(cli, place)), [len(each["folders"]) for each in board["aggregates"]]) == (2, [2])
        assert "the weights that a server ran" in board["notes"][0]


def test_rows_with_one_name_show_the_setting_that_differs_and_can_be_the_baseline(cli):
    for examples in (True, False):
        saying("mine", "Hello.", out=f"runs/{examples}", set={"method.examples": examples})
    assert lines(cli) == ["mine (method.examples=False)", "mine (method.examples=True)"]
    assert cli("leaderboard --baseline", "mine (method.examples=True)").status == 0


def test_two_versions_are_two_players_before_a_judge(cli):
    judge = script("judge", prefers_longer)
    harness.compare(version("first", "Hi."), version("second", "How do you feel about that?"), judge=judge)
    (league,) = only_board(cli)["ratings"]
    assert [each["system"]["name"] for each in league] == ["mine (version 2, second)", "mine (version 1, first)"]
    assert cli("leaderboard --html out").status == 0
    assert "mine (version 2, second)</a>" in Path("out/index.html").read_text()
