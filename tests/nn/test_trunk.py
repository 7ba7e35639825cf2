"""The frozen layers under adapters on the top ones read a batch once, and nothing else changes."""

import pytest
import torch

from harness.nn import Span
from harness.nn.sharding import layers_of
from tests.support.tiny import save_tiny, tiny_backend

SPANS = [Span([1, 30, 31], [40, 41]), Span([1, 30], [42])]


def nudged(network):
    with torch.no_grad():
        for weight in network.parameters().values():
            weight.add_(0.05)
    return network


def logits_and_gradients(network, spans):
    logits = network.logits(spans)
    return logits.detach(), torch.autograd.grad(logits.square().sum(), list(network.parameters().values()))


@pytest.mark.parametrize("recompute", [False, True])
def test_a_second_pass_skips_them_and_gives_the_same(tmp_path, recompute):
    base, passes = tiny_backend(save_tiny(tmp_path / "model", seed=1 + recompute)).network(), []
    actor, critic = (nudged(base.fork(4, seed, 1, recompute=recompute)) for seed in (0, 1))
    with layers_of(base._weights.model)[0].mlp.register_forward_hook(lambda *_: passes.append(None)):
        first = logits_and_gradients(actor, SPANS)
        assert not torch.equal(logits_and_gradients(critic, SPANS)[0], first[0])
        torch.testing.assert_close(logits_and_gradients(actor, SPANS), first, rtol=0, atol=0)
        assert len(passes) == 1
        actor.logits(SPANS[1:])
        assert len(passes) == 2


def test_an_adapter_on_every_layer_recalls_nothing(tiny):
    base = tiny_backend(tiny).network()
    base.fork(4, 0, 1).logits(SPANS)
    whole = base.fork(4, 0)
    before = whole.logits(SPANS).detach()
    with torch.no_grad():
        for name, weight in whole.parameters().items():
            weight.add_(0.05 * (".0." in name))
    assert not torch.allclose(whole.logits(SPANS), before)
