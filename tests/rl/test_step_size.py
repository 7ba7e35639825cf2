"""An actor's step is set by how far it moves the policy, whatever the model."""

import pytest
import torch

from harness import rl
from harness.nn import Span
from harness.rl.optimiser import Optimiser
from harness.rl.step_size import MOST_GROWTH
from tests.support.learners import training_on
from tests.support.tiny import save_tiny, tiny_backend

SPANS = [Span([1, 30, 31], [40, 41]), Span([1, 20], [42]), Span([1, 30, 31, 32], [43, 44, 45]), Span([1, 9], [7, 8])]
ADVANTAGES = torch.tensor([1.0, -1, 2, -2])


def actor_on(model, total_updates=None, **options):
    return rl.Actor(training_on(tiny_backend(model), rl.ActorOptions(**options)), None, 1, total_updates)


def step(actor, advantages=ADVANTAGES):
    """The update's record, and the KL per token that it really made."""

    def distribution():
        with torch.no_grad():
            return actor.network.logits(SPANS).log_softmax(1)

    before, replies = distribution(), rl.Replies(SPANS, [0] * 4, actor.network.device)
    record = actor.update(replies, lambda log_probs, each: -each * log_probs.sum(1), advantages)
    return record, float((before.exp() * (before - distribution())).sum(1).mean())


@pytest.mark.parametrize("target", [0.002, 0.03])
def test_models_whose_rates_differ_tenfold_move_alike(tiny, tmp_path, target):
    wide, rates = save_tiny(tmp_path / "wide", hidden_size=128, intermediate_size=256, num_hidden_layers=4), []
    for model, weights in [(tiny, "lora"), (tiny, "full"), (wide, "lora"), (wide, "full")]:
        actor = actor_on(model, weights=weights, target_kl=target)
        for _ in range(3):
            record, kl = step(actor)
            assert kl == pytest.approx(target, rel=0.35)
            assert record["step_kl"] == pytest.approx(kl, rel=1e-3)
        rates.append(record["actor_learning_rate"])
    assert max(rates) > 10 * min(rates)


def test_a_sized_step_is_adams_own_at_the_rate_that_is_logged(tiny):
    sized, plain = actor_on(tiny), actor_on(tiny)
    plain.optimiser = Optimiser(plain.network.parameters(), step(sized)[0]["actor_learning_rate"])
    step(plain)
    torch.testing.assert_close(sized.network.parameters(), plain.network.parameters())


def test_no_gradient_moves_nothing_and_teaches_no_rate(tiny):
    idle, fresh = actor_on(tiny, target_kl=0.02), actor_on(tiny, target_kl=0.02)
    assert step(idle, torch.zeros(4))[1] == 0
    torch.testing.assert_close(idle.network.parameters(), fresh.network.parameters(), rtol=0, atol=0)
    assert step(idle)[1] == pytest.approx(0.02, rel=0.35)


def test_the_rate_cannot_run_away_once_the_policy_has_settled(tiny):
    actor = actor_on(tiny, target_kl=0.02)
    rates = [step(actor, torch.ones(4))[0]["actor_learning_rate"] for _ in range(60)]
    assert max(rates) <= MOST_GROWTH * rates[0] * 1.0001
