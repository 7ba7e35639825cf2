"""What the trainers' declarations share: roles, presets, the budget, and the sums behind `--dry-run`."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from harness.core.errors import ConfigError
from harness.core.options import Options
from harness.core.plugins import Demand, Presets, Role
from harness.rl.curriculum import held_out
from harness.rl.options import ActorOptions, LoopOptions, PlannerOptions, RolloutOptions, WeightOptions
from harness.rl.typical import is_teachable
from harness.rl.validation import FEWEST_DIALOGUES
from harness.runs.trainer import ANY_METHOD, TrainerFunction, Training, trainer

ROLLOUT_ROLES = {
    "reward": Role("Scores each rolled-out reply.", needs=("generate|rate",)),
    "simulator": Role("Plays the user.", needs=("generate|replay",)),
}
SERVER = Role("The responder's base on vLLM, to sample on.", needs=("rollouts",), optional=True)

# In this order, since the paper's profile chooses full weights. Its rates are those of the paper's Table 11.
QUICK, PAPER, FULL = "profile=quick", "profile=tosca-paper", "train.weights=full"
UNCENTRED = "train.dqn.centred=false"
SHARED_PRESETS: Mapping[type[Options], Presets] = {
    RolloutOptions: {
        QUICK: {
            "train.iterations": 10,
            "train.turns_per_iteration": 16,
            "train.reply_tokens": 32,
            "train.validate_every": 5,
            "train.validation_turns": 32,
            "train.save_every": 1,
        },
        PAPER: {"train.start": "none"},
        FULL: {"train.warm.learning_rate": 5e-5},
    },
    WeightOptions: {
        QUICK: {"train.lora_rank": 8, "train.lora_layers": 8},
        PAPER: {"train.weights": "full", "train.gradient_checkpointing": True},
        FULL: {"train.lora_layers": None},
    },
    PlannerOptions: {
        QUICK: {"train.dqn.batch_size": 8, "train.dqn.updates": 2},
        PAPER: {"train.dqn.epsilon_start": 0, "train.dqn.epsilon_end": 0, "train.dqn.centred": False},
        FULL: {"train.dqn.learning_rate": 5e-6},
        UNCENTRED: {"train.dqn.learning_rate": 5e-4},  # nothing then limits a step
        f"{UNCENTRED} {FULL}": {"train.dqn.learning_rate": 5e-6},
    },
    ActorOptions: {f"{PAPER} {FULL}": {"train.learning_rate": 9e-7}},
}


def presets_for(options: type[Options], *own: Presets) -> Presets:
    """The shared defaults under each profile that suit a class of options, overridden by a trainer's `own`."""
    merged: dict[str, dict[str, object]] = {}
    for table in (*(table for kind, table in SHARED_PRESETS.items() if issubclass(options, kind)), *own):
        for condition, defaults in table.items():
            merged.setdefault(condition, {}).update(defaults)
    return merged


def rollout_budget(options: RolloutOptions, weights: bool = True) -> str:
    """The budget in words, with the kind of `weights` that it trains."""
    kind = f", {options.weights} weights" if weights and isinstance(options, WeightOptions) else ""
    each = f"{options.iterations} iterations of {options.turns_per_iteration} turns"
    return f"{each} ({options.turns:,} rewarded turns){kind}"


def demand(training: Training, calls: Mapping[str, int], trained: Sequence[str], copies: Sequence[str] = ()) -> Demand:
    """A `Demand` for forks of the kind that the options ask for."""
    options: LoopOptions = training.options
    needed = Demand(calls, trained, copies, pass_tokens=options.least_pass_tokens)
    if not isinstance(options, WeightOptions):
        return needed
    return replace(
        needed, lora_rank=options.rank, top_layers=options.lora_layers, recompute=options.gradient_checkpointing
    )


def rollout_demand(
    training: Training,
    trained: Sequence[str],
    copies: Sequence[str] = (),
    *,
    each_turn: Sequence[str] = (),
    later_steps: int = 0,
) -> Demand:
    """`demand` for a trainer that plays episodes. Its policy calls the frozen roles `each_turn` once a turn.

    One that learns in `later_steps`, after all its rollouts, validates only in those.
    """
    options: RolloutOptions = training.options
    unvalidated = options.iterations // options.validate_every if later_steps else 0
    validations = math.ceil((options.iterations + later_steps) / options.validate_every) - unvalidated
    validations += bool(options.iterations)  # that of the start
    if training.follows_corpus:
        played, replies = options.turns, options.turns + validations * len(held_out(training, options))
    else:
        played = replies = options.turns + validations * held_out_cases(options) * options.simulator.max_turns
    calls = {role: replies for role in ("reward", *each_turn) if role in training.roles}
    return replace(demand(training, calls, trained, copies), turns=played)


