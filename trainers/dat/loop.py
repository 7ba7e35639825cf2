"""DAT (Li et al., 2024): clone the frozen model into a prefix, roll out with random changes to it, and run TD3."""

import copy
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from harness import ConfigError, Form, Message, Speech, Training, Turn, derive_seed, rl
from harness.methods._steering import FILE, SLOTS, Steering, perceptron
from harness.methods.tosca import responder_prompt
from harness.nn import Span, Team
from harness.trainers.dat.options import UPDATES_PER_STEP, DatOptions, TD3Options

WEIGHT_DECAY = 0.01
MIN_DEVIATION = 1e-3
ACTOR_DELAY = 2


async def train(training: Training) -> None:
    options: DatOptions = training.options
    rollouts, agent = rl.Rollouts(training), Agent(training)
    agent.prepare()
    td3 = TD3(agent.steering, options.td3, training.seed)
    replay = rl.Replay(options.iterations * options.turns_per_iteration)
    prepared = {name: tensor for name, tensor in agent.steering.state_dict().items() if not name.startswith("actor.")}
    parts = {**td3.parts, "steering": rl.FrozenWeights(prepared), "replay": replay, "rollouts": rollouts}

    # TD3 is offline: all the rollouts come first, under random actions, and then all the updates.
    with rl.Steps(training, options, options.iterations + options.td3.steps, parts, {FILE: agent}) as steps:
        if steps.validates(0):
            steps.begin(await rollouts.validate(partial(agent.act, explores=False), 0))
        for step in steps:
            if step <= options.iterations:
                turns, record = await rollouts.collect(partial(agent.act, explores=True))
                replay.transitions.extend(agent.transitions(turns))
                record |= steps.speed(options.turns_per_iteration)
            else:
                updates = min(UPDATES_PER_STEP, options.td3.updates - td3.updates)
                record = rl.means([td3.learn(td3.draw(replay)) for _ in range(updates)])
                if steps.validates(step):
                    record |= await rollouts.validate(partial(agent.act, explores=False), step)
            steps.end(step, record)

    for note in [*rollouts.concerns(), steps.choice("step", rollouts.held_out), *rollouts.verdict(steps.best)]:
        training.note(note)


@dataclass(frozen=True)
class Steered(rl.Action):
    state: Tensor
    action: Tensor


class Agent:
    """The frozen language model, and the small networks that steer it."""

    sharded = False

    def __init__(self, training: Training) -> None:
        self._training = training
        self._options: DatOptions = training.options
        self._sampling = replace(training.sampling, max_tokens=self._options.reply_tokens)
        # Rewards are scaled to at most 1, if they have bounds.
        largest = max(map(abs, training.model("reward", "").bounds)) if "reward" in training.roles else math.inf
        self._reward_scale = largest if math.isfinite(largest) else 1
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
        training = self._training
        turns = rl.some_turns(training, self._options.cloning.turns)
        states = self._states_together(turns)
        # Openings may be all alike, and their spread would then magnify later states. So all features share one scale.
        deviation = states.std(0 if training.follows_corpus else None, correction=0)
        self.steering.mean.copy_(states.mean(0))
        self.steering.deviation.copy_(deviation.clamp(min=MIN_DEVIATION))
        if self._options.upmap == "pca":
            self._use_principal_components()
        else:
            self._clone(turns, self.steering.standardise(states))

    def _clone(self, turns: Sequence[Turn], states: Tensor) -> None:
        """Learn a prefix under which the model still writes what it wrote without one."""
        training, cloning, steering, team = self._training, self._options.cloning, self.steering, Team()
        weights = dict(steering.clone.named_parameters("clone")) | dict(steering.up.named_parameters("up"))
        optimiser = rl.Optimiser(weights, cloning.learning_rate, weight_decay=WEIGHT_DECAY)
        batches = math.ceil(len(turns) / cloning.batch_size)
        prompts, settings = self._prompts(turns), rl.seeded(self._sampling, training.seed, turns)
        parts = {"cloning": optimiser}

        with rl.Steps(training, self._options, cloning.epochs * batches, parts, {}, "cloning") as steps:
            if not steps.remain:
                return
            replies = team.gather(self.network.sample(team.share(prompts), team.share(settings)))

            def loss(batch: Sequence[int], places: list[int]) -> Tensor:
                rows = [batch[place] for place in places]
                with self.network.steered([prompts[row] for row in rows], steering.prefixes(states[rows], 0)) as ids:
                    spans = [Span(prompt, replies[row].tokens) for prompt, row in zip(ids, rows, strict=True)]
                    log_probs = rl.token_log_probs(self.network, spans)
                return -log_probs.sum() / sum(len(replies[row].tokens) for row in batch)

            for step in steps:
                epoch, place = divmod(step - 1, batches)
                dice = random.Random(derive_seed(training.seed, "cloning", epoch))
                batch = dice.sample(range(len(turns)), len(turns))[place * cloning.batch_size :][: cloning.batch_size]
                unshared = [[-row, *prompts[row], *replies[row].tokens] for row in batch]  # as the prefixes make them
                steps.end(step, optimiser.update(self.network, unshared, self._options, partial(loss, batch)))

    @torch.no_grad()
    def _use_principal_components(self) -> None:
        size, embeddings = self._options.action_size, self.network.embeddings.float()
        components = torch.linalg.eigh(embeddings.T.cov()).eigenvectors[:, -size:]
        self.steering.up.weight.copy_(components.repeat(SLOTS, 1))
        for weight in self.steering.clone.parameters():
            weight.zero_()

    async def act(self, turns: Sequence[Turn], explores: bool) -> list[Steered]:
        """Reply under the prefix of a random action, or of the actor's."""
        prompts, taken = self._prompts(turns), []
        with torch.no_grad():
            states = self.steering.standardise(self.network.states(prompts))
            actions = torch.stack([*map(self._random_action, turns)]) if explores else self.steering.act(states)
            with self.network.steered(prompts, self.steering.prefixes(states, actions)) as steered:
                replies = self.network.sample(steered, rl.seeded(self._sampling, self._training.seed, turns))
        for turn, reply, state, action in zip(turns, replies, states.cpu(), actions.cpu(), strict=True):
            seen, cut_off = self._training.present(turn, "responder"), reply.stop_reason == "length"
            read = Form(response=Speech()).read_after(self._chat(seen), reply.reply(), seen, cut_off)
            taken.append(Steered(read.response, None, len(reply.tokens), cut_off, state, action, faults=read.faults))
        return taken

    def transitions(self, steps: Sequence[rl.Step[Steered]]) -> list[dict[str, Tensor]]:
        """Rows for the replay, with standardised states."""
        following = self._states_together([step.following for step in steps if step.following])
        next_states = iter(self.steering.standardise(following).cpu())
        return [
            {
                "state": step.action.state,
                "action": step.action.action,
                "reward": torch.tensor([step.reward / self._reward_scale]),
                "next_state": next(next_states) if step.following else torch.zeros_like(step.action.state),
                "done": torch.tensor([0.0 if step.following else 1.0]),
            }
            for step in steps
        ]

    def save(self, path: Path) -> None:
        if Team().is_main:
            path.parent.mkdir(exist_ok=True)
            self.steering.save(path)

    def _chat(self, seen: Turn) -> list[Message]:
        return responder_prompt(seen, None, self._training.method_options)

    def _prompts(self, turns: Sequence[Turn]) -> list[list[int]]:
        chats = (self._chat(self._training.present(turn, "responder")) for turn in turns)
        return [self.network.encode(chat, self._sampling.max_tokens + SLOTS) for chat in chats]

    def _states_together(self, turns: Sequence[Turn]) -> Tensor:
        own = self.network.states(self._prompts(Team().share(turns))).cpu()
        return torch.cat(Team().gather([own])).to(self.network.device)

    def _random_action(self, turn: Turn) -> Tensor:
        dice = torch.Generator().manual_seed(derive_seed(self._training.seed, "action", turn.id))
        return self.steering.rescale(torch.randn(self._options.action_size, generator=dice).to(self.network.device))


