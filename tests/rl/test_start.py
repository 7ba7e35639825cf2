"""`train.start`: what each RL method begins with, and what its result says of that."""

from collections import Counter
from pathlib import Path
from statistics import fmean

import pytest
import torch
from safetensors.torch import load_file

import harness
from harness import ConfigError, rl
from harness.core.storage import read_file
from harness.engine.q_scale import QScale
from harness.metrics.strategy_reader import strategy_reader
from harness.rl import warm
from harness.rl.typical import typical_turns
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import Request
from harness.runs.results.fingerprint import configuration_id
from harness.runs.results.schema import RunConfig
from tests.support.helpers import load_task, read_lines, slow_but, write_lines
from tests.support.scripted import script
from tests.support.trained import arguments, kill_at_snapshot, log_of, manifest_of, trained_weights

WARM = {"train.start": "warm", "train.warm": {"turns": 6, "batch_size": 3, "learning_rate": 0.02}}
BRIEF = {"train.iterations": 1, "train.validation_turns": 0}
SAID = {"Question": "How are you doing today?", "Comfort": "I am sorry that it hurts."}


@harness.reward("brief")
def brief(turn, reply):
    return -len(reply)


def weights(folder):
    return load_file(Path(folder, "adapter_model.safetensors"))


def notes_of(run):
    return " ".join(manifest_of(run)["notes"])


