import dataclasses
import json
import random
import re
import shutil
from pathlib import Path

import pytest
import torch
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file

import harness
from harness import ConfigError, DataError, TrainingError, rl
from harness.engine.q_scale import QScale
from harness.nn import Span
from harness.rl.sampler import Sampler
from harness.rl.snapshots import Snapshots
from harness.tasks.esconv import STRATEGIES
from harness.tasks.sample import sample
from tests.support.helpers import read_lines, slow_but
from tests.support.scripted import REQUESTS, prompt_of, script, verdict
from tests.support.stub_server import completion
from tests.support.tiny import make_tokenizer, plain_model, save_tiny, tiny_backend
from tests.support.tosca import arguments
from tests.support.trained import log_of, manifest_of, trained_weights, written_down

ONE_ITERATION = {"train.iterations": 1}
EVALUATION = {"limit": 6, "judge": "none", "set": {"decoding.max_tokens": 6, "models.responder.device": "cpu"}}


@harness.task("sample-relabelled")
def relabelled(source):
    """The sample with other gold strategies and, after each opening, other gold replies."""
    dice, corpus = random.Random(0), sample(source)

    def scramble(dialogue):
        opening = next(at for at, said in enumerate(dialogue.utterances) if said.speaker == "user")
        utterances = tuple(
            harness.Utterance("agent", "other" if at > opening else said.text, dice.choice(STRATEGIES))
            if said.speaker == "agent"
            else said
            for at, said in enumerate(dialogue.utterances)
        )
        return dataclasses.replace(dialogue, utterances=utterances)

    return dataclasses.replace(corpus, splits={**corpus.splits, "train": list(map(scramble, corpus.splits["train"]))})


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    return harness.run(**arguments(tiny, out=tmp_path_factory.mktemp("tosca") / "run", cache=False))


@pytest.mark.parametrize("weights", ["lora", "full"])
def test_one_iteration_changes_planner_actor_and_critic_but_not_the_reference(tiny, monkeypatch, weights):
    networks, before, probe = {}, {}, [Span([1, 20, 21], [22, 23])]

    def watch(training, act, planner, actor, critic):
        networks.update(planner=planner.network, actor=actor.network, critic=critic.network, reference=actor.reference)
        before.update({name: network.hidden(probe).detach() for name, network in networks.items()})
        return iterations(training, act, planner, actor, critic)

    iterations = rl.Iterations
    monkeypatch.setattr(rl, "Iterations", watch)
    harness.run(**arguments(tiny, ONE_ITERATION | {"train.weights": weights}))
    changed = {name: not torch.equal(network.hidden(probe), before[name]) for name, network in networks.items()}
    assert changed == {"planner": True, "actor": True, "critic": True, "reference": False}

    saved = Path("run/train/checkpoint/responder")
    loaded = AutoPeftModelForCausalLM.from_pretrained(saved) if weights == "lora" else plain_model(saved)
    expected = networks["actor"].logits(probe)
    torch.testing.assert_close(loaded(torch.tensor([probe[0].inputs])).logits[0, 2:], expected, atol=1e-4, rtol=1e-4)


def test_the_actor_learns_from_the_sampled_ids_under_the_strategy_in_replay(tiny, monkeypatch):
    sampled, learned = [], []
    sample_replies, log_probs = Sampler.sample, rl.Actor.log_probs

    async def record_samples(sampler, prompts, settings):
        sampled.append((settings, replies := []))
        replies += await sample_replies(sampler, prompts, settings)
        return replies

    monkeypatch.setattr(Sampler, "sample", record_samples)
    monkeypatch.setattr(rl.Actor, "log_probs", lambda actor, batch: learned.append(batch) or log_probs(actor, batch))
    harness.run(**arguments(tiny, ONE_ITERATION | {"train.validation_turns": 0}))

    ((spans, rewards),) = ((batch.spans, batch.rewards.tolist()) for batch in learned)
    replies = [reply for _, replies in sampled for reply in replies]
    assert [span.continuation for span in spans] == [reply.tokens for reply in replies]
    network = tiny_backend(tiny).network()
    assert any(network.tokens(reply.text) != list(reply.tokens) for reply in replies if reply.stop_reason == "length")
    assert {(each.top_k, each.top_p) for settings, _ in sampled for each in settings} == {(None, 1)}

    snapshot = load_file("run/train/checkpoint/resume.safetensors")
    assert snapshot["replay/values/reward"].tolist() == pytest.approx(rewards)
    assert len(set(snapshot["replay/values/action"].tolist())) > 1
    for span, action in zip(spans, snapshot["replay/values/action"], strict=True):
        assert f"({STRATEGIES[action]})" in make_tokenizer().decode(span.prompt)


def test_gold_strategies_and_replies_never_shape_the_weights(tiny, finished):
    harness.run(**arguments(tiny, task="sample-relabelled"))
    assert trained_weights("run") == trained_weights(finished.folder)
    harness.run(**arguments(tiny, seed=1, out="reseeded"))
    assert trained_weights("reseeded") != trained_weights(finished.folder)


