"""Models that also see images, or that route tokens to experts, run and train on text."""

import json
import re
from contextlib import closing
from pathlib import Path

import pytest
import torch
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModel

import harness
from harness import Sampling
from harness.nn import Span
from tests.support.families import TOWERS, plain_with_tower, save_gemma_3n, save_with_tower
from tests.support.stub_server import StubServer
from tests.support.tiny import plain_model, save_tiny, tiny_backend
from tests.support.trained import arguments

PROMPTS = [[1, 5, 6, 7, 8, 9], [1, 10]]
SPAN = Span(PROMPTS[0], [11])


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return {family: save_with_tower(tmp_path_factory.mktemp(family), family) for family in TOWERS}


@pytest.fixture
def model(request, saved, tmp_path, monkeypatch):
    if request.param in saved:
        return saved[request.param]
    from_config = AutoModel.from_config

    def without_towers(config, **keywords):
        return from_config(config, **keywords) if config.model_type == "gemma3n_text" else torch.nn.Identity()

    monkeypatch.setattr(AutoModel, "from_config", without_towers)
    return save_gemma_3n(tmp_path / "gemma3n")


def last_logits(model):
    return model(input_ids=torch.tensor([SPAN.inputs])).logits[0, -1:].detach()


def assert_close(network, model):
    torch.testing.assert_close(network.logits([SPAN]).detach(), last_logits(model), atol=1e-4, rtol=1e-4)


def trained_fork(folder, top_layers):
    base = tiny_backend(folder).network()
    base.fork(2, 0, top_layers)  # a model's later adapters must find the same layers
    fork = base.fork(2, 1, top_layers)
    for weight in fork.parameters().values():
        weight.data.add_(0.1)
    fork.save(Path("adapter"))
    return fork, list(load_file("adapter/adapter_model.safetensors"))


def layers(keys):
    return {int(re.search(r"layers\.(\d+)", key)[1]) for key in keys}


@pytest.mark.parametrize("family", TOWERS)
def test_a_model_with_a_tower_continues_text_as_transformers_does(saved, family):
    backend, model = tiny_backend(saved[family]), plain_with_tower(saved[family])
    backend.check()
    assert backend.shape().layers == 3
    for prompt, sampled in zip(PROMPTS, backend.network().sample(PROMPTS, [Sampling(3)] * 2), strict=True):
        ids = torch.tensor([prompt])
        plain = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=3, do_sample=False)
        assert list(sampled.tokens) == plain[0, len(prompt) :].tolist()
    assert_close(backend.network(), model)


@pytest.mark.parametrize("family", ["mistral3", "qwen2_5_vl", "qwen3_vl"])
def test_a_model_with_a_tower_runs_on_vllm(saved, family):
    with closing(StubServer()) as server:
        server.listing = 200, {"data": [{"id": str(saved[family]), "max_model_len": 2048}]}
        server.answer = lambda body: (200, {"choices": [{"token_ids": [70, 0], "finish_reason": "stop"}]})
        model = f"vllm:{saved[family]}@{server.url}"
        assert harness.run(method="direct", task="sample", judge="none", limit=1, model=model).examples == 1


@pytest.mark.parametrize(("family", "top_layers"), [("gemma3", None), ("gemma4", 2), ("qwen3_5", 2), ("qwen3_vl", 1)])
def test_adapters_cover_text_layers_only_under_the_names_that_vllm_maps(saved, family, top_layers):
    fork, keys = trained_fork(saved[family], top_layers)
    assert all(key.startswith("base_model.model.model.language_model.layers.") for key in keys)
    assert layers(keys) == set(range(3)[-(top_layers or 3) :])
    plain = PeftModel.from_pretrained(plain_with_tower(saved[family]), "adapter")
    assert_close(fork, plain)
    assert_close(tiny_backend(saved[family]).with_trained(Path("adapter")).network(), plain)


@pytest.mark.parametrize("family", ["qwen3_5", "gemma3"])
def test_an_adapter_loads_under_the_names_of_another_class_or_version(saved, family):
    tuned = get_peft_model(
        plain_with_tower(saved[family]), LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    )
    tuned.save_pretrained("adapter")
    tensors = load_file(path := "adapter/adapter_model.safetensors")
    for spelling in ("model.language_model.", "language_model.model.", "model."):
        save_file({key.replace("model.language_model.", spelling): each for key, each in tensors.items()}, path)
        assert_close(tiny_backend("adapter").network(), tuned)


@pytest.mark.parametrize("family", ["qwen3_moe", "qwen2_moe"])
def test_adapters_on_experts_models_keep_to_the_asked_layers_and_rank(tmp_path, family):
    sizes = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16, "num_hidden_layers": 6}
    shared = {"shared_expert_intermediate_size": 16} if family == "qwen2_moe" else {}
    folder = save_tiny(tmp_path / "model", family, **sizes, **shared)
    fork, keys = trained_fork(folder, 5)
    config = json.loads(Path("adapter/adapter_config.json").read_text())
    assert layers(keys) == {1, 2, 3, 4, 5}
    assert not (config["rank_pattern"] or config["target_parameters"] or any(".experts" in key for key in keys))
    assert_close(fork, PeftModel.from_pretrained(plain_model(folder), "adapter"))
    assert_close(
        tiny_backend(folder).with_trained(Path("adapter")).network(),
        PeftModel.from_pretrained(plain_model(folder), "adapter"),
    )


@pytest.mark.parametrize("model", ["gemma3n", "gemma4", "qwen2_5_vl"], indirect=True)
def test_steering_with_the_padding_tokens_vector_is_the_padding_token(model):
    network = tiny_backend(model).network()
    vector = network._weights.model.get_input_embeddings()(torch.tensor([[0]]))
    with network.steered([[1, 5]], vector) as (steered,):
        torch.testing.assert_close(network.logits([Span(steered, [6])]), network.logits([Span([1, 0, 5], [6])]))
        assert network.sample([steered], [Sampling(3)]) == network.sample([[1, 0, 5]], [Sampling(3)])


@pytest.mark.parametrize("model", ["gemma3n", "gemma4"], indirect=True)
def test_dat_trains_and_runs_on_models_that_look_each_token_up_again(model):
    small = {"train.iterations": 1, "train.td3.updates": 2, "train.cloning": {"turns": 2, "epochs": 1}}
    assert harness.run(**arguments("dat", model, small | {"train.validation_turns": 0}, limit=1)).examples == 1
