"""DQN from the corpus alone: its strategy earns 1, and one other, drawn at random, earns −1."""

import random
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from harness import DataError, Example, Training, Turn, derive_seed, rl
from harness.methods.tosca import choices, planner_prompt
from harness.trainers.dqn.loop import update

REWARD = 1.0


async def train(training: Training) -> None:
    options: rl.PlannerOptions = training.options
    strategies, examples = training.strategies, training.examples("train")
    following = _next_turns(examples)
    labelled = [example for example in examples if example.strategy]
    if not labelled or len(strategies) < 2:
        raise DataError("train.reward=imitation needs training turns that are labelled with two or more strategies.")
    checked = [example for example in rl.held_out(training, options) if example.strategy]
    planner = rl.Planner(training, planner_prompt, choices(strategies))

    def validate() -> dict[str, float]:
        values = planner.values([planner.state(example.turn) for example in checked])
        hits = (strategies[q.index(max(q))] == each.strategy for q, each in zip(values, checked, strict=True))
        return {"validation_reward": fmean(REWARD if hit else -REWARD for hit in hits)}

    with rl.Steps(training, options, options.iterations, planner.parts, {"planner": planner.network}) as steps:
        if steps.validates(0) and checked:
            steps.begin(validate())
        for step in steps:
            batch = _turns_of(step, labelled, options.turns_per_iteration, training.seed)
            for turn, gold in ((example.turn, example.strategy) for example in batch):
                dice = random.Random(derive_seed(training.seed, "other", turn.id, planner.optimiser.updates))
                other = dice.choice([strategy for strategy in strategies if strategy != gold])
                planner.remember(turn, gold, REWARD, following.get(turn.id))
                planner.remember(turn, other, -REWARD, following.get(turn.id))
            record = rl.means(update(planner, options.dqn.gamma)) | steps.speed(len(batch))
            if steps.validates(step) and checked:
                record |= validate()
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
