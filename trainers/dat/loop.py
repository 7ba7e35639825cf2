"""DAT: clone the frozen model into a prefix, roll out with random changes to it, then learn the change by TD3."""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from harness import ConfigError, Training, Turn, clean_reply, derive_seed
from harness.methods._steering import FILE, SLOTS, Steering
from harness.methods.tosca import responder_prompt
from harness.nn import Span, Team
from harness.rl.optimiser import FrozenWeights, Optimiser
from harness.rl.passes import token_log_probs
from harness.rl.replay import TensorReplay
from harness.rl.rollouts import MAX_SATISFACTION, Action, Rollouts, Step
from harness.rl.sampler import seeded
from harness.rl.steps import Steps
from harness.trainers.dat import UPDATES_PER_STEP, DatOptions
from harness.trainers.dat.td3 import TD3

WEIGHT_DECAY = 0.01
MIN_DEVIATION = 1e-3


@dataclass(frozen=True)
class Steered(Action):
    state: Tensor
    action: Tensor


class Agent:
    sharded = False

    def __init__(self, training: Training) -> None:
        self._training = training
        self._options: DatOptions = training.options
        self._sampling = replace(training.sampling, max_tokens=self._options.reply_tokens)
        self.network = training.network("responder")
        if self._options.upmap == "cloning":
            self.network.require_trainable()
        elif self._options.action_size > self.network.width:
            raise ConfigError(f"With train.upmap=pca, train.action_size must be at most {self.network.width}.")
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derive_seed(training.seed, "steering"))
            steering = Steering(self.network.width, self._options.action_size, self._options.action_norm)
        self.steering = steering.to(self.network.device)

    def prepare(self) -> None:
        """Fix the states' scale, and the map from actions to prefixes."""
        turns = [example.turn for example in self._training.examples("train", self._options.cloning.turns)]
        states = self._states_together(turns)
        self.steering.mean.copy_(states.mean(0))
        self.steering.deviation.copy_(states.std(0, correction=0).clamp(min=MIN_DEVIATION))
        if self._options.upmap == "pca":
            self._use_principal_components()
        else:
            self._clone(turns, self.steering.standardise(states))

    @torch.no_grad()
    def act(self, turns: Sequence[Turn], explores: bool) -> list[Steered]:
        prompts = self._prompts(turns)
        states = self.steering.standardise(self.network.states(prompts))
        actions = torch.stack([*map(self._random_action, turns)]) if explores else self.steering.act(states)
        with self.network.steered(prompts, self.steering.prefixes(states, actions)) as steered:
            replies = self.network.sample(steered, seeded(self._sampling, self._training.seed, turns))
        return [
            Steered(
                clean_reply(reply.reply(), turn.strategies),
                None,
                len(reply.tokens),
                reply.stop_reason == "length",
                *taken,
            )
            for turn, reply, *taken in zip(turns, replies, states.cpu(), actions.cpu(), strict=True)
        ]

    def transitions(self, steps: Sequence[Step[Steered]]) -> list[dict[str, Tensor]]:
        following = self._states_together([step.following for step in steps if step.following])
        next_states = iter(self.steering.standardise(following).cpu())
        return [
            {
                "state": step.action.state,
                "action": step.action.action,
                "reward": torch.tensor([step.reward / MAX_SATISFACTION]),
                "next_state": next(next_states) if step.following else torch.zeros_like(step.action.state),
                "done": torch.tensor([0.0 if step.following else 1.0]),
            }
            for step in steps
        ]

    def save(self, path: Path) -> None:
        if Team().is_main:
            path.parent.mkdir(exist_ok=True)
            self.steering.save(path)

    def _clone(self, turns: Sequence[Turn], states: Tensor) -> None:
        """Learn a prefix under which the model still writes what it wrote without one."""
        training, cloning, steering, team = self._training, self._options.cloning, self.steering, Team()
        weights = dict(steering.clone.named_parameters("clone")) | dict(steering.up.named_parameters("up"))
        optimiser = Optimiser(weights, cloning.learning_rate, weight_decay=WEIGHT_DECAY)
        prompts, batches = self._prompts(turns), math.ceil(len(turns) / cloning.batch_size)
        with Steps(training, self._options, cloning.epochs * batches, {"cloning": optimiser}, {}, "cloning") as steps:
            settings = seeded(self._sampling, training.seed, turns)
            replies = (
                team.gather(self.network.sample(team.share(prompts), team.share(settings))) if steps.remain else []
            )

            def measure(batch: Sequence[int], places: list[int]) -> dict[str, Tensor]:
                rows = [batch[place] for place in places]
                with self.network.steered(
                    [prompts[row] for row in rows], steering.prefixes(states[rows], 0)
                ) as steered:
                    log_probs = token_log_probs(
                        self.network, [*map(Span, steered, (replies[row].tokens for row in rows))]
                    )
                return {"loss": -log_probs.sum() / sum(len(replies[row].tokens) for row in batch)}

            for step in steps:
                epoch, place = divmod(step - 1, batches)
                order = random.Random(derive_seed(training.seed, "cloning", epoch)).sample(
                    range(len(turns)), len(turns)
                )
                batch = order[place * cloning.batch_size :][: cloning.batch_size]
                unshared = [[-row, *prompts[row], *replies[row].tokens] for row in batch]  # as the prefixes make them
                steps.end(step, optimiser.update(self.network, unshared, self._options, partial(measure, batch)))

    @torch.no_grad()
    def _use_principal_components(self) -> None:
        size, embeddings = self._options.action_size, self.network.embeddings.float()
        components = torch.linalg.eigh(embeddings.T.cov()).eigenvectors[:, -size:]
        self.steering.up.weight.copy_(components.repeat(SLOTS, 1))
        for weight in self.steering.clone.parameters():
            weight.zero_()

    def _prompts(self, turns: Sequence[Turn]) -> list[list[int]]:
        training = self._training
        chats = (responder_prompt(training.present(turn, "responder"), None, training.method_options) for turn in turns)
        return [self.network.encode(chat, self._sampling.max_tokens + SLOTS) for chat in chats]

    def _states_together(self, turns: Sequence[Turn]) -> Tensor:
        own = self.network.states(self._prompts(Team().share(turns))).cpu()
        return torch.cat(Team().gather([own])).to(self.network.device)

    def _random_action(self, turn: Turn) -> Tensor:
        dice = torch.Generator().manual_seed(derive_seed(self._training.seed, "action", turn.id))
        return self.steering.rescale(torch.randn(self._options.action_size, generator=dice).to(self.network.device))


