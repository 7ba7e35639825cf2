"""DQN from the corpus alone: its strategy earns 1, and one other, drawn at random, earns −1."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from harness import DataError, Example, Training, Turn, derive_seed
from harness.methods.tosca import choices
from harness.rl.curriculum import held_out
from harness.rl.options import PlannerOptions
from harness.rl.planner import Planner
from harness.rl.replay import Transition
from harness.rl.steps import Steps

REWARD = 1.0


async def train(training: Training) -> None:
    options: PlannerOptions = training.options
    option_strings, examples = choices(training.strategies), training.examples("train")
    following = _next_turns(examples)
    labelled = [example for example in examples if example.strategy]
    if not labelled or len(option_strings) < 2:
        raise DataError("train.reward=imitation needs training turns that are labelled with two or more strategies.")
    checked = [example for example in held_out(training, options) if example.strategy]
    planner = Planner(training.network("planner"), option_strings, options, training.seed)

    with Steps(training, options, options.iterations, planner.parts, {"planner": planner.network}) as steps:
        for step in steps:
            batch = _turns_of(step, labelled, options.turns_per_iteration, training.seed)
            pairs = [_transitions(training, planner, example, following.get(example.turn.id)) for example in batch]
            record = planner.learn([transition for pair in pairs for transition in pair]) | steps.speed(len(batch))
            if steps.validates(step) and checked:
                states = [planner.state(training, example.turn) for example in checked]
                chosen = [
                    training.strategies[q.index(max(q))] for q in planner.values_together(planner.network, states)
                ]
                hits = (strategy == example.strategy for strategy, example in zip(chosen, checked, strict=True))
                record["validation_reward"] = fmean(REWARD if hit else -REWARD for hit in hits)
            steps.end(step, record)

    training.note("The planner was rewarded for imitating the corpus's gold strategies, not for satisfaction.")
    for concern in planner.concerns(REWARD) if options.iterations else ():
        training.note(concern)
    training.note(steps.choice("iteration", len(checked)))


def _next_turns(examples: Sequence[Example]) -> dict[str, Turn]:
    """Each turn's successor. With `task.turns=both` a dialogue has two sides, which differ in who opened it."""
    sides: defaultdict[object, list[Turn]] = defaultdict(list)
    for turn in (example.turn for example in examples):
        sides[turn.dialogue, turn.history[0].speaker if turn.history else "agent"].append(turn)
    return {turn.id: following for turns in sides.values() for turn, following in pairwise(turns)}


def _turns_of(step: int, examples: Sequence[Example], size: int, seed: int) -> list[Example]:
    """Go through the turns in a new order each epoch."""
    places = range((step - 1) * size, step * size)
    orders = {
        epoch: random.Random(derive_seed(seed, "imitation", epoch)).sample(examples, len(examples))
        for epoch in {place // len(examples) for place in places}
    }
    return [orders[place // len(examples)][place % len(examples)] for place in places]


def _transitions(training: Training, planner: Planner, example: Example, following: Turn | None) -> list[Transition]:
    gold = training.strategies.index(example.strategy)
    others = [index for index in range(len(training.strategies)) if index != gold]
    other = random.Random(derive_seed(training.seed, "other", example.turn.id, planner.optimiser.updates)).choice(
        others
    )
    state, next_state = planner.state(training, example.turn), planner.state(training, following)
    return [Transition(state, gold, REWARD, next_state), Transition(state, other, -REWARD, next_state)]
