"""The training kit. A trainer on it resumes, runs on several processes and gets the common budget.

The names that declare a trainer need no torch. The others load when they are first asked for.
"""

from importlib import import_module
from pkgutil import iter_modules
from typing import TYPE_CHECKING

from harness.rl.curriculum import Lesson, held_out, some_turns, training_turns
from harness.rl.declared import (
    ROLLOUT_ROLES,
    SERVER,
    actor_demand,
    demand,
    presets_for,
    require_whole_groups,
    rl_trainer,
    rollout_budget,
    rollout_demand,
)
from harness.rl.options import (
    ActorOptions,
    FitOptions,
    LoopOptions,
    PlannerOptions,
    RolloutOptions,
    SupervisedOptions,
    WarmOptions,
    WeightOptions,
)
from harness.rl.prompts import reply_prompt

if TYPE_CHECKING:
    from harness.rl.actor import Actor, SampledReply
    from harness.rl.critic import Critic
    from harness.rl.iterations import Iterations, Learner, means
    from harness.rl.losses import (
        advantages_and_returns,
        centre,
        group_advantages,
        kl_estimate,
        policy_loss,
        ppo_summary,
        reply_means,
        satisfaction_rewards,
        td_targets,
        token_rewards,
        token_weights,
        value_loss,
        whiten,
    )
    from harness.rl.optimiser import FrozenWeights, Optimiser, copy_weights, move_towards
    from harness.rl.passes import fork, per_row, reply_log_probs, token_log_probs, totals
    from harness.rl.planner import Choice, Planner
    from harness.rl.replay import Replay
    from harness.rl.replies import Replies
    from harness.rl.rollouts import Action, Rollouts, Step
    from harness.rl.sampler import seeded
    from harness.rl.snapshots import Restorable
    from harness.rl.start import begin
    from harness.rl.steps import Steps, phase_folder
    from harness.rl.supervised import fit, turns_left_out
    from harness.rl.warm import warm_start
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'harness.rl' has no attribute '{name}'")
        modules = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
        return next(getattr(module, name) for module in modules if hasattr(module, name))

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "ROLLOUT_ROLES",
    "SERVER",
    "Action",
    "Actor",
    "ActorOptions",
    "Choice",
    "Critic",
    "FitOptions",
    "FrozenWeights",
    "Iterations",
    "Learner",
    "Lesson",
    "LoopOptions",
    "Optimiser",
    "Planner",
    "PlannerOptions",
    "Replay",
    "Replies",
    "Restorable",
    "RolloutOptions",
    "Rollouts",
    "SampledReply",
    "Step",
    "Steps",
    "SupervisedOptions",
    "WarmOptions",
    "WeightOptions",
    "actor_demand",
    "advantages_and_returns",
    "begin",
    "centre",
    "copy_weights",
    "demand",
    "fit",
    "fork",
    "group_advantages",
    "held_out",
    "kl_estimate",
    "means",
    "move_towards",
    "per_row",
    "phase_folder",
    "policy_loss",
    "ppo_summary",
    "presets_for",
    "reply_log_probs",
    "reply_means",
    "reply_prompt",
    "require_whole_groups",
    "rl_trainer",
    "rollout_budget",
    "rollout_demand",
    "satisfaction_rewards",
    "seeded",
    "some_turns",
    "td_targets",
    "token_log_probs",
    "token_rewards",
    "token_weights",
    "totals",
    "training_turns",
    "turns_left_out",
    "value_loss",
    "warm_start",
    "whiten",
]