def actor_demand(training: Training) -> Demand:
    """Of an `Actor` alone, which under full weights keeps a copy as its reference."""
    is_full = isinstance(training.options, WeightOptions) and training.options.weights == "full"
    return rollout_demand(training, ["responder"], ["responder"] * is_full)


def rl_trainer(
    name: str,
    *,
    options: type[RolloutOptions] = ActorOptions,
    roles: Mapping[str, Role] | None = None,
    presets: Presets | None = None,
    budget: Callable[[Any], str] = rollout_budget,
    demand: Callable[[Training], Demand] = actor_demand,
    starts_from: str | Sequence[str] | None = None,
    begin: Callable[[Training], None] | None = None,
) -> Callable[[TrainerFunction], TrainerFunction]:
    """`@trainer` for a loop on this kit, with the common roles, profiles and budget. It may run under a launcher.

    `roles` replace the usual ones, which are `ROLLOUT_ROLES` and `SERVER` as `rollouts`. `presets` add to the usual.
    `train.start` may name a run of any method, or only of those in `starts_from`. `begin` replaces the usual start.
    """
    if not issubclass(options, RolloutOptions):
        raise ConfigError(f"The options of the trainer '{name}' must extend RolloutOptions, as ActorOptions do.")

    def checked_demand(training: Training) -> Demand:
        if "rollouts" in training.roles:
            training.server("rollouts")
            if training.options.weights != "lora":
                raise ConfigError("A running vLLM can load only LoRA adapters, so rollouts need train.weights=lora.")
        _require_possible_start(training)
        needed = demand(training)
        _warn_of_no_verdict(training)
        may_warm = training.options.start in ("auto", "warm") and training.has_weights("responder")
        also = ["responder"] * (may_warm and "responder" not in needed.trained)
        return replace(needed, trained=[*needed.trained, *also])

    @contextmanager
    def starting(training: Training) -> Iterator[None]:
        from harness.rl import start  # imports torch, which listing plugins must not

        if "simulator" in training.roles:  # so that a user who does not fit the task is refused before, not after
            training.simulator(training.options.simulator)
        (begin or start.begin)(training)
        yield
        start.keep_frozen_starts(training)

    return trainer(
        name,
        options=options,
        roles=ROLLOUT_ROLES | {"rollouts": SERVER} if roles is None else roles,
        presets=presets_for(options, presets or {}),
        budget=budget,
        demand=checked_demand,
        distributed=True,
        starts_from=starts_from or ANY_METHOD,
        around=starting,
    )


def _require_possible_start(training: Training) -> None:
    options: RolloutOptions = training.options
    if options.start == "warm" and not training.has_weights("responder"):
        raise ConfigError("train.start=warm fine-tunes the responder, so that must be a model on transformers.")
    if options.start == "warm" and not (training.has_references and any(map(is_teachable, training.examples("train")))):
        raise ConfigError(
            "train.start=warm needs training turns with gold replies, and with strategies if the task lists any. "
            "This task has none, so use train.start=none."
        )


def _warn_of_no_verdict(training: Training) -> None:
    """A user with few conversations should learn this before training, not after it."""
    options: RolloutOptions = training.options
    if not (options.iterations and options.validation_turns) or (
        training.follows_corpus and "reward" not in training.roles  # it imitates, and gets no verdict
    ):
        return
    if training.follows_corpus:
        used = len({example.turn.dialogue for example in held_out(training, options)})
    else:
        used = len(training.simulator(options.simulator, "validation", FEWEST_DIALOGUES).dialogue_ids)
    if used < FEWEST_DIALOGUES:
        turns = training.examples("validation") if training.follows_corpus else []
        has_enough = len({example.turn.dialogue for example in turns}) >= FEWEST_DIALOGUES
        remedy = "Raise train.validation_turns." if has_enough else "Give the corpus a larger validation split."
        training.warn(
            f"Telling whether training beat its start takes {FEWEST_DIALOGUES} validation dialogues, "
            f"and this run has {used}. {remedy}"
        )


def held_out_cases(options: RolloutOptions) -> int:
    """How many episodes stand for `validation_turns`. Unless there are none, they are enough for a verdict."""
    fitting = math.ceil(options.validation_turns / options.simulator.max_turns)
    return fitting and max(fitting, FEWEST_DIALOGUES)


def require_whole_groups(options: RolloutOptions, size: int, episodes: bool = False) -> None:
    """Refuse a budget that groups of `size` replies, or of `size` whole `episodes`, do not fit."""
    if not episodes and options.turns_per_iteration % size:
        raise ConfigError(
            f"train.turns_per_iteration={options.turns_per_iteration} must be a multiple of the group's size, {size}."
        )
    if episodes and 0 < options.turns < (longest := size * options.simulator.max_turns):
        raise ConfigError(
            f"A group of {size} episodes may take {longest} turns, and the whole budget is {options.turns}. "
            "Raise train.iterations, or lower train.simulator.max_turns."
        )