async def train(training: Training) -> None:
    options: DatOptions = training.options
    rollouts = Rollouts(training)
    agent = Agent(training)
    agent.prepare()
    td3 = TD3(agent.steering, options.td3, training.seed)
    replay = TensorReplay(options.iterations * options.turns_per_iteration)
    prepared = {name: tensor for name, tensor in agent.steering.state_dict().items() if not name.startswith("actor.")}
    parts = {
        **td3.parts,
        "steering": FrozenWeights(prepared),
        "replay": replay,
        "rollouts": rollouts,
    }
    total = options.iterations + options.td3.steps

    async def act(turns: Sequence[Turn], explores: bool) -> list[Steered]:
        return agent.act(turns, explores)

    with Steps(training, options, total, parts, {FILE: agent}) as steps:
        for step in steps:
            if step <= options.iterations:
                turns, record = await rollouts.collect(partial(act, explores=True))
                replay.transitions.extend(agent.transitions(turns))
                record |= steps.speed(options.turns_per_iteration)
            else:
                records = defaultdict(list)
                for _ in range(min(UPDATES_PER_STEP, options.td3.updates - td3.updates)):
                    batch = replay.sample(options.td3.batch_size, derive_seed(training.seed, "replay", td3.updates))
                    for name, value in td3.learn(batch).items():
                        records[name].append(value)
                record = {name: fmean(values) for name, values in records.items()}
                if steps.validates(step):
                    record |= await rollouts.validate(partial(act, explores=False))
            steps.end(step, record)

    for concern in rollouts.concerns():
        training.note(concern)
    training.note(steps.choice("step", rollouts.held_out))
