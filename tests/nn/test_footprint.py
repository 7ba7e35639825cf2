"""What --dry-run says of training."""

import json
import re
import weakref
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from transformers import AutoModel, LlamaConfig

import harness
from benchmarks.random_weights import SHAPES
from harness import Demand
from harness.backends.transformers import TransformersOptions
from harness.nn import Span, attention, footprint
from harness.nn.footprint import Shape, training_bytes
from tests.support.helpers import ROOT
from tests.support.scripted import REQUESTS, script, verdict
from tests.support.tiny import make_tokenizer, plain_model, save_tiny, tiny_backend
from tests.support.trained import arguments, log_of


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
    log = log_of("run")
    rolled_out = sum(sum(line.get("reward_histogram", ())) for line in log)
    validated = keywords["set"]["train.validation_turns"] * (1 + sum("validation_reward" in line for line in log))
    assert calls["reward"] == rolled_out + validated
    if variant != "archer":  # an empty reply needs no call, and ArCHer's random model often writes one
        assert calls["reward"] == len(REQUESTS["oracle"])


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
    manual = (ROOT / "docs/training.md").read_text()
    for name, found in {"standard": standard, "tosca-paper": paper}.items():
        printed = re.search(rf"\| `{name}`, GB \|(.*)\|", manual)[1].split("|")
        assert list(found.values()) == pytest.approx(list(map(float, printed)), abs=0.6)
    assert "Memory on each GPU in training" in dry_run(cli, keywords).out


class LiveBytes(TorchDispatchMode):
    """The peak size of all the tensors that operations have read or made, each for as long as it lives."""

    def __init__(self):
        super().__init__()
        self.sizes, self.peak = {}, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        for storage in (each.untyped_storage() for each in tree_leaves((args, result)) if torch.is_tensor(each)):
            if id(storage) not in self.sizes:
                self.sizes[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.sizes.pop, id(storage))
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result


def test_a_configuration_without_an_inner_width_gets_that_of_the_real_layer(tmp_path):
    folder = save_tiny(tmp_path / "model", "gpt2")
    assert tiny_backend(folder).shape().inner == len(plain_model(folder).transformer.h[0].mlp.c_fc.bias)


def size_of(tensors):
    return sum(tensor.nbytes for tensor in tensors)


def with_moments(weights):
    """The weights, and all that Adam keeps for them."""
    optimiser = torch.optim.Adam(weights := list(weights))
    for weight in weights:
        weight.grad = torch.zeros_like(weight)
    optimiser.step()
    return [*weights, *(each for state in optimiser.state.values() for each in state.values())]


@pytest.fixture
def tensors_only(monkeypatch):
    """Without the allowances for the runtime and the allocator, which no tensor shows."""
    monkeypatch.setattr(footprint, "RUNTIME_BYTES", 0)
    monkeypatch.setattr(footprint, "OVERHEAD", 1)


@pytest.mark.usefixtures("tensors_only")
@pytest.mark.parametrize(("rank", "top_layers"), [(4, None), (8, 1), (4, 99), (None, None)])
def test_each_further_network_adds_the_size_of_its_tensors(tiny, rank, top_layers):
    model = tiny_backend(tiny, dtype="bfloat16")
    one, shapes = Demand(trained=["actor"], lora_rank=rank, top_layers=top_layers), {"actor": model.shape()}
    weights = model.network().fork(rank, 0, top_layers).parameters().values()

    def added(processes, **more):
        return training_bytes(replace(one, **more), shapes, processes) - training_bytes(one, shapes, processes)

    assert added(1, copies=["actor"]) == size_of(weights)
    assert added(1, trained=["actor"] * 2) == pytest.approx(size_of(with_moments(weights)), rel=0.005)
    # Each process holds a whole adapter, and its share of whole weights.
    assert added(4, copies=["actor"]) == size_of(weights) / (1 if rank else 4)


