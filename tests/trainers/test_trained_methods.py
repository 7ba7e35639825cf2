"""What holds for every trained method."""

import json
from pathlib import Path

import pytest
import torch
from peft import AutoPeftModelForCausalLM

import harness
from harness import ConfigError
from harness.nn import Span
from tests.support.helpers import read_lines, slow_but, write_lines
from tests.support.scripted import REQUESTS, script
from tests.support.tiny import plain_model, save_tiny, tiny_backend
from tests.support.trained import (
    COMMON,
    VARIANTS,
    arguments,
    kill_at_snapshot,
    log_of,
    manifest_of,
    trained_weights,
    written_down,
)

NEW = [variant for variant in VARIANTS if variant != "tosca"]
EVALUATION = {"limit": 6, "judge": "none", "set": COMMON}
SHORT = {"train.iterations": 2}


@pytest.fixture(scope="module")
def finished(tiny, tmp_path_factory):
    results = {}

    def run(variant):
        if variant not in results:
            out = tmp_path_factory.mktemp("trained") / "run"
            results[variant] = harness.run(**arguments(variant, tiny, out=out, cache=False))
        return results[variant]

    return run


@pytest.mark.parametrize("variant", NEW)
def test_a_checkpoint_alone_gives_the_same_replies_and_was_chosen_on_validation_turns(finished, variant):
    result = finished(variant)
    again = harness.run(task="sample", checkpoint=result.folder, **EVALUATION)
    assert read_lines(again.folder / "samples.jsonl") == read_lines(result.folder / "samples.jsonl")
    assert (result.metrics["accuracy"].value is None) == variant.startswith(("ppo", "grpo", "dat"))

    log = log_of(result.folder)
    scores = {line["step"]: line.get("validation_reward", -line.get("validation_loss", 99)) for line in log}
    assert any(
        f" {max(reversed(scores), key=scores.get)} of {len(log)}, the best on 4 " in note for note in result.notes
    )


@pytest.mark.parametrize(
    ("variant", "call"),
    slow_but(
        [*((variant, 3) for variant in NEW), ("archer", 7), ("dat", 7), ("dat", 10)],
        *((variant, 3) for variant in ("sft", "coct-distill", "dqn", "grpo/episodes", "ppdpp")),
        ("archer", 7),
        ("dat", 10),
    ),
)
def test_interrupted_training_resumes_to_the_very_same_result(tiny, finished, monkeypatch, variant, call):
    whole = finished(variant)
    kill_at_snapshot(monkeypatch, call)
    with pytest.raises(OSError, match="killed"):
        harness.run(**arguments(variant, tiny, cache=False))
    REQUESTS.pop("teacher", None)
    resumed = harness.run(**arguments(variant, tiny, cache=False))
    assert trained_weights("run") == trained_weights(whole.folder)
    assert log_of("run") == log_of(whole.folder)
    assert written_down("run") == written_down(whole.folder)
    assert resumed.notes == whole.notes
    assert resumed.metrics == whole.metrics
    assert not REQUESTS["teacher"]


@pytest.mark.parametrize("variant", ["sft", "coct-distill", "ppo", "grpo", "archer"])
def test_peft_loads_the_responder(tiny, finished, variant):
    saved, probe = finished(variant).folder / "train/checkpoint/responder", Span([1, 20, 21], [22, 23])
    loaded = AutoPeftModelForCausalLM.from_pretrained(saved)(torch.tensor([probe.inputs])).logits[0, 2:]
    torch.testing.assert_close(
        loaded, tiny_backend(tiny).with_trained(saved).network().logits([probe]), atol=1e-4, rtol=0
    )
    assert not torch.allclose(loaded, tiny_backend(tiny).network().logits([probe]), atol=1e-3)


@pytest.mark.parametrize("variant", ["sft", "dqn", "ppo", "grpo", "archer"])
def test_the_papers_profile_trains_all_weights_with_checkpointing(tiny, variant):
    settings = {} if variant == "sft" else SHORT | {"models.simulator.name": "replay"}
    harness.run(**arguments(variant, tiny, settings, profile="tosca-paper", planner=tiny))
    assert json.loads(Path("run/config.json").read_text())["execution"]["train"]["gradient_checkpointing"]
    assert json.loads(Path("run/config.json").read_text())["settings"]["decoding"]["format"] == "free"
    (role,) = manifest_of("run")["models"]
    trained, base = (plain_model(each).state_dict() for each in (f"run/train/checkpoint/{role}", tiny))
    assert not any(torch.equal(trained[name], base[name]) for name in base)