class TD3:
    """Twin critics and a delayed actor, on actions of a fixed norm."""

    def __init__(self, steering: Steering, options: TD3Options, seed: int) -> None:
        self._steering, self._options, self._seed = steering, options, seed
        inputs = len(steering.mean) + steering.up.in_features
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(derive_seed(seed, "critics"))
            self._critics = nn.ModuleList(perceptron(inputs, 1) for _ in range(2)).to(steering.mean.device)
        self._online = nn.ModuleDict({"actor": steering.actor, "critics": self._critics})
        self._target = copy.deepcopy(self._online)
        self._actor_optimiser = rl.Optimiser(_weights(steering.actor), options.actor_learning_rate)
        self._critic_optimiser = rl.Optimiser(_weights(self._critics), options.critic_learning_rate)
        self.parts: dict[str, rl.Restorable] = {
            "actor": self._actor_optimiser,
            "critic": self._critic_optimiser,
            "target": rl.FrozenWeights(_weights(self._target)),
        }

    @property
    def updates(self) -> int:
        return self._critic_optimiser.updates

    def draw(self, replay: rl.Replay) -> list[dict[str, Tensor]]:
        return replay.sample(self._options.batch_size, derive_seed(self._seed, "replay", self.updates))

    def learn(self, batch: Sequence[dict[str, Tensor]]) -> dict[str, float]:
        """Both critics move to r + gamma * min Q_target(s', u'). Every second time, the actor climbs the first."""
        options, steering, device = self._options, self._steering, self._steering.mean.device
        state, action, reward, next_state, done = (
            torch.stack([each[key] for each in batch]).to(device)
            for key in ("state", "action", "reward", "next_state", "done")
        )
        with torch.no_grad():
            dice = torch.Generator().manual_seed(derive_seed(self._seed, "noise", self.updates))
            noise = options.noise * torch.randn(action.shape, generator=dice)
            noise = noise.clamp(-options.noise_clip, options.noise_clip).to(device)
            next_action = steering.rescale(steering.rescale(self._target["actor"](next_state)) + noise)
            goal = reward + options.gamma * (1 - done) * _q(self._target["critics"], next_state, next_action).amin(0)
        values = _q(self._critics, state, action)
        critic_loss = (values - goal).square().mean(1).sum()
        self._critic_optimiser.minimise(critic_loss)
        record = {"critic_loss": critic_loss.item(), "mean_q": values.mean().item()}
        if self.updates % ACTOR_DELAY == 0:
            chosen = steering.act(state)
            cloning = (chosen - action).square().mean()
            actor_loss = options.cloning_weight * cloning - _q(self._critics, state, chosen)[0].mean()
            self._actor_optimiser.minimise(actor_loss)
            rl.move_towards(_weights(self._online), _weights(self._target), options.tau)
            record["actor_loss"] = actor_loss.item()
        return record


def _q(critics: nn.Module, states: Tensor, actions: Tensor) -> Tensor:
    """[2, rows, 1]."""
    return torch.stack([critic(torch.cat([states, actions], dim=1)) for critic in critics.children()])


def _weights(module: nn.Module) -> dict[str, nn.Parameter]:
    return dict(module.named_parameters())
