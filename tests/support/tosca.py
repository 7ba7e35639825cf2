"""A ToSCA run small enough for a test."""

import tests.support.scripted  # noqa: F401

SETTINGS = {
    "train.start": "none",
    "train.iterations": 4,
    "train.turns_per_iteration": 6,
    "train.parallel_episodes": 4,
    "train.reply_tokens": 6,
    "train.validate_every": 2,
    "train.validation_turns": 4,
    "train.save_every": 1,
    "train.dqn.batch_size": 4,
    "train.dqn.updates": 2,
    "train.dqn.target_every": 3,
    "train.dqn.learning_rate": 0.01,
    "train.ppo.actor_learning_rate": 0.01,
    "decoding.max_tokens": 6,
    "models.responder.dtype": "float32",
    "models.responder.device": "cpu",
}


def arguments(tiny, settings=None, **flags):
    """Keywords for `harness.run`."""
    usual = {"method": "tosca", "task": "sample", "reward": "vowels", "judge": "none", "limit": 6, "out": "run"}
    return {"model": tiny, "set": SETTINGS | (settings or {}), **usual, **flags}