def test_the_log_and_the_choice_of_weights(finished):
    log = log_of(finished.folder)
    assert [line["step"] for line in log] == [1, 2, 3, 4]
    wanted = {"reward", "reward_std", "dqn_loss", "actor_loss", "value_loss", "kl", "intrinsic_reward", "mean_q"}
    assert all(wanted <= line.keys() and line["reward_std"] > 0 for line in log)
    best = max((line for line in log if "validation_reward" in line), key=lambda line: line["validation_reward"])
    assert any(f"iteration {best['step']} of 4" in note for note in finished.notes)
    assert any("did not react" in note for note in finished.notes)
    assert not list(finished.folder.glob("train/checkpoint/candidate*"))


def test_the_published_weights_are_the_later_of_the_best_ones_and_not_the_last(tiny, tmp_path):
    network = tiny_backend(tiny).network().fork(4, 0)
    snapshots = Snapshots(tmp_path, {}, {"responder": network})
    for step, reward in enumerate([3.0, 3.0, None, 2.0], 1):
        for weight in network.parameters().values():
            weight.data.fill_(step)
        snapshots.offer(step, reward)
        snapshots.save(step)
    snapshots.publish()
    snapshots.publish()
    assert all((weight == 2).all() for weight in load_file(tmp_path / "responder/adapter_model.safetensors").values())


@pytest.mark.parametrize(
    ("method", "call"), slow_but([("save", 1), ("save", 3), ("save", 4), ("publish", 1)], ("save", 3), ("publish", 1))
)
def test_interrupted_training_resumes_to_the_very_same_result(tiny, finished, monkeypatch, method, call):
    original, calls = getattr(Snapshots, method), iter(range(1, 99))

    def die(*positional):
        if next(calls) == call:
            raise OSError("killed")
        original(*positional)

    monkeypatch.setattr(Snapshots, method, die)
    with pytest.raises(OSError, match="killed"):
        harness.run(**arguments(tiny))
    resumed = harness.run(**arguments(tiny))
    assert trained_weights("run") == trained_weights(finished.folder)
    assert log_of("run") == log_of(finished.folder)
    assert written_down("run") == written_down(finished.folder)
    assert resumed.notes == finished.notes
    assert resumed.metrics == finished.metrics


def test_a_checkpoint_evaluates_without_training_on_this_task_or_another(finished):
    again = harness.run(task="sample", checkpoint=finished.folder, **EVALUATION)
    assert read_lines(again.folder / "samples.jsonl") == read_lines(finished.folder / "samples.jsonl")
    assert not (again.folder / "train").exists()
    assert "seen_in_training" not in again.metrics["bleu2"].flags

    elsewhere = harness.run(task="sample-relabelled", checkpoint=finished.folder / "train/checkpoint", **EVALUATION)
    assert "The checkpoint was trained on sample." in elsewhere.notes
    on_train = harness.run(task="sample", split="train", checkpoint=finished.folder, **EVALUATION)
    assert "seen_in_training" in on_train.metrics["bleu2"].flags
    on_validation = harness.run(task="sample", split="validation", checkpoint=finished.folder, **EVALUATION)
    assert "seen_in_validation" in on_validation.metrics["bleu2"].flags


def test_a_checkpoint_keeps_the_background_that_it_was_trained_under(tiny):
    harness.run(**arguments(tiny, ONE_ITERATION | {"task.background": "none"}))
    again = harness.run(task="sample", checkpoint="run", **EVALUATION)
    assert read_lines(again.folder / "samples.jsonl") == read_lines("run/samples.jsonl")
    gold = harness.run(task="sample", checkpoint="run", **EVALUATION | {"set": {"task.background": "gold"}})
    assert "The checkpoint was trained with task.background=none." in gold.notes


def test_evaluation_takes_the_strategy_with_the_highest_trained_q(tiny, finished):
    planner = tiny_backend(tiny).with_trained(finished.folder / "train/checkpoint/planner").network()
    for line in read_lines(finished.folder / "samples.jsonl"):
        planning, _ = line["calls"]
        (values,) = planner.score(
            [planner.encode(planning["prompt"], 3)], list(map(planner.tokens, planning["scores"]))
        )
        values = QScale.load(finished.folder / "train/checkpoint/planner").values(values)
        assert list(planning["scores"].values()) == pytest.approx(values, abs=1e-4)
        assert line["strategy"] == STRATEGIES[values.index(max(values))]


def test_a_checkpoint_that_does_not_fit_is_refused(tiny, finished, tmp_path):
    with pytest.raises(ConfigError, match="trained for the method 'tosca'"):
        harness.run(method="direct", task="sample", checkpoint=finished.folder)
    with pytest.raises(ConfigError, match="different model"):
        harness.run(
            task="sample", checkpoint=finished.folder, model=save_tiny(tmp_path / "other", seed=1), **EVALUATION
        )
    copy = shutil.copytree(finished.folder, tmp_path / "copy")
    (copy / "train/checkpoint/planner/adapter_model.safetensors").write_bytes(b"cut")
    with pytest.raises(DataError, match="is damaged"):
        harness.run(task="sample", checkpoint=copy)