@pytest.mark.parametrize("variant", ["sft", "ecot-sft", "emofsm", "coct-distill", "ppo", "grpo", "archer", "dat"])
def test_a_users_file_without_labels_trains(tiny, variant):
    chat = [{"role": role, "content": "It is a nice day"} for role in ("user", "assistant") * 2]
    write_lines(Path("mine.jsonl"), [{"messages": [{"role": "user", "content": f"Hi {n}"}, *chat]} for n in range(20)])
    invents = {"method.free": True} if variant == "coct-distill" else {}  # the teacher's tags are not on its lists
    result = harness.run(**arguments(variant, tiny, {"task.holdout": 0.2} | invents, task="mine.jsonl"))
    assert result.metrics["accuracy"].value is None
    assert any("give no emotion" in note for note in result.notes) == (variant in ("ecot-sft", "emofsm"))


@pytest.mark.corpus
@pytest.mark.parametrize("variant", slow_but(NEW, "sft", "dqn", "ppdpp"))
def test_a_checkpoint_transfers_to_other_corpora(finished, data_dir, variant):
    task = "multiwoz" if NEW.index(variant) % 2 else "empatheticdialogues"
    if variant == "ppdpp":  # its head has an output for each strategy, so it needs the same ones
        with pytest.raises(harness.ConfigError, match="was not trained on the strategy"):
            harness.run(task="multiwoz", checkpoint=finished(variant).folder, data_dir=data_dir, **EVALUATION)
        task = "empatheticdialogues"
    result = harness.run(task=task, checkpoint=finished(variant).folder, data_dir=data_dir, **EVALUATION)
    assert result.examples == 6
    assert any(note.startswith("The checkpoint was trained on sample") for note in result.notes)


@pytest.mark.slow
def test_each_ablation_removes_only_its_own_part(tiny, finished):
    def without(part, **settings):
        result = harness.run(**arguments("tosca", tiny, {"method.without": part, **settings}, out=part))
        return result, set(manifest_of(part)["models"])

    result, trained = without("high-level")
    assert (trained, result.metrics["accuracy"].value) == ({"responder"}, None)
    assert trained_weights("high-level") == trained_weights(finished("ppo").folder)
    assert without("low-level")[1] == {"planner"}
    assert trained_weights("low-level") == trained_weights(finished("dqn").folder)

    assert without("im")[1] == {"planner", "responder"}
    harness.run(**arguments("tosca", tiny, {"train.ppo.beta2": 0}))
    assert trained_weights("im") == trained_weights("run") != trained_weights(finished("tosca").folder)
    assert json.loads(Path("im/config.json").read_text())["name"] == "tosca(without=im)"
    assert "without" not in json.loads(Path("run/config.json").read_text())["settings"]["method"]
    with pytest.raises(ConfigError, match="beta2 must be 0"):
        harness.run(**arguments("tosca", tiny, {"method.without": "im", "train.ppo.beta2": 0.1}, out="both"))
    assert not Path("both").exists()
    with pytest.raises(ConfigError, match=r"not trained with method\.without=im"):
        harness.run(task="sample", checkpoint="run", set={"method.without": "im"})
    assert harness.run(**arguments("tosca", tiny, {"method.without": "im"}, checkpoint="im", out="again")).examples == 6


def test_no_iterations_give_the_untrained_start(tiny):
    result = harness.run(**arguments("tosca", tiny, {"train.iterations": 0}))
    assert "No iteration was run, so these are the starting weights." in result.notes
    probe, base = [Span([1, 20], [21])], tiny_backend(tiny)
    for role in ("planner", "responder"):
        saved = base.with_trained(Path("run/train/checkpoint", role))
        assert torch.equal(saved.network().logits(probe), base.network().logits(probe))


