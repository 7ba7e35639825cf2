import math

import pytest
import torch

from harness.rl import losses
from harness.rl.optimiser import rate_share

MASK = torch.tensor([[True, True, True], [True, False, False]])


def test_the_worked_advantages_and_that_padding_changes_nothing():
    rewards, values = torch.tensor([[0.0, 0, 4], [2, 9, 9]]), torch.tensor([[1.0, 2, 3], [0.5, 9, 9]])
    advantages, returns = losses.advantages_and_returns(rewards, values, MASK, gamma=1, gae_lambda=0.95)
    torch.testing.assert_close(advantages, torch.tensor([[2.8525, 1.95, 1], [1.5, 0, 0]]))
    torch.testing.assert_close(returns, torch.tensor([[3.8525, 3.95, 4], [2, 0, 0]]))
    discounted, _ = losses.advantages_and_returns(rewards, values, MASK, gamma=0.5, gae_lambda=1)
    assert discounted[0].tolist() == [1 - 1, 2 - 2, 4 - 3], "the last reward, halved per token, less the value"


def test_satisfaction_is_paid_on_the_last_token_or_on_all():
    satisfaction = torch.tensor([4.0, 2])
    assert losses.satisfaction_rewards(satisfaction, MASK, dense=False).tolist() == [[0, 0, 4], [2, 0, 0]]
    assert losses.satisfaction_rewards(satisfaction, MASK, dense=True).tolist() == [[4, 4, 4], [2, 0, 0]]


def test_kl_is_a_cost_and_the_intrinsic_term_a_reward():
    reward = losses.token_rewards(torch.tensor(4.0), torch.tensor(2.0), torch.tensor(3.0), beta1=0.1, beta2=0.01)
    assert float(reward) == pytest.approx(4 - 0.2 + 0.03)


@pytest.mark.parametrize(
    ("ratio", "advantage", "gradient"),
    [(1.3, 1, 0), (1.1, 1, -1.1), (1.3, -1, 1.3), (0.7, -1, 0), (0.9, -1, 0.9), (0.7, 1, -0.7)],
)
def test_a_ratio_past_the_clip_in_the_advantages_direction_has_no_gradient(ratio, advantage, gradient):
    log_prob, old = torch.tensor(math.log(0.5 * ratio), requires_grad=True), torch.tensor(math.log(0.5))
    losses.policy_loss(log_prob, old, torch.tensor(float(advantage)), clip=0.2)["loss"].backward()
    assert float(log_prob.grad) == pytest.approx(gradient)


def test_how_far_the_policy_moved_is_the_exact_divergence_and_the_tokens_past_the_clip():
    old, new = torch.tensor([0.25, 0.25, 0.5]), torch.tensor([0.125, 0.375, 0.5])
    moved = losses.policy_loss(new.log(), old.log(), torch.ones(3), clip=0.2)
    assert float(old @ moved["approx_kl"]) == pytest.approx(math.log(4 / 3) / 4)
    assert moved["clip_fraction"].tolist() == [True, True, False]


def test_explained_variance_runs_from_a_constant_critic_to_a_perfect_one():
    returns = torch.tensor([0.0, 1, 2])
    assert [losses.explained_variance(share * returns, returns) for share in (0, 0.5, 1)] == [0, 0.75, 1]
    assert losses.explained_variance(returns, torch.ones(3)) is None


def test_advantages_are_relative_to_the_group_on_any_scale():
    assert losses.group_advantages([1, 3]) == [-1, 1]
    assert losses.group_advantages([-3e-6, -1e-6]) == pytest.approx([-1, 1])
    assert losses.group_advantages([0, 0, 0, 0, 5]) == pytest.approx([-0.5, -0.5, -0.5, -0.5, 2])
    assert losses.group_advantages([0.1 + 0.2, 0.3, 0.3]) == [0, 0, 0]
    assert losses.group_advantages([4]) == [0]


def test_the_kl_estimate_averages_to_the_exact_divergence_and_is_never_negative():
    policy, reference = torch.tensor([0.5, 0.5]), torch.tensor([0.9, 0.1])
    estimates = losses.kl_estimate(policy.log(), reference.log())
    assert float(policy @ estimates) == pytest.approx(math.log(5 / 3))
    assert (estimates > 0).all()


def test_the_value_loss_takes_the_worse_of_clipped_and_unclipped():
    loss = losses.value_loss(torch.tensor([2.0, 0, 0]), torch.ones(3), torch.tensor([2.0, 2, 0]), clip=0.2)
    assert loss.tolist() == pytest.approx([0.5 * 0.8**2, 0.5 * 2**2, 0.5 * 0.8**2])


def test_whitening_and_means_ignore_padding():
    values = torch.tensor([[1.0, 2, 3], [6, 99, 99]])
    real = losses.whiten(values, MASK)[MASK]
    assert (float(real.mean()), float(real.std(correction=0))) == pytest.approx((0, 1), abs=1e-6)
    assert losses.reply_means(values, MASK).tolist() == [2, 6]


def test_td_targets_stop_at_the_end_and_carry_no_gradient():
    next_values = torch.tensor([[1.0, 10], [7, 7]], requires_grad=True)
    targets = losses.td_targets(torch.tensor([2.0, 3]), next_values, torch.tensor([False, True]), gamma=0.85)
    assert targets.tolist() == pytest.approx([10.5, 3])
    assert not targets.requires_grad


def test_the_rate_warms_up_and_decays_to_a_tenth():
    shares = [rate_share(update, 200) for update in range(200)]
    assert shares[:6] == pytest.approx([n / 6 for n in range(1, 7)])
    assert shares[5:] == sorted(shares[5:], reverse=True)
    assert shares[-1] == pytest.approx(0.1)