def test_train_then_run_trains_once(cli, tiny):
    Path("run.yaml").write_text(json.dumps({key: value for key, value in arguments(str(tiny)).items() if key != "out"}))
    checkpoint = Path(cli("train --config run.yaml --json").json["checkpoint"])
    assert not (checkpoint.parents[1] / "samples.jsonl").exists()
    outcome = cli("run --config run.yaml")
    assert (outcome.status, "Training ━" in outcome.err) == (0, False)
    assert (checkpoint.parents[1] / "metrics.json").exists()
    assert (
        f"pass --checkpoint runs/{checkpoint.parents[1].name}" in cli("run --config run.yaml --limit 3 --dry-run").err
    )
    assert "pass --checkpoint" not in cli("run --config run.yaml --seed 1 --dry-run").err
    assert cli("run --config run.yaml --limit 3 --checkpoint", checkpoint).status == 0


def test_a_hosted_model_can_be_reward_simulator_and_judge(tiny, server):
    def answer(body):
        prompt = str(body["messages"])
        return completion(verdict(1, 1, len(prompt) % 2, 0, len(prompt) // 2 % 2) if "<reply>" in prompt else "Go on.")

    server.answer = answer
    result = harness.run(**arguments(tiny, reward=server.model, simulator=server.model, judge=server.model))
    assert "judge_is_reward" in result.metrics["satisfaction"].flags
    assert 2 <= result.metrics["satisfaction"].value <= 4
    assert any("User: Go on." in str(body["messages"]) for body in server.bodies)
    assert not any("did not react" in note for note in result.notes)


def test_a_constant_reward_is_warned_about_and_never_sees_the_strategy(tiny, capsys):
    result = harness.run(**arguments(tiny, reward=script("lenient", verdict(1, 1, 1, 1, 1))))
    assert capsys.readouterr().err.count("Warning: The reward was nearly constant") == 1
    assert any("nearly constant" in note for note in result.notes)
    # A random model may happen to write a label, and the judge then rightly sees it.
    around = [re.sub(r"(?s)<reply>.*</reply>|\nAssistant: [^\n]*", "", prompt_of(each)) for each in REQUESTS["lenient"]]
    assert {label in prompt for prompt in around for label in STRATEGIES} == {False}


def test_unreadable_verdicts_are_left_out_and_too_many_stop_training(tiny):
    answers = iter([verdict(1, 0, 1, 0, 1)] * 4 + ["?"])  # the first four validate the start
    result = harness.run(
        **arguments(tiny, reward=script("shaky", lambda request: next(answers, verdict(1, 0, 1, 0, 1))))
    )
    assert [line["unscored"] for line in log_of("run")] == [1, 0, 0, 0]
    assert len(load_file("run/train/checkpoint/resume.safetensors")["replay/values/action"]) == 23
    assert any("left out of training" in note for note in result.notes)
    with pytest.raises(TrainingError, match=r"5\d verdicts were unreadable"):
        harness.run(**arguments(tiny, {"train.iterations": 20}, reward=script("mute", "?"), out="mute"))


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_a_separate_planner_and_a_model_without_prefix_sharing(tiny, tmp_path):
    responder = save_tiny(tmp_path / "gpt2", "gpt2")
    harness.run(**arguments(responder, ONE_ITERATION, planner=tiny))
    assert {role: Path(model["settings"]["name"]).name for role, model in manifest_of("run")["models"].items()} == {
        "responder": "gpt2",
        "planner": "tiny",
    }


@pytest.mark.gpu
@pytest.mark.parametrize("weights", ["lora", "full"])
def test_training_on_cuda(tiny, weights):
    on_cuda = {"models.responder.device": "cuda", "models.responder.dtype": "auto", "train.weights": weights}
    harness.run(**arguments(tiny, on_cuda))
    log = log_of("run")
    assert log[0]["kl"] == pytest.approx(0, abs=1e-3)
    assert log[-1]["kl"] != 0


@pytest.mark.pretrained
def test_the_quick_profile_on_pretrained_models(cli, monkeypatch):
    monkeypatch.setattr("harness.rl.warm.TRIALS", 8)
    short = ["train.iterations=1", "train.turns_per_iteration=4", "train.validation_turns=0", "decoding.max_tokens=16"]
    short += ["train.warm.turns=9", "train.warm.epochs=1", "train.dqn.batch_size=4", "train.dqn.updates=1"]
    outcome = cli("run --method tosca --task sample --limit 2 --out run", *(f"--set={each}" for each in short))
    assert outcome.status == 0, outcome.err
    assert "too short" in outcome.out and "warm start on the gold replies of 9" in outcome.out
    assert "The judge was also the training reward" in outcome.out
    assert log_of("run")[0]["reward_std"] > 0.1
    assert all(line["response"] for line in read_lines("run/samples.jsonl"))