@pytest.mark.usefixtures("tensors_only")
def test_a_frozen_model_counts_once_and_an_encoder_only_as_it_is_trained(tiny):
    shape, folder = tiny_backend(tiny, dtype="bfloat16").shape(), tiny.with_name("encoder")
    frozen = size_of(plain_model(tiny).bfloat16().parameters())
    assert training_bytes(Demand(), {"actor": shape, "planner": shape}, 1) == frozen
    assert training_bytes(Demand(), {"actor": shape, "planner": replace(shape, location="other")}, 1) == 2 * frozen
    critic = {"critic": Shape.read(str(folder), None, False, 4, is_encoder=True)}
    whole = size_of(AutoModel.from_pretrained(folder).parameters())
    assert training_bytes(Demand(copies=["critic"], lora_rank=4), critic, 4) == whole


@pytest.mark.usefixtures("tensors_only")
@pytest.mark.parametrize(("model_type", "sizes"), [("llama", {}), ("gpt2", {}), ("qwen3", {"head_dim": 16})])
def test_sampling_has_room_for_the_keys_and_values_of_an_iteration(tmp_path, model_type, sizes):
    folder = save_tiny(tmp_path / "model", model_type, **sizes)
    layers = plain_model(folder)(torch.ones(1, 1, dtype=torch.long), use_cache=True).past_key_values.layers
    per_token = size_of(each for layer in layers for each in (layer.keys, layer.values))
    shapes, idle = {"actor": tiny_backend(folder).shape()}, Demand(trained=["actor"], lora_rank=1, pass_tokens=1)
    working = training_bytes(idle, shapes, 1) - training_bytes(Demand(), shapes, 1)
    assert working == pytest.approx(64 * 1024 * per_token, rel=0.01)
    shared = training_bytes(idle, shapes, 8) - training_bytes(Demand(), shapes, 8)
    assert shared == pytest.approx(2 * TransformersOptions().batch_tokens * per_token, rel=0.01)


@pytest.mark.usefixtures("tensors_only")
@pytest.mark.parametrize(
    ("sizes", "demand"),
    [
        ({}, {"lora_rank": 4}),
        ({}, {"lora_rank": 4, "top_layers": 3}),
        ({"num_hidden_layers": 8}, {"lora_rank": 4, "recompute": True}),
        ({"vocab_size": 16384, "num_hidden_layers": 1}, {"lora_rank": 4, "pass_tokens": 512}),
        ({"hidden_size": 512, "head_dim": 128, "intermediate_size": 1792, "num_hidden_layers": 2}, {"pass_tokens": 32}),
    ],
    ids=["activations", "top layers", "checkpointing", "logits", "whole weights"],
)
def test_the_estimate_is_near_the_peak_of_a_real_update(tmp_path, monkeypatch, sizes, demand):
    monkeypatch.setattr(footprint, "SAMPLED_TOKENS", 0)

    def fused(query, key, value, mask, scale):
        """As on a GPU, where the attention weights are not kept."""
        return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, scale=scale)

    monkeypatch.setattr(attention, "masked_attention", fused)
    usual = {"hidden_size": 128, "head_dim": 32, "intermediate_size": 448, "num_hidden_layers": 6}
    model = tiny_backend(save_tiny(tmp_path / "model", num_key_value_heads=1, **usual | sizes), dtype="bfloat16")
    demand = Demand(trained=["actor"], **{"pass_tokens": 768} | demand)
    network = model.network().fork(demand.lora_rank, 0, demand.top_layers, recompute=demand.recompute)
    state, half = with_moments(network.parameters().values()), [20] * (demand.pass_tokens // 2)
    with LiveBytes() as live:
        for tensor in (*state, *model.network().parameters().values()):
            tensor.detach()  # so that it is seen
        torch.nn.functional.cross_entropy(network.logits([Span(half, half)]), torch.tensor(half)).backward()
    # Too high an estimate costs less than too low a one.
    assert 0.9 < training_bytes(demand, {"actor": model.shape()}, 1) / live.peak < 1.3
