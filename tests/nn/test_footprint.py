"""What --dry-run says of training."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from transformers import LlamaConfig

import harness
from benchmarks.random_weights import SHAPES
from harness import Demand
from harness.nn import Span
from harness.nn.footprint import Shape, training_bytes
from tests.support.scripted import REQUESTS, script, verdict
from tests.support.tiny import make_tokenizer, save_tiny, tiny_backend
from tests.support.trained import arguments


def dry_run(cli, keywords, *flags):
    Path("run.yaml").write_text(json.dumps({key: value for key, value in keywords.items() if key != "out"}))
    return cli("train --config run.yaml --dry-run", *flags)


@pytest.mark.parametrize("variant", ["tosca", "archer", "dat"])
def test_the_calls_are_those_that_training_makes(cli, tiny, variant):
    models = {"reward": script("oracle", verdict(1, 0, 1, 0, 1)), "simulator": script("user", "Go on.")}
    keywords = arguments(variant, tiny, {"train.iterations": 3, "decoding.temperature": 2}, **models)
    calls = dry_run(cli, keywords, "--json").json["training"]["calls"]
    assert not REQUESTS["oracle"] and not Path("runs").exists()
    harness.run(**keywords, cache=False)
    assert calls["simulator"] == len(REQUESTS["user"])
    # An empty reply needs no call, and ArCHer's random model often writes one.
    assert calls["reward"] == len(REQUESTS["oracle"]) or (variant == "archer" and calls["reward"] == 3 * 6 + 2 * 4)


def test_the_papers_sizes_fit_as_the_manual_says(cli):
    for name, shape in SHAPES.items():
        LlamaConfig(**shape).save_pretrained(name)
        make_tokenizer().save_pretrained(name)
        Path(name, "model.safetensors").touch()
    keywords = {"method": "tosca", "task": "sample", "model": "llama-3.1-8b", "planner": "llama-3.2-1b"}
    keywords |= {"reward": "vowels", "simulator": "replay", "judge": "none"}
    standard = dry_run(cli, keywords, "--json").json["training"]["gpu_gigabytes"]
    paper = dry_run(cli, keywords, "--json", "--profile", "tosca-paper").json["training"]["gpu_gigabytes"]
    assert 2 * (8.03 + 1.24) < standard["1"] == standard["8"] < 80
    assert paper["16"] < paper["8"] < 80 < paper["4"]
    assert paper["1"] > 12 * (2 * 8.03 + 1.24)
    assert "Memory on each GPU in training" in dry_run(cli, keywords).out


def test_the_formula_for_activations_is_near_what_a_pass_keeps(tmp_path):
    sizes = {"hidden_size": 128, "intermediate_size": 448, "num_attention_heads": 4, "num_key_value_heads": 1}
    folder, kept = save_tiny(tmp_path / "model", head_dim=32, num_hidden_layers=4, **sizes), {}
    network = tiny_backend(folder, dtype="bfloat16").network().fork(4, 0)

    def keep(tensor):
        # Attention weights, which a GPU's fused kernel does not keep, have a row for each head's queries.
        if tensor.shape[-2:-1] != (4 * 128,):
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        hidden = network.hidden([Span([20] * 2048, [0])])
    shape = Shape.read(str(folder), None, False, weight_bytes=2)
    assert hidden.requires_grad
    assert shape.layers * shape.kept_per_layer(2048) == pytest.approx(sum(kept.values()), rel=0.2)
    assert 4 * shape.adapted * shape.layers == sum(weight.numel() for weight in network.parameters().values())

    plain = Demand(trained=["responder"], lora_rank=4)
    assert training_bytes(replace(plain, recompute=True), {"responder": shape}, 1) < training_bytes(
        plain, {"responder": shape}, 1
    )
