import math

import pytest
import torch

import harness
from harness import ConfigError
from harness.trainers.grpo.loop import grpo_loss
from tests.support.trained import arguments, log_of, trained_weights


@harness.reward("by-state")
def by_state(turn, reply):
    """It differs between groups, and never within one."""
    return len(turn.history[0].text) / 10


@pytest.mark.parametrize("variant", ["grpo", "grpo/episodes"])
def test_a_group_of_equal_rewards_gives_no_policy_gradient(tiny, variant):
    settings = {"train.iterations": 2, "train.turns_per_iteration": 12, "train.validation_turns": 0}
    harness.run(**arguments(variant, tiny, settings, reward="by-state", limit=1))
    log = log_of("run")
    assert all(line["reward_std"] > 0 for line in log)
    assert [(line["flat_groups"], line["actor_gradient_norm"]) for line in log] == [(1, 0), (1, 0)]
    harness.run(**arguments(variant, tiny, {"train.iterations": 0}, out="start", limit=1))
    assert trained_weights("run") == trained_weights("start")


def test_the_loss_clips_the_ratio_and_pulls_towards_the_reference():
    log_probs = torch.tensor([[0.3, 0.2]]).log().requires_grad_()
    old, reference = torch.tensor([[0.2, 0.2]]).log(), torch.tensor([[0.3, 0.1]]).log()
    loss = grpo_loss(log_probs, old, reference, torch.tensor([2.0]), clip=0.2, beta=0.1)["loss"]
    assert loss[0].tolist() == pytest.approx([-1.2 * 2, -2 + 0.1 * (0.5 + math.log(2) - 1)])
    loss.sum().backward()
    assert log_probs.grad[0].tolist() == pytest.approx([0, -2 + 0.1 * 0.5])


def test_groups_that_do_not_fit_the_budget_are_refused_before_anything_is_written(tiny, tmp_path):
    with pytest.raises(ConfigError, match="multiple of the group's size, 4"):
        harness.run(**arguments("grpo", tiny, {"train.group_size": 4}))
    assert not (tmp_path / "run").exists()