def two_strategies():
    lines = [
        {
            "split": ("train", "train", "validation", "test")[n // 12],
            "messages": [
                {"role": "user", "content": f"Hi {n}"},
                {"role": "assistant", "content": list(SAID.values())[n % 2], "strategy": list(SAID)[n % 2]},
            ],
        }
        for n in range(48)
    ]
    return write_lines(Path("chats.jsonl"), lines)


@pytest.fixture(scope="module")
def begun(tiny, tmp_path_factory):
    """ToSCA's warm start, and nothing after it."""
    out = tmp_path_factory.mktemp("start") / "run"
    harness.run(**arguments("tosca", tiny, WARM | {"train.iterations": 0}, out=out, cache=False))
    return out


@pytest.mark.parametrize("variant", ["ppo", "grpo", "dqn", "dat", "ppdpp", "reinforce"])
def test_every_method_gets_the_same_warm_start_and_names_it(tiny, begun, variant):
    harness.run(**arguments(variant, tiny, WARM | BRIEF))
    shared = weights(begun / "train/checkpoint/responder")
    torch.testing.assert_close(weights("run/train/checkpoint/resume-warm/responder"), shared, rtol=0, atol=0)
    assert "a warm start on the gold replies of 6 typical turns" in notes_of("run")
    kept = weights("run/train/checkpoint/responder")
    assert all(torch.equal(kept[name], shared[name]) for name in shared) == (variant in ("dqn", "dat", "ppdpp"))


def test_a_runs_path_gives_what_warming_up_again_would(tiny, begun):
    harness.run(**arguments("tosca", tiny, WARM | BRIEF, out="warm"))
    harness.run(**arguments("tosca", tiny, {"train.start": begun} | BRIEF, out="path"))
    assert trained_weights("warm") == trained_weights("path")
    assert f"the planner and the responder of the tosca checkpoint {trained_weights(begun)[:8]}" in notes_of("path")
    assert "Of its start: Training began with a warm start" in notes_of("path")
    assert log_of("path")[0]["kl"] == 0  # the reference is the start, and not the base model


def test_a_frozen_responder_plays_with_the_starts_weights(tiny, begun):
    def first_replies(variant, settings):
        out = f"{variant}-{len(settings)}"
        harness.run(**arguments(variant, tiny, BRIEF | {"train.dqn.updates": 1} | settings, out=out))
        return [line["response"] for line in read_lines(Path(out, "train/rollouts.jsonl"))]

    assert first_replies("dqn", {"train.start": begun}) != first_replies("dqn", {})
    assert manifest_of("dqn-1")["models"].keys() == {"planner", "responder"}


def test_another_method_takes_only_the_roles_that_it_has(tiny, begun):
    harness.run(**arguments("ppo", tiny, BRIEF | {"train.start": begun}))
    assert manifest_of("run")["models"].keys() == {"responder"}
    with pytest.raises(ConfigError, match="can start only from sft or archer"):
        harness.run(**arguments("archer", tiny, {"train.start": begun}, out="archer"))
    with pytest.raises(ConfigError, match=r"trained with train\.weights=lora"):
        harness.run(**arguments("ppo", tiny, {"train.start": begun, "train.weights": "full"}, out="full"))


def test_a_start_supplies_the_shape_of_its_adapters(tiny):
    harness.run(**arguments("ppo", tiny, BRIEF | {"train.lora_rank": 2}, out="start"))
    harness.run(**arguments("grpo", tiny, BRIEF | {"train.start": "start"}))
    assert manifest_of("run")["train"]["lora_rank"] == 2
    with pytest.raises(ConfigError, match=r"trained with train\.lora_rank=2"):
        harness.run(**arguments("grpo", tiny, {"train.start": "start", "train.lora_rank": 4}, out="other"))


def test_a_judge_that_trained_the_start_favours_the_run(tiny):
    harness.run(**arguments("ppo", tiny, BRIEF, out="start"))
    carried_on = arguments("ppo", tiny, BRIEF | {"train.start": "start"}, reward="brief", judge="vowels")
    assert "judge_is_reward" in harness.run(**carried_on).metrics["satisfaction"].flags


def test_seeds_that_each_carry_on_from_their_own_start_are_one_system(tiny):
    def system(seed, start_seed):
        harness.run(**arguments("ppo", tiny, BRIEF, seed=start_seed, out=f"start-{start_seed}"))
        settings, out = BRIEF | {"train.start": f"start-{start_seed}"}, f"run-{seed}-{start_seed}"
        harness.run(**arguments("ppo", tiny, settings, seed=seed, out=out))
        return configuration_id(read_file(Path(out, "config.json"), RunConfig))

    assert system(0, 0) == system(1, 1) != system(1, 0)


def test_evaluation_reads_the_q_values_that_training_did(tiny):
    harness.run(**arguments("dqn", tiny, {"train.validation_turns": 0}))
    level = read_file(Path("run/train/checkpoint/planner/q-scale.json"), QScale).level
    scores = [score for line in read_lines(Path("run/samples.jsonl")) for score in line["calls"][0]["scores"].values()]
    assert level > 5
    assert fmean(scores) == pytest.approx(level, rel=0.3)


@pytest.mark.parametrize("call", slow_but([2, 3, 5], 2))
def test_a_kill_in_or_after_the_warm_start_changes_nothing(tiny, monkeypatch, call):
    settings = WARM | {"train.ppo.actor_learning_rate": None, "train.validation_turns": 0}
    harness.run(**arguments("tosca", tiny, settings, out="whole"))
    kill_at_snapshot(monkeypatch, call)
    with pytest.raises(OSError, match="killed"):
        harness.run(**arguments("tosca", tiny, settings))
    harness.run(**arguments("tosca", tiny, settings))
    assert trained_weights("run") == trained_weights("whole")
    assert (log_of("run"), notes_of("run")) == (log_of("whole"), notes_of("whole"))


def test_a_resumed_run_keeps_the_verdict_of_its_trial(tiny, monkeypatch):
    keywords = arguments("ppo", tiny, WARM | BRIEF | {"train.start": "auto"})
    first = trained_weights(harness.run(**keywords).folder)
    for name in ("metrics.json", "samples.jsonl", "train/checkpoint/checkpoint.json"):
        Path("run", name).unlink()
    monkeypatch.setattr(warm, "_try_strategies", pytest.fail)
    assert trained_weights(harness.run(**keywords).folder) == first


def test_by_default_a_model_that_ignores_strategies_is_taught_them(tiny):
    taught = {"train.start": "auto", "train.iterations": 0, "decoding.max_tokens": 16, "method.history": 1}
    taught |= {"train.warm": {"turns": 2, "epochs": 60, "learning_rate": 0.01}, "decoding.temperature": 0}
    harness.run(**arguments("tosca", tiny, taught, task=two_strategies()))
    assert "Untrained, the responder followed its strategy in" in notes_of("run")
    for strategy, reply in SAID.items():
        settings = {"method.strategy": strategy, "decoding.temperature": 0, "decoding.max_tokens": 16}
        harness.run(checkpoint="run", task="chats.jsonl", judge="none", out=strategy, set=settings)
        assert all(line["response"].startswith(reply[:10]) for line in read_lines(Path(strategy, "samples.jsonl")))
        assert f"trained without method.strategy={strategy}, so" in Path(strategy, "config.json").read_text()
    assert "trained without" not in Path("run/config.json").read_text()


def test_by_default_a_model_that_follows_strategies_is_left_as_it_is(tiny, monkeypatch):
    monkeypatch.setattr(warm, "FOLLOWS", 0)
    harness.run(**arguments("ppo", tiny, BRIEF | {"train.start": "auto"}))
    assert "no warm start" in notes_of("run")
    assert not Path("run/train/log-warm.jsonl").exists()


def test_a_responder_without_weights_is_not_warmed(tiny):
    served = script("served", "Go on.")
    keywords = arguments("dqn", tiny, BRIEF | {"train.start": "auto", "models.planner.name": str(tiny)})
    keywords["set"] = {key: value for key, value in keywords["set"].items() if "responder" not in key}
    harness.run(**keywords | {"model": served})
    assert "no warm start" in notes_of("run")
    keywords["set"]["train.start"] = "warm"
    with pytest.raises(ConfigError, match="must be a model on transformers"):
        harness.run(**keywords | {"model": served, "out": "other"})


@pytest.mark.parametrize(("method", "expected"), [("tosca", "none"), ("dqn", "none"), ("archer", "auto")])
def test_the_papers_profile_has_no_warm_start(method, expected):
    given = {"method": method, "task": "sample", "profile": "tosca-paper"}
    given |= {"models.reward.name": "local", "models.simulator.name": "replay"}
    assert make_plan(Request.of(given)).train_options.start == expected


@pytest.mark.parametrize(("given", "read"), [("None", "none"), (None, "auto"), (Path("warm"), "./warm")])
def test_a_start_is_a_word_or_a_path(given, read):
    assert rl.RolloutOptions(start=given).start == read


def test_typical_turns_are_balanced_distinct_and_show_their_strategy():
    dataset = load_task("sample")
    reader, examples = strategy_reader(dataset), dataset.examples("train")
    kinds = len({example.strategy for example in examples})
    chosen = typical_turns(examples, reader, 2 * kinds)
    assert chosen == typical_turns(examples[::-1], reader, 2 * kinds)
    assert set(Counter(example.strategy for example in chosen).values()) == {2}
    assert reader.read([example.reference for example in chosen]) == [example.strategy for example in chosen]
