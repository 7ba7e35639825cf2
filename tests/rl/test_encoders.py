"""An outsider's trainer fine-tunes an encoder on the kit, and its method gets the result."""

import shutil
from itertools import product
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer

import harness
from harness.rl.snapshots import Snapshots
from tests.support.helpers import ROOT, read_lines, write_lines
from tests.support.scripted import script
from tests.support.trained import trained_weights

PLUGIN = ROOT / "tests/support/encoder_planner.py"
RIGHT = {"I lost my job": "Ask", "Nobody sleeps here": "Advise"}
SETTINGS = {"train.epochs": 12, "train.batch_size": 6, "train.learning_rate": 0.01, "train.save_every": 4}


@pytest.fixture
def usual():
    def chat(said, split, number):
        answer = {"role": "assistant", "content": f"Reply {number} in {split}.", "strategy": RIGHT[said]}
        return {"messages": [{"role": "user", "content": said}, answer], "split": split}

    chats = [chat(*each) for each in product(RIGHT, ("train", "validation", "test"), range(4))]
    return {"task": write_lines(Path("chats.jsonl"), chats), "model": script("writer", "Hi."), "judge": "none"}


@pytest.fixture
def base(tiny):
    """Without a pooler, as RoBERTa is stored, so that loading makes one up."""
    folder = shutil.copytree(tiny.with_name("encoder"), Path("base"))
    AutoModel.from_pretrained(folder, add_pooling_layer=False).save_pretrained(folder)
    return folder


def train(usual, base, out):
    return harness.run(method="encoder-planner", plugins=[PLUGIN], planner=base, set=SETTINGS, out=out, **usual)


def test_the_method_scores_with_the_trained_weights_which_plain_transformers_loads(usual, base):
    assert train(usual, base, "run").metrics["accuracy"].value == 100
    saved = Path("run/train/checkpoint/planner")
    model, tokenizer = AutoModel.from_pretrained(saved), AutoTokenizer.from_pretrained(saved)
    untrained = AutoModel.from_pretrained(base)
    assert not torch.equal(model.get_input_embeddings().weight, untrained.get_input_embeddings().weight)

    head, (call,) = load_file(saved / "head.safetensors"), read_lines("run/samples.jsonl")[0]["calls"]
    state = model(**tokenizer(call["prompt"][0]["content"], return_tensors="pt")).last_hidden_state[0].mean(0)
    assert list(call["scores"].values()) == pytest.approx((head["weight"] @ state + head["bias"]).tolist(), abs=1e-4)

    again = {"checkpoint": "run", "plugins": [PLUGIN], "cache": False, **usual}
    assert harness.run(**again, out="again").metrics["accuracy"].value == 100
    shutil.move(base, "moved")
    with pytest.raises(harness.ConfigError, match="not on this machine"):
        harness.run(**again, out="elsewhere")


def test_training_resumes_to_the_same_weights(usual, base, monkeypatch):
    save = Snapshots.save

    def fragile(snapshots, step):
        if step == 8:
            raise InterruptedError
        save(snapshots, step)

    train(usual, base, "straight")
    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(Snapshots, "save", fragile)
        train(usual, base, "resumed")
    train(usual, base, "resumed")
    assert trained_weights("resumed") == trained_weights("straight")


def test_an_encoder_whose_head_was_not_saved_gives_no_scores(usual, base):
    forgetful = Path("forgetful.py")
    source = PLUGIN.read_text().replace('{"planner": encoder}', "{}")
    forgetful.write_text(source.replace('"label"', '"forgetful"').replace("encoder-planner", "forgetful"))
    with pytest.raises(harness.ConfigError, match="has no head that scores 'Advise'"):
        harness.run(method="forgetful", plugins=[forgetful], planner=base, set=SETTINGS, out="run", **usual)