def test_dqn_plans_for_any_responder_and_its_checkpoint_never_names_a_service(tiny):
    keywords = arguments("dqn", tiny, SHORT, model=script("writer", "I hear you."), planner=tiny)
    keywords["set"] = {key: value for key, value in keywords["set"].items() if "models.responder" not in key}
    harness.run(**keywords, cache=False)
    assert len(REQUESTS["writer"]) == 2 * 6 + 2 * 4 + 6
    with pytest.raises(ConfigError, match="Name one with --model"):
        harness.run(task="sample", checkpoint="run")


def test_imitation_calls_no_reward_and_says_that_it_used_gold_labels(finished):
    result = finished("dqn/imitation")
    assert manifest_of(result.folder)["reward"] is None
    assert any("gold strategies" in note for note in result.notes)
    assert not any("did not react" in note for note in result.notes)


def test_dats_checkpoint_fits_only_its_own_model(finished, tmp_path):
    with pytest.raises(ConfigError, match="different model"):
        harness.run(task="sample", checkpoint=finished("dat").folder, model=save_tiny(tmp_path / "other", seed=1))


def test_archer_starts_from_a_given_sft_run_under_its_hash(tiny, finished):
    start = finished("sft").folder
    keywords = arguments("archer", tiny, {"train.start": start, "train.iterations": 0})
    del keywords["model"]
    assert any("this result is its start's" in note for note in harness.run(**keywords).notes)
    assert any(note.startswith("Fine-tuning read 8 of") for note in finished("archer").notes)
    assert trained_weights("run") == trained_weights(start) == manifest_of("run")["train"]["start"]
    assert str(start) not in Path("run/config.json").read_text()
    assert not Path("run/train/log-sft.jsonl").exists()
    assert len(log_of(finished("archer").folder, "log-sft")) == 4
    with pytest.raises(ConfigError, match=r"train\.weights=lora"):
        harness.run(**arguments("archer", tiny, {"train.start": start, "train.weights": "full"}, out="full"))
    with pytest.raises(ConfigError, match="can start only from sft or archer"):
        harness.run(**arguments("archer", tiny, {"train.start": finished("ppo").folder}, out="other"))


def sent_to_wandb(path):
    """The history in an offline run's file: a header of 7 bytes, and then records that each have one as long."""
    from wandb.proto.wandb_internal_pb2 import Record

    contents, at, history = path.read_bytes(), 7, []
    while at < len(contents):
        size = int.from_bytes(contents[at + 4 : at + 6], "little")
        items = Record.FromString(contents[at + 7 : (at := at + 7 + size)]).history.item
        history += [{each.key or each.nested_key[0]: json.loads(each.value_json) for each in items}] if items else []
    return history


def test_curves_go_to_the_dashboards_that_are_asked_for(tiny, finished, monkeypatch):
    import wandb
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for name in ("CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(Path("home").resolve()))
    monkeypatch.setattr("socket.gethostname", lambda: "my-laptop")
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    harness.run(**arguments("sft", tiny, {"train.tensorboard": True, "train.wandb": True}))
    wandb.teardown()
    (file,) = Path("run/train/wandb").glob("offline-run-*/*.wandb")
    start, *steps = sent_to_wandb(file)
    assert (start["step"], start["validation_loss"] > steps[-1]["validation_loss"]) == (0, True)
    assert [(each["step"], each["loss"]) for each in steps] == [(each["step"], each["loss"]) for each in log_of("run")]
    assert not [name for name in (str(tiny), "my-laptop") if name.encode() in file.read_bytes()]
    assert any(note.startswith("Training moved the validation loss from") for note in manifest_of("run")["notes"])
    assert not {"wandb", "tensorboard"} & {path.name for path in finished("sft").folder.glob("train/*")}
    points = EventAccumulator("run/train/tensorboard").Reload().Scalars("loss")
    assert [point.value for point in points] == pytest.approx([line["loss"] for line in log_of("run")])


def test_the_training_flags_can_stay_when_a_checkpoint_is_given(tiny, finished, capsys):
    harness.run(**arguments("coct-distill", tiny, checkpoint=finished("coct-distill").folder))
    assert "This run has no teacher" in capsys.readouterr().err


@pytest.mark.gpu
@pytest.mark.parametrize("variant", NEW)
def test_training_on_cuda(tiny, variant):
    result = harness.run(
        **arguments(variant, tiny, {"models.responder.device": "cuda", "models.responder.dtype": "auto"})
    )
    assert result.examples == 6
    assert any("the best on 4 validation turns" in note for note in result.notes)
