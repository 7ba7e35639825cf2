"""ToSCA's settings are those of its two levels."""

from harness.rl import PlannerOptions
from harness.trainers.ppo.options import ResponderOptions


class RLOptions(PlannerOptions, ResponderOptions):
    """`train.dqn.*` for the planner, and `train.ppo.*` for the responder."""
