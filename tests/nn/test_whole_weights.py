"""A model runs on the tensors in its files, or not at all."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness import ConfigError, HarnessError, Sampling
from harness.backends.encoder import EncoderBackend, EncoderOptions
from harness.backends.transformers import TransformersBackend
from harness.judges.local.signals import LanguageModel
from tests.support.tiny import save_tiny, tiny_backend

RUN = "run --method direct --task sample --judge none --limit 2 --set decoding.max_tokens=2 --out run --model"
DOWN = "model.layers.1.mlp.down_proj.weight"


def altered(folder, change, name="altered"):
    copy = shutil.copytree(folder, name)
    save_file(change(load_file(f"{copy}/model.safetensors")), f"{copy}/model.safetensors", metadata={"format": "pt"})
    return copy


def without(part):
    return lambda tensors: {key: tensor for key, tensor in tensors.items() if part not in key}


FAULTS = {
    "wrapped": (
        lambda tensors: {f"pretrained_model.{key}": tensor for key, tensor in tensors.items()},
        ["lack lm_head.weight, model.embed_tokens.weight", "and 18 more", "hold pretrained_model.lm_head.weight"],
    ),
    "one missing": (without(DOWN), [f"lack {DOWN}."]),
    "no head": (without("lm_head"), ["lack lm_head.weight."]),
    "misshapen": (lambda tensors: tensors | {DOWN: torch.zeros(32, 8)}, [f"another shape to {DOWN}"]),
    "spare layer": (
        lambda tensors: tensors | {DOWN.replace("1", "2"): torch.zeros(32, 64)},
        ["hold model.layers.2.mlp.down_proj.weight, which nothing uses"],
    ),
    "nan": (lambda tensors: tensors | {DOWN: tensors[DOWN] * torch.nan}, [f"infinity in {DOWN}", "earlier checkpoint"]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_broken_weights_stop_a_run_and_are_named(cli, tiny, fault):
    change, expected = FAULTS[fault]
    outcome = cli(RUN, altered(tiny, change))
    assert outcome.status == 2
    assert [words for words in expected if words not in " ".join(outcome.err.split())] == []


def test_missing_tensors_are_found_before_anything_loads_or_the_cache_answers(tiny, monkeypatch):
    monkeypatch.delattr(TransformersBackend, "network")
    with pytest.raises(ConfigError, match=DOWN):
        tiny_backend(altered(tiny, without(DOWN))).check()


def test_a_spare_head_and_tied_embeddings_are_fine(tmp_path):
    tied = save_tiny(tmp_path / "tied", tie_word_embeddings=True)
    assert "lm_head.weight" not in load_file(tied / "model.safetensors")
    valued = altered(tied, lambda tensors: tensors | {"v_head.summary.weight": torch.ones(1, 32)})
    first, second = (tiny_backend(each).network().sample([[1, 5]], [Sampling(4)]) for each in (tied, valued))
    assert first == second


def test_an_encoder_needs_every_tensor_but_its_poolers(tiny):
    whole = tiny.with_name("encoder")
    unpooled, broken = altered(whole, without("pooler"), "unpooled"), altered(whole, without("output.dense.weight"))
    first, second = (EncoderBackend(str(each), EncoderOptions()).encoder().embed(["Hi"]) for each in (whole, unpooled))
    assert (first["Hi"] == second["Hi"]).all()
    for step in (EncoderBackend.check, EncoderBackend.encoder):
        with pytest.raises(ConfigError, match=r"lack encoder\.layer\.0\.attention\.output\.dense\.weight"):
            step(EncoderBackend(broken, EncoderOptions()))


def test_the_local_judge_needs_every_tensor(tiny):
    with pytest.raises(ValueError, match=r"lack layers\.1\.mlp\.down_proj"):
        LanguageModel(altered(tiny, without(DOWN)), "cpu")


@pytest.mark.parametrize(("scale", "words"), [(6e4, "not finite in float16"), (1e6, "may not fit float16")])
def test_the_advice_for_an_overflow_works(cli, tiny, scale, words):
    large = altered(tiny, lambda tensors: tensors | {"model.norm.weight": torch.full([32], scale)})
    failed = cli(RUN, large, "--set", "models.responder.dtype=float16")
    assert failed.status != 0
    assert words in " ".join(failed.err.split()) and "models.responder.dtype=bfloat16" in failed.err
    again = cli(RUN.replace("--out run", "--json"), large, "--set", "models.responder.dtype=bfloat16")
    assert json.loads(again.out)["examples"] == 2


def test_a_fork_that_diverged_blames_its_training(tiny):
    fork = tiny_backend(tiny).network().fork(2, 0)
    for weight in fork.parameters().values():
        weight.data.fill_(torch.inf)
    for use in (
        lambda: fork.sample([[1]], [Sampling(1)]),
        lambda: fork.score([[1]], [[5]]),
        lambda: fork.states([[1]]),
    ):
        with pytest.raises(HarnessError, match="lower learning rates"):
            use()
