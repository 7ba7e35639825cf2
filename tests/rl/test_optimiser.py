"""Updates and passes in one process. test_distributed.py holds two processes to these."""

import pytest
import torch

from harness import TrainingError, rl
from harness.nn import Span
from tests.support.tiny import plain_model, tiny_backend

# In no order of length or of prefix, so that microbatches reorder them.
SPANS = [Span([1, 30, 31], [40, 41]), Span([1, 20], [42]), Span([1, 30, 31, 32], [43, 44, 45]), Span([1, 9], [7, 8])]


@pytest.mark.parametrize("microbatch_tokens", [1, 8, 1000])
def test_each_reply_keeps_its_row_and_its_log_probability(tiny, microbatch_tokens):
    network, model = tiny_backend(tiny).network(), plain_model(tiny)
    expected = []
    for span in SPANS:
        logits = model(torch.tensor([span.inputs])).logits[0, len(span.prompt) - 1 :] / 0.5
        expected.append(sum(logits.log_softmax(1)[at, token].item() for at, token in enumerate(span.continuation)))

    def measure(rows):
        return rl.reply_log_probs(network, [SPANS[row] for row in rows], 0.5)

    options = rl.LoopOptions(microbatch_tokens=microbatch_tokens)
    assert rl.per_row(network, SPANS, options, measure).tolist() == pytest.approx(expected, abs=1e-4)
    assert rl.totals(network, SPANS, options, lambda rows: measure(rows).sum())["loss"] == pytest.approx(sum(expected))


def test_an_empty_batch_is_no_update(tiny):
    network = tiny_backend(tiny).network().fork(4, 0)
    optimiser = rl.Optimiser(network.parameters(), 0.1)
    assert optimiser.update(network, [], rl.LoopOptions(), pytest.fail) == {}
    assert optimiser.updates == 0


def test_a_gradient_that_another_loss_left_is_not_applied():
    actor, critic = (torch.nn.Parameter(torch.ones(1)) for _ in range(2))
    rl.Optimiser({"actor": actor}, 0.1).minimise((7 * actor * critic).sum())
    assert rl.Optimiser({"critic": critic}, 0.1).minimise(-3 * critic.sum()) == 3
    assert (actor.item(), critic.item()) == pytest.approx((0.9, 1.1))


def test_weights_are_neither_dropped_for_their_name_nor_moved_by_a_nan():
    first, second = (dict(torch.nn.Linear(1, 1).named_parameters()) for _ in range(2))
    with pytest.raises(ValueError, match="one name"):
        rl.Optimiser(first, 0.1, also=[(second, 0.1)])
    with pytest.raises(TrainingError, match="diverged"):
        rl.Optimiser(first, 0.1).minimise(first["bias"].sum() * torch.nan)
    assert first["bias"].isfinite().all()
