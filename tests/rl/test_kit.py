"""The kit's front door, and its groups of replies and of episodes."""

import ast
import inspect
import json
import os
import shutil
import subprocess
import sys
from importlib import import_module
from itertools import pairwise
from pathlib import Path

import pytest

import harness
from harness import ConfigError, Corpus, Dialogue, Episode, Outcome, Reply, TrainingError, Utterance, rl
from harness.testing import ScriptedModel
from tests.support.helpers import ROOT
from tests.support.learners import training_on
from tests.support.tiny import tiny_backend
from tests.support.trained import log_of

COLLECTED = []


@harness.environment("countdown", endings=["done"], pays=True)
class Countdown:
    """Ends after one to three replies, by chance, and pays only then. It cannot tell the reward of a mumble."""

    def open(self, case, scene):
        return Episode(history=case.utterances, description=f"secret {scene.random.random()}")

    async def step(self, episode, reply, scene):
        if reply == "mumble":
            return Outcome(episode.answered("Pardon?"), reward=None)
        if episode.replies == 3 or scene.random.random() < 0.4:
            return Outcome(episode, reward=-20.0 * episode.replies, ending="done")
        return Outcome(episode.answered("More."))


@harness.task("countdowns", environment="countdown")
def countdowns(source):
    def cases(split):
        return [Dialogue(f"{split}-{n}", (Utterance("user", f"Case {split} {n}"),)) for n in range(5)]

    return Corpus({split: cases(split) for split in ("train", "validation", "test")}, has_references=False)


class CollectorOptions(rl.RolloutOptions):
    episodes: bool = harness.option(False, "Collect whole episodes.")
    mumbles_in: str = harness.option("nowhere", "The end of the ids of the turns in which it mumbles.")
    ends: bool = harness.option(True, "Call `end`.")
    collects: int = harness.option(1, "How often it collects in an iteration.")


@rl.rl_trainer("collector", options=CollectorOptions, demand=lambda training: rl.rollout_demand(training, []))
async def collect(training):
    options = training.options

    async def act(turns, explores):
        return [rl.Action("mumble" if t.id.endswith(options.mumbles_in) else t.id, None, 1, False) for t in turns]

    COLLECTED.clear()
    async with rl.Iterations(training, act) as iterations:
        for _ in iterations:
            method = iterations.collect_episodes if options.episodes else iterations.collect_groups
            COLLECTED.extend([await method(3) for _ in range(options.collects)])
            if options.ends:
                await iterations.end()


@harness.method("collector", trainer="collector")
async def collector(turn, ctx):
    return Reply("Hello.")


def collected(out="run", environment="countdown", **settings):
    usual = {"iterations": 8, "turns_per_iteration": 6, "parallel_episodes": 2, "simulator.max_turns": 4}
    settings = {f"train.{name}": value for name, value in (usual | settings).items()} | {
        "task.environment": environment
    }
    flags = {"method": "collector", "task": "countdowns", "judge": "none", "limit": 2, "out": out}
    return harness.run(**flags, model=ScriptedModel("Hi"), set=settings)


def test_a_group_of_replies_shares_one_state_and_its_first_carries_on():
    result = collected()
    groups = [group for iteration in COLLECTED for group in iteration]
    assert [len(group) for group in groups] == [3] * 16
    assert all(len({(step.turn.history, step.turn.description) for step in group}) == 1 for group in groups)
    assert len({step.turn.id for group in groups for step in group}) == 48
    later = [group[0].turn for group in groups if len(group[0].turn.history) > 1]
    assert later and all(turn in [group[0].following for group in groups] for turn in later)
    assert not any("nearly constant" in note for note in result.notes)


def test_a_group_of_episodes_shares_one_case_and_the_run_never_exceeds_its_budget():
    result = collected(episodes=True)
    groups = [group for iteration in COLLECTED for group in iteration]
    episodes = [episode for group in groups for episode in group]
    assert all(len(group) == 3 and len({episode[0].turn.description for episode in group}) == 1 for group in groups)
    assert any(len({len(episode) for episode in group}) > 1 for group in groups)
    assert all(step.following == then.turn for episode in episodes for step, then in pairwise(episode))
    assert all((each[-1].following, each[-1].reward) == (None, -20 * len(each)) for each in episodes)
    assert 48 - 3 * 4 < sum(map(len, episodes)) <= 48
    assert log_of("run")[0]["endings"] == {"done": 3 * len(COLLECTED[0])}
    assert -60 <= log_of("run")[-1]["validation_reward"] <= -20
    assert any("the best on 5 validation episodes" in note for note in result.notes)


def test_an_episode_with_an_unscored_turn_is_left_out_whole_and_counted():
    result = collected(episodes=True, mumbles_in="episode-1/2:0")
    assert len(COLLECTED[0][0]) == 2
    assert sum(line["unscored"] for line in log_of("run")) == 1
    (note,) = (note for note in result.notes if "left out of training" in note)
    assert int(note.split()[0]) > 1
    with pytest.raises(TrainingError, match="environment gave no reward for 48 of 48"):
        collected("mute", mumbles_in="")


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"turns_per_iteration": 7}, ConfigError, "multiple of the group's size, 3"),
        ({"episodes": True, "iterations": 1}, ConfigError, "may take 12 turns"),
        ({"collects": 2}, TrainingError, "spent its budget"),
        ({"ends": False}, TrainingError, "without a call of `end`"),
    ],
)
def test_a_loop_that_would_quietly_miss_its_budget_or_its_log_is_stopped(settings, error, message):
    with pytest.raises(error, match=message):
        collected(**settings)


def test_a_loop_that_stops_early_keeps_its_last_weights(tiny):
    training = training_on(tiny_backend(tiny), rl.WeightOptions())
    network = rl.fork(training.network("responder"), training.options, 0)
    with rl.Steps(training, training.options, 9, {}, {"responder": network}) as steps:
        for step in steps:
            steps.end(step, {})
            if step == 2:
                break
    assert steps.choice("step", 4) == "The weights are from step 2 of 9, the last."
    assert Path("responder/adapter_model.safetensors").exists()


def test_each_lazy_name_is_the_one_that_type_checkers_see():
    statements = [node for node in ast.walk(ast.parse(inspect.getsource(rl))) if isinstance(node, ast.ImportFrom)]
    homes = {alias.name: node.module for node in statements if "harness" in node.module for alias in node.names}
    assert sorted(homes) == sorted(rl.__all__)
    assert all(getattr(rl, name) is getattr(import_module(home), name) for name, home in homes.items())


HASHES = """
from harness.core.fingerprint.built_in import _read, built_in_code
from pathlib import Path
import json

ROOTS = ["harness.trainers.grpo", "harness.rl.Actor", "harness.rl", "harness.rl.WeightOptions", "harness.methods.ppo"]
before = [built_in_code([root]) for root in ROOTS]
losses = Path("harness/rl/losses.py")
losses.write_text(losses.read_text().replace("-torch.minimum(", "-torch.maximum("))
_read.cache_clear()
print(json.dumps([built_in_code([root]) != old for root, old in zip(ROOTS, before)]))
"""


def test_an_edit_to_a_loss_makes_a_new_run_of_whatever_imports_it_from_the_kit():
    shutil.copytree(ROOT / "harness", "harness", ignore=shutil.ignore_patterns("__pycache__"))
    env = os.environ | {"PYTHONPATH": str(Path.cwd())}
    done = subprocess.run([sys.executable, "-c", HASHES], capture_output=True, text=True, env=env)
    assert json.loads(done.stdout or pytest.fail(done.stderr)) == [True, True, True, False, False]
