import math

import pytest
import torch

from harness.rl import PlannerOptions, means
from harness.rl.planner import Planner, transition
from harness.rl.replay import Replay
from harness.trainers.dqn.loop import update
from tests.support.learners import training_on
from tests.support.tiny import tiny_backend

START, LATER = [1, 20, 21, 22], [1, 30, 31, 32]
A, B = 0, 1
TWO_STEP_TASK = [
    transition(START, A, 1, []),
    transition(START, B, 0, LATER),
    transition(LATER, A, 5, []),
    transition(LATER, B, 5, []),
]


def make_planner(tiny, weights="lora", iterations=1, **dqn):
    options = PlannerOptions(
        weights=weights, iterations=iterations, dqn={"batch_size": 4, "learning_rate": 0.01, **dqn}
    )
    return Planner(training_on(tiny_backend(tiny), options), None, ["(1)", "(2)"])


def learn(planner, transitions, gamma=0.85):
    planner.replay.transitions.extend(transitions)
    return means(update(planner, gamma))


@pytest.mark.parametrize("weights", ["lora", "full"])
@pytest.mark.parametrize(("gamma", "expected"), [(0.85, [1, 4.25]), (0, [1, 0])])
def test_the_planner_waits_for_the_larger_reward_only_if_it_looks_ahead(tiny, weights, gamma, expected):
    planner = make_planner(tiny, weights, updates=150)
    learn(planner, TWO_STEP_TASK, gamma)
    (values,) = planner.values([START])
    assert values.index(max(values)) == (B if gamma else A)
    assert values == pytest.approx(expected, abs=0.5)


def test_the_target_network_changes_only_at_copies(tiny):
    planner = make_planner(tiny, iterations=7, updates=1, target_every=3)
    assert planner.target.score([START], planner.choices) == planner.values([START])
    changed = []
    for _ in range(7):
        before = planner.target.score([START], planner.choices)
        learn(planner, TWO_STEP_TASK)
        after = planner.target.score([START], planner.choices)
        changed.append(after != before)
        assert (after == planner.values([START])) == changed[-1]
    assert changed == [False, False, True, False, False, True, False]


def test_updates_wait_for_a_full_batch(tiny):
    planner = make_planner(tiny)
    assert learn(planner, TWO_STEP_TASK[:3]) == {}
    assert learn(planner, TWO_STEP_TASK[3:])["dqn_loss"] > 0
    assert planner.optimiser.updates == 4


def test_exploration_falls_over_the_first_half():
    options = PlannerOptions(iterations=200)
    assert [options.epsilon(step) for step in (1, 51, 101, 200)] == pytest.approx([1, 0.525, 0.05, 0.05])


def test_replay_forgets_the_oldest_and_survives_a_snapshot():
    replay, restored = Replay(3), Replay(3)
    restored.restore(replay.state())
    replay.transitions.extend(TWO_STEP_TASK)
    restored.restore({name: torch.clone(tensor) for name, tensor in replay.state().items()})
    torch.testing.assert_close(list(restored.transitions), TWO_STEP_TASK[1:], rtol=0, atol=0)


@pytest.mark.parametrize(
    ("highest", "q", "note"),
    [
        (10, 21, "Mean Q ended at 21, above the 20 that any policy can earn"),
        (10, 11, None),
        (math.inf, 11, "Mean Q ended at 11, above the 10 that the best reward in its replay would give"),
        (math.inf, 9, None),
    ],
)
def test_only_a_rewards_bound_limits_what_any_policy_can_earn(tiny, highest, q, note):
    planner = make_planner(tiny, updates=1, gamma=0.5)
    learn(planner, TWO_STEP_TASK)
    planner.values = lambda states: [[q, 0]] * len(states)
    assert [each[: len(note or "")] for each in planner.concerns(highest)] == ([note] if note else [])
