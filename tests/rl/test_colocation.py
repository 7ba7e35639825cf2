"""Rollouts on a vLLM in the trainer's process, and the correction for a sampler that rounds in its own way."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import harness
from harness import rl
from harness.backends import vllm_rollouts
from harness.backends.transformers import TransformersBackend
from harness.backends.vllm_engine import VllmEngine
from harness.nn import Span
from harness.runs.resolve import rollouts
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import merge_request
from tests.support.learners import training_on
from tests.support.servers import VLLM_ARGUMENTS, VllmStandIn
from tests.support.tiny import tiny_backend
from tests.support.trained import arguments, log_of

SHORT = {"train.lora_rank": 8, "train.iterations": 3, "train.validate_every": 3}


def plan_of(tiny, settings=None, method="tosca", **flags):
    usual = {"method": method, "task": "sample", "model": str(tiny), "judge": "none"}
    return make_plan(merge_request(None, settings or {}, usual | flags))


@pytest.fixture
def card(tiny, monkeypatch):
    """Pretend that vLLM is installed, and that the responder is on a GPU of this size."""
    found, source = SimpleNamespace(total_memory=80e9, major=9), TransformersBackend._source.func
    on_gpu = property(lambda backend: replace(source(backend), device="cuda", dtype="bfloat16"))
    monkeypatch.setattr(rollouts, "find_spec", lambda name: True)
    monkeypatch.setattr(TransformersBackend, "_source", on_gpu)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda *device: found)
    return found


def test_it_is_the_default_where_vllm_and_a_gpu_with_room_are_present(tiny, card):
    assert plan_of(tiny).backends["rollouts"].name == str(tiny)
    assert plan_of(tiny, roles={"rollouts": "vllm:other"}).backends["rollouts"].name == "other"
    for settings in ({"models.rollouts.name": "none"}, {"train.weights": "full"}, {"method.without": "low-level"}):
        assert "rollouts" not in plan_of(tiny, settings).backends
    assert "rollouts" not in plan_of(tiny, method="dqn").backends
    assert "rollouts" not in plan_of(tiny, simulator=f"vllm:{tiny}").backends
    card.total_memory = 4e9  # enough for either alone
    assert "rollouts" not in plan_of(tiny).backends


def test_on_a_gpu_its_cache_has_a_fixed_size(tiny, card, monkeypatch):
    """Otherwise vLLM 0.34 and later cap torch's allocator for the whole process."""
    shape = tiny_backend(tiny, dtype="bfloat16").shape()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(vllm_rollouts, "VllmEngine", lambda label, given, **_: given)
    given = vllm_rollouts.Colocated("tiny", {}, shape)._start(SimpleNamespace(slot_rank=8))
    layers, key_width, keys_and_values, each = 2, 16, 2, 2
    assert given["kv_cache_memory_bytes"] == 65536 * layers * key_width * keys_and_values * each
    assert given["kv_cache_memory_bytes"] < given["gpu_memory_utilization"] * card.total_memory < 4e9


def test_it_is_not_the_default_on_a_cpu(tiny, monkeypatch):
    monkeypatch.setattr(rollouts, "find_spec", lambda name: True)
    assert "rollouts" not in plan_of(tiny, {"models.responder.device": "cpu"}).backends


def test_a_server_takes_a_call_for_each_episode_unless_told_otherwise(tiny):
    served = dict.fromkeys(("reward", "simulator"), "openai:any@http://127.0.0.1:1/v1")
    backends = plan_of(tiny, {"models.simulator.concurrency": 3}, **served).backends
    assert [backends[role].options.concurrency for role in served] == [64, 3]


def test_each_tokens_gradient_is_weighed_by_its_truncated_ratio(tiny):
    training = training_on(tiny_backend(tiny), rl.ActorOptions())
    actor, spans = rl.Actor(training, 0.01, 1), [Span([1, 30], [40, 41, 42]), Span([1, 31], [43])]
    ours = [rl.token_log_probs(actor.network, [span]).tolist() for span in spans]
    ratios = [[1, 0.5, 10], [1.5]]
    theirs = [(torch.tensor(row) - torch.tensor(ratio).log()).tolist() for row, ratio in zip(ours, ratios, strict=True)]
    turns = [
        rl.Step(None, rl.SampledReply("", None, 1, False, span, log_probs), 1, None)
        for span, log_probs in zip(spans, theirs, strict=True)
    ]
    by_hand = -(torch.tensor([1 / 3, 0.5 / 3, 2 / 3, 1.5]) * rl.token_log_probs(actor.network, spans)).sum() / 2
    gradients = torch.autograd.grad(by_hand, list(actor.network.parameters().values()))

    record = actor.update(actor.batch(turns), lambda log_probs: -log_probs)
    assert record["actor_gradient_norm"] == pytest.approx(float(torch.nn.utils.get_total_norm(gradients)), rel=1e-4)
    assert record["rollout_weight"] == pytest.approx((3.5 / 3 + 1.5) / 2, rel=1e-4)
    assert record["actor_loss"] == pytest.approx(-(sum(ours[0]) / 3 + ours[1][0]) / 2, rel=1e-4)


def test_weighing_and_the_old_log_probabilities_share_a_pass_until_an_update(tiny, monkeypatch):
    actor, span = rl.Actor(training_on(tiny_backend(tiny), rl.ActorOptions()), 0.01, 1), Span([1, 30], [40, 41])
    passes, read = [], actor.network.log_probs
    monkeypatch.setattr(actor.network, "log_probs", lambda *given, **how: passes.append(1) or read(*given, **how))
    replies = actor.batch([rl.Step(None, rl.SampledReply("", None, 1, False, span, [-7.0, -7.0]), 1, None)])
    before = actor.log_probs(replies)
    assert len(passes) == 1
    actor.update(replies, lambda log_probs: -log_probs)
    assert actor.log_probs(replies).sum() > before.sum()


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.vllm)])
def colocated(request, wide, monkeypatch):
    """The settings of the role, and the engines that have been started."""
    started, start = [], VllmEngine.__init__
    settings = {"models.rollouts.name": f"vllm:{wide}"}
    if request.param == "real":
        monkeypatch.setattr(
            VllmEngine, "__init__", lambda *given, **how: started.append(given[2]) or start(*given, **how)
        )
        yield settings | {f"models.rollouts.{key}": value for key, value in VLLM_ARGUMENTS.items()}, started
        return
    with closing(VllmStandIn(wide)) as server:
        monkeypatch.setattr("harness.backends.vllm.check_arguments", lambda arguments: None)
        monkeypatch.setattr(
            "harness.backends.vllm_rollouts.VllmEngine", lambda label, given, **_: started.append(given) or server
        )
        yield settings, started
        assert len(server.cards) == 1


@pytest.mark.parametrize("method", ["tosca", "grpo"])
def test_one_engine_follows_the_actor_through_its_updates(wide, colocated, method):
    settings, started = colocated
    threads = torch.get_num_threads()
    harness.run(**arguments(method, wide, SHORT | settings))
    assert torch.get_num_threads() == threads
    log = log_of("run")
    assert max(line["rollout_gap"] for line in log) < 0.02 < abs(log[-1]["kl"])
    assert [line["rollout_weight"] for line in log] == pytest.approx([1] * 3, abs=0.02)
    assert [(each["max_lora_rank"], each["logprobs_mode"]) for each in started] == [(8, "processed_logprobs")]
    assert not Path("run/train/checkpoint/resume-rollouts").exists()
