"""ArCHer (Zhou et al., 2024): an utterance-level critic learns from replay, and a REINFORCE actor from the critic."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from harness import Training, Turn, derive_seed, rl
from harness.methods import sft
from harness.methods._prompts import recent
from harness.nn import Encoder, Sampled, Span
from harness.trainers.archer.options import ArcherOptions

Tokens = Sequence[int]
Batch = Sequence[dict[str, Tensor]]
"""Rows of the replay, as `Agent.remember` makes them."""


async def train(training: Training) -> None:
    options: ArcherOptions = training.options
    agent = Agent(training)
    warm_up = options.archer.warm_up * options.iterations

    async with rl.Iterations(training, agent.act, agent.actor, parts=agent.parts) as iterations:
        for step in iterations:
            for turn in await iterations.collect():
                agent.remember(turn)
            records = []
            if agent.replay.transitions:
                records += await agent.update_critic()
                if step > warm_up:
                    records += [await agent.update_actor() for _ in range(options.archer.actor_steps)]
            await iterations.end(*records)
        if iterations.best <= warm_up:
            training.note("The weights kept are from before the actor's first update, so this result is its start's.")


@dataclass(frozen=True)
class Utterance(rl.Action):
    turn: Turn
    prompt: Tokens
    text: str
    """The whole action, strategy line included, which only the critic reads."""


class Agent:
    def __init__(self, training: Training) -> None:
        self._training = training
        self._options: ArcherOptions = training.options
        self._prompt_format = training.model("responder", "").prompt_format  # that of `train.start`
        any_turn = Turn("", "", (), strategies=training.strategies)
        self._prefill = sft.question(any_turn, training.method_options, self._prompt_format)[1].opening
        archer, seed = self._options.archer, derive_seed(training.seed, "critic")
        self.actor = rl.Actor(training, archer.actor_learning_rate, archer.temperature)
        self.critic, self.target = Critic(training.encoder("critic"), seed), Critic(training.encoder("critic"), seed)
        self.critic_optimiser = rl.Optimiser(self.critic.parameters, archer.critic_learning_rate)
        rl.copy_weights(self.critic.parameters, self.target.parameters)
        self.replay = rl.Replay(archer.replay_size)
        self.parts: dict[str, rl.Restorable] = {
            "critic": self.critic_optimiser,
            "target": rl.FrozenWeights(self.target.parameters),
            "replay": self.replay,
        }

    async def act(self, turns: Sequence[Turn], explores: bool) -> list[Awaitable[Utterance]]:
        return [self.speak(turn, explores) for turn in turns]

    async def speak(self, turn: Turn, explores: bool) -> Utterance:
        """Name a strategy and reply, under SFT's prompt. Sampling follows no grammar, since scoring follows none."""
        seen = self._training.present(turn, "responder")
        question, form = sft.question(seen, self._training.method_options, self._prompt_format)
        prompt = self.actor.network.encode(chat := form.ask(question), self._options.reply_tokens, self._prefill)
        (reply,) = await self.actor.sample([turn], [prompt], explores)
        text, size, cut_off = reply.reply(self._prefill), len(reply.tokens), reply.stop_reason == "length"
        read = form.read_after(chat, text, seen, cut_off)
        return Utterance(read.response, read.strategy, size, cut_off, turn, prompt, text, faults=read.faults)

    def remember(self, step: rl.Step[Utterance]) -> None:
        """`prompt` is in the actor's ids, and the rest in the critic's. `next_state` is empty after the last turn."""
        ids = {
            "prompt": step.action.prompt,
            "state": self._state(step.action.turn),
            "action": self.critic.encoder.tokens(step.action.text),
            "next_state": self._state(step.following) if step.following else [],
        }
        transition = {name: torch.tensor(tokens, dtype=torch.int32) for name, tokens in ids.items()}
        self.replay.transitions.append(transition | {"reward": torch.tensor([float(step.reward)])})

    async def update_critic(self) -> list[dict[str, float]]:
        """An iteration's critic steps. The actor stands still meanwhile, so one batch of samples serves them all."""
        size, seed = (
            self._options.archer.batch_size,
            derive_seed(self._training.seed, "q", self.critic_optimiser.updates),
        )
        drawn = self.replay.sample(size * self._options.archer.critic_steps, seed)
        _, fresh = await self._resample(drawn, seed)
        return [self._critic_step(drawn[at : at + size], fresh[at : at + size]) for at in range(0, len(drawn), size)]

    def _critic_step(self, batch: Batch, fresh: Sequence[Tokens]) -> dict[str, float]:
        """Q(s, a) moves to r + gamma * V_target(s'), and V(s) to Q_target(s, a~) for the `fresh` actions a~."""
        archer, critic, target = self._options.archer, self.critic, self.target
        states, actions, next_states = (
            [each[key].tolist() for each in batch] for key in ("state", "action", "next_state")
        )

        def loss(rows: list[int]) -> dict[str, Tensor]:
            own_states = [states[row] for row in rows]
            with torch.no_grad():
                v_goal = target.q(target.encoder.states(own_states), [fresh[row] for row in rows])
                q_goal = torch.cat([batch[row]["reward"] for row in rows]).to(v_goal).repeat(2, 1)
                going_on = [place for place, row in enumerate(rows) if next_states[row]]
                following = target.encoder.states([next_states[rows[place]] for place in going_on])
                q_goal[:, going_on] += archer.gamma * target.v(following)
            embedded = critic.encoder.states(own_states)
            q, v = critic.q(embedded, [actions[row] for row in rows]), critic.v(embedded)
            q_loss = (q - q_goal).square().sum() / len(batch)
            v_loss = (v - v_goal).square().sum() / len(batch)
            mean_q = q.sum() / (2 * len(batch))
            return {"loss": q_loss + v_loss, "q_loss": q_loss, "value_loss": v_loss, "mean_q": mean_q}

        totals = self.critic_optimiser.update(critic.encoder, states, self._options, loss)
        rl.move_towards(critic.parameters, target.parameters, archer.tau)
        return {name: totals[name] for name in ("q_loss", "value_loss", "mean_q")}

    async def update_actor(self) -> dict[str, float]:
        """−A · Σ log p over fresh samples at replayed states. Stored actions and rewards play no part."""
        options, network, critic = self._options, self.actor.network, self.critic
        seed = derive_seed(self._training.seed, "actor", self.actor.optimiser.updates)
        drawn = self.replay.sample(options.archer.batch_size, seed)
        samples, fresh = await self._resample(drawn, seed)
        spans = [Span(each["prompt"].tolist(), said.tokens) for each, said in zip(drawn, samples, strict=True)]
        replies = rl.Replies(spans, [0] * len(spans), network.device)
        self.actor.weigh(replies, [said.log_probs for said in samples])
        weights = replies.mask if replies.weights is None else replies.weights
        states = [each["state"].tolist() for each in drawn]

        def advantage(rows: list[int]) -> Tensor:
            """min Q(s, a~) − min V(s): one number for each whole utterance."""
            embedded = critic.encoder.states([states[row] for row in rows])
            return critic.q(embedded, [fresh[row] for row in rows]).amin(0) - critic.v(embedded).amin(0)

        advantages = rl.per_row(critic.encoder, states, options, advantage).to(network.device)

        def loss(rows: list[int]) -> Tensor:
            log_probs = rl.token_log_probs(network, [spans[row] for row in rows], options.archer.temperature)
            return -(advantages[rows, None] * weights[rows] * replies.padded(log_probs, rows)).sum() / len(spans)

        totals = self.actor.optimiser.update(network, spans, options, loss)
        return {f"actor_{name}": value for name, value in totals.items()} | {"advantage": float(advantages.mean())}

    async def _resample(self, drawn: Batch, seed: int) -> tuple[list[Sampled], list[list[int]]]:
        """A new action in each state: as the actor sampled it, and in the critic's tokens."""
        prompts = [each["prompt"].tolist() for each in drawn]
        replies = await self.actor.resample(prompts, [derive_seed(seed, row) for row in range(len(drawn))])
        return replies, [self.critic.encoder.tokens(reply.reply(self._prefill)) for reply in replies]

    def _state(self, turn: Turn) -> list[int]:
        seen = recent(self._training.present(turn, "responder"), self._training.method_options)
        return self.critic.encoder.tokens(seen.transcript())


class Critic:
    """Twin Q and V heads on one text encoder. They take embedded states, and give values [2, rows]."""

    def __init__(self, encoder: Encoder, seed: int) -> None:
        self.encoder = encoder
        width = encoder.width
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            heads = nn.ModuleList(_head(inputs, width) for inputs in (2 * width, 2 * width, width, width))
        self._heads = heads.to(encoder.device)
        self.parameters = encoder.parameters() | dict(heads.named_parameters("heads"))

    def q(self, states: Tensor, actions: Sequence[Tokens]) -> Tensor:
        both = torch.cat([states, self.encoder.states(actions)], dim=1)
        return torch.stack([self._heads[twin](both)[:, 0] for twin in (0, 1)])

    def v(self, states: Tensor) -> Tensor:
        return torch.stack([self._heads[twin](states)[:, 0] for twin in (2, 3)])


def _head(inputs: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 1))
