import math
from itertools import pairwise
from pathlib import Path

import pytest
import torch

from harness.core.storage import write_file
from harness.engine.q_scale import QScale
from harness.methods.tosca import ToscaOptions, choices, planner_prompt
from harness.rl import PlannerOptions, means
from harness.rl.planner import Planner, centring_turns, transition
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
        weights=weights, iterations=iterations, dqn={"batch_size": 4, "learning_rate": 0.01, "centred": False, **dqn}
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


def centred_planner(tiny, **dqn):
    options = PlannerOptions(iterations=1, dqn={"batch_size": 4, "learning_rate": 0.01, **dqn})
    training = training_on(tiny_backend(tiny), options)
    training.method_options = ToscaOptions(history=1)
    return Planner(training, planner_prompt, choices(training.strategies)), centring_turns(training)


def test_q_starts_with_no_favourite_and_at_the_level_of_the_rewards(tiny):
    planner, turns = centred_planner(tiny)
    states = [planner.state(turn) for turn in turns]
    assert torch.tensor(planner.values(states)).mean(0).abs().max() < 1e-4
    for turn, following in zip(turns, [*turns[1:4], None], strict=False):
        planner.remember(turn, turn.strategies[0], 3, following)
    batch = next(planner.batches())
    assert not batch.done.any()  # a conversation that stops has lost nothing
    assert torch.tensor(planner.values(batch.states)).mean() == pytest.approx(3 / (1 - 0.85), abs=1e-3)
    planner.network.save(Path("planner"))
    assert QScale.load(Path("planner")).values(planner.network.score(states[:1], planner.choices)[0]) == pytest.approx(
        planner.values(states[:1])[0]
    )


def test_a_centred_planner_still_looks_ahead_and_counts_real_endings(tiny):
    planner, _ = centred_planner(tiny, updates=150)
    planner.choices = planner.choices[:2]
    learn(planner, TWO_STEP_TASK)
    assert planner.values([START])[0] == pytest.approx([1, 4.25], abs=0.5)


def test_the_network_leaves_each_strategys_mean_to_the_scale(tiny):
    planner, turns = centred_planner(tiny, learning_rate=0.1, updates=1)
    for turn in turns[:4]:
        planner.remember(turn, turn.strategies[0], len(turn.query) % 5, None)
    batch = next(planner.batches())
    before = torch.tensor(planner.values(batch.states))
    planner.update(batch, before[:, 0] + torch.tensor([1.0, -1, 1, -1]))  # errors that say nothing of any mean
    change = torch.tensor(planner.values(batch.states)) - before
    assert change.mean(0).abs().max() < 1e-4 < change.abs().max()


@pytest.mark.parametrize("rate", [0.03, 0.3])
def test_a_step_never_moves_q_by_more_than_half_of_its_errors(tiny, rate):
    planner, turns = centred_planner(tiny, learning_rate=rate, updates=1)
    for turn in turns[:4]:
        planner.remember(turn, turn.strategies[0], 1, None)
    batch, errors = next(planner.batches()), torch.tensor([0.01, -0.01, 0.01, -0.01])
    before = torch.tensor(planner.values(batch.states))
    planner.update(batch, before[:, 0] + errors)
    assert 0 < (torch.tensor(planner.values(batch.states)) - before).std() <= errors.std() / 2


def test_the_scale_finds_the_best_strategy_without_the_network(tiny):
    planner, turns = centred_planner(tiny, learning_rate=1e-12, gamma=0, batch_size=16, updates=30)
    for turn in turns[:4]:
        for number, strategy in enumerate(turn.strategies):
            planner.remember(turn, strategy, 3 * (number == 2), None)
    learn(planner, [], gamma=0)
    values = torch.tensor(planner.values([planner.state(turn) for turn in turns[:4]])).mean(0)
    assert values.tolist() == pytest.approx([3 * (number == 2) for number in range(len(values))], abs=0.3)


def test_the_target_keeps_its_own_scale_between_copies_and_in_a_snapshot(tiny):
    (planner, turns), (resumed, _) = (centred_planner(tiny, updates=3, target_every=2) for _ in range(2))
    for number, (turn, following) in enumerate(pairwise(turns[:5])):
        planner.remember(turn, turn.strategies[number], number, following)
    following, values = None, []
    for batch in planner.batches():
        following = following or batch
        planner.update(batch, batch.rewards)
        values.append(planner.next_values(following).tolist())
    assert values[0] != values[1] == values[2] != planner.values(following.next_states)
    for name, part in planner.parts.items():
        resumed.parts[name].restore(part.state())
    assert resumed.next_values(following).tolist() == values[2]
    assert resumed.values(following.states) == planner.values(following.states)


@pytest.mark.parametrize("known", [2, 8])
def test_a_start_keeps_its_scale_only_for_as_many_strategies(tiny, known):
    training = training_on(tiny_backend(tiny), PlannerOptions())
    training.method_options, training.begun_with = ToscaOptions(history=1), {"planner": Path()}
    write_file(Path("q-scale.json"), QScale(offsets=[0] * known, level=100))
    planner = Planner(training, planner_prompt, choices(training.strategies))
    values = torch.tensor(planner.values([planner.state(turn) for turn in centring_turns(training)]))
    assert values.mean(0).tolist() == pytest.approx([100 * (known == 8)] * 8, abs=5 if known == 8 else 1e-4)


def test_centring_needs_two_states_to_compare():
    with pytest.raises(ValueError, match="batch_size must exceed 1"):
        PlannerOptions(dqn={"batch_size": 1})


def test_a_scale_serves_a_task_with_more_or_fewer_strategies():
    scale = QScale(offsets=[30, 32], level=20)
    assert scale.values([31, 31]) == [21, 19]
    assert scale.values([30, 32, 31]) == [20, 20, 20]
    assert scale.values([34]) == [21]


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
