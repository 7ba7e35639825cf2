"""The kit's learners on a tiny model, outside a run."""

from pathlib import Path

from harness import Training
from harness.engine.engine import Engine
from harness.rl import Actor, Critic, Replies, means
from harness.trainers.ppo.loop import update
from tests.support.helpers import load_task


def training_on(backend, options):
    return Training(
        load_task("sample"), Engine({"responder": backend, "planner": backend}), Path(), options, None, None
    )


class Ppo:
    """An actor and a critic that learn from given replies, by the `ppo` trainer's update."""

    def __init__(self, backend, options):
        training, self.options, updates = training_on(backend, options), options.ppo, options.ppo_updates
        self.actor = Actor(training, self.options.actor_learning_rate, self.options.temperature, updates)
        self.critic = Critic(training, self.options.critic_learning_rate, self.options.head_learning_rate, updates)

    def learn(self, spans, rewards):
        return means(update(self.actor, self.critic, Replies(spans, rewards, self.actor.network.device), self.options))
