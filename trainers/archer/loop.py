"""ArCHer: roll out into replay, fit the utterance critic to it, then move the actor by REINFORCE on that critic."""

import gc
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch import Tensor

from harness import Sampling, Training, Turn, derive_seed
from harness.methods import direct, sft
from harness.methods._fields import only_response
from harness.methods._prompts import recent
from harness.nn import Span, Team
from harness.rl.optimiser import Optimiser
from harness.rl.options import SupervisedOptions, WeightOptions
from harness.rl.passes import fork, token_log_probs
from harness.rl.replay import TensorReplay
from harness.rl.rollouts import Action, Rollouts, Step
from harness.rl.sampler import Sampler, seeded
from harness.rl.steps import Steps, phase_folder
from harness.rl.supervised import fit, turns_left_out
from harness.trainers.archer import ArcherOptions
from harness.trainers.archer.critic import Critic, Transition
from harness.trainers.supervised import taught

SFT_PHASE = "sft"


@dataclass(frozen=True)
class Utterance(Action):
    turn: Turn
    prompt: Sequence[int]
    text: str
    """The whole action, strategy line included, which only the critic reads."""


class Agent:
    def __init__(self, training: Training, start: Path) -> None:
        self._training = training
        self._options: ArcherOptions = training.options
        self._prefill = direct.PREFILL if training.strategies else ""
        self.actor = fork(training.network("responder"), self._options, training.seed, start)
        self.optimiser = Optimiser(self.actor.parameters(), self._options.archer.actor_learning_rate)
        self.sampler = Sampler(training, self.actor)
        self.sampling = Sampling(self._options.reply_tokens, self._options.archer.temperature)
        self.critic = Critic(partial(training.encoder, "critic"), self._options, derive_seed(training.seed, "critic"))
        self.replay = TensorReplay(self._options.archer.replay_size)

    async def act(self, turns: Sequence[Turn], sampling: Sampling) -> list[Utterance]:
        training, utterances = self._training, []
        chats = (sft.prompt(training.present(turn, "responder"), training.method_options) for turn in turns)
        prompts = [self.actor.encode(chat, sampling.max_tokens, self._prefill) for chat in chats]
        sampled = await self.sampler.sample(prompts, seeded(sampling, training.seed, turns))
        for turn, prompt, reply in zip(turns, prompts, sampled, strict=True):
            text, size, cut_off = reply.reply(self._prefill), len(reply.tokens), reply.stop_reason == "length"
            read = direct.parse_reply(text, turn)
            response = read.response if turn.strategies else only_response(text, turn)
            utterances.append(Utterance(response, read.strategy, size, cut_off, turn, prompt, text))
        return utterances

    def remember(self, step: Step[Utterance]) -> None:
        ids = {
            "prompt": step.action.prompt,
            "state": self._state(step.action.turn),
            "action": self.critic.encoder.tokens(step.action.text),
            "next_state": self._state(step.following) if step.following else [],
        }
        transition = {name: torch.tensor(tokens, dtype=torch.int32) for name, tokens in ids.items()}
        self.replay.transitions.append(transition | {"reward": torch.tensor([float(step.reward)])})

    async def update_critic(self) -> dict[str, float]:
        """The actor stands still meanwhile, so one large batch of samples serves every step."""
        size, seed = (
            self._options.archer.batch_size,
            derive_seed(self._training.seed, "q", self.critic.optimiser.updates),
        )
        drawn = self.replay.sample(size * self._options.archer.critic_steps, seed)
        _, fresh = await self._resample(drawn, seed)
        records = [self.critic.learn(drawn[at : at + size], fresh[at : at + size]) for at in range(0, len(drawn), size)]
        return {name: fmean(record[name] for record in records) for name in records[0]}

    async def update_actor(self) -> dict[str, float]:
        """−A · Σ log p over fresh samples at replayed states. Stored actions and rewards play no part."""
        seed = derive_seed(self._training.seed, "actor", self.optimiser.updates)
        drawn = self.replay.sample(self._options.archer.batch_size, seed)
        spans, fresh = await self._resample(drawn, seed)
        advantages = self.critic.advantages([each["state"].tolist() for each in drawn], fresh).to(self.actor.device)

        def measure(rows: list[int]) -> dict[str, Tensor]:
            part = [spans[row] for row in rows]
            lengths = torch.tensor([len(span.continuation) for span in part], device=self.actor.device)
            log_probs = token_log_probs(self.actor, part, self.sampling.temperature)
            return {"loss": -(advantages[rows].repeat_interleave(lengths) * log_probs).sum() / len(spans)}

        totals = self.optimiser.update(self.actor, spans, self._options, measure)
        return {
            "actor_loss": totals["loss"],
            "advantage": float(advantages.mean()),
            "actor_gradient_norm": totals["gradient_norm"],
        }

    async def _resample(self, drawn: Sequence[Transition], seed: int) -> tuple[list[Span], list[list[int]]]:
        """A new action in each state: as the actor's tokens, and as the critic's."""
        team, prompts = Team(), [each["prompt"].tolist() for each in drawn]
        settings = [replace(self.sampling, seed=derive_seed(seed, row)) for row in range(len(drawn))]
        await self.sampler.sync(self.optimiser.updates)
        with self.actor.gathered():
            replies = team.gather(await self.sampler.sample(team.share(prompts), team.share(settings)))
        spans = [*map(Span, prompts, (reply.tokens for reply in replies))]
        return spans, [self.critic.encoder.tokens(reply.reply(self._prefill)) for reply in replies]

    def _state(self, turn: Turn) -> list[int]:
        seen = recent(self._training.present(turn, "responder"), self._training.method_options)
        return self.critic.encoder.tokens(seen.transcript())


async def train(training: Training) -> None:
    options: ArcherOptions = training.options
    rollouts = Rollouts(training)
    agent = Agent(training, training.start / "responder" if training.start else _train_start(training, options))
    parts = {"actor": agent.optimiser, **agent.critic.parts, "replay": agent.replay, "rollouts": rollouts}
    as_evaluated = replace(training.sampling, max_tokens=options.reply_tokens)
    warm_up = options.archer.warm_up * options.iterations

    async with AsyncExitStack() as stack:
        stack.push_async_callback((sampler := agent.sampler).close)
        with Steps(training, options, options.iterations, parts, {"responder": agent.actor}) as steps:
            for step in steps:
                await sampler.sync(agent.optimiser.updates)
                with agent.actor.gathered():
                    turns, record = await rollouts.collect(partial(agent.act, sampling=agent.sampling))
                record |= sampler.record()
                for turn in turns:
                    agent.remember(turn)
                if agent.replay.transitions:
                    record |= await agent.update_critic()
                    for _ in range(options.archer.actor_steps * (step > warm_up)):
                        record |= await agent.update_actor()
                record |= steps.speed(options.turns_per_iteration)
                if steps.validates(step):
                    await sampler.sync(agent.optimiser.updates)
                    with agent.actor.gathered():
                        record |= await rollouts.validate(partial(agent.act, sampling=as_evaluated))
                steps.end(step, record)

    training.note("The actor started from SFT on the corpus's gold replies and strategies.")
    left_out = [] if training.start else turns_left_out(training, options.sft, taught(training, sft.lessons))
    for concern in [*left_out, *rollouts.concerns()]:
        training.note(concern)
    if steps.best <= warm_up:
        training.note("The weights kept are from before the actor's first update, so this result is SFT's.")
    training.note(steps.choice("iteration", rollouts.held_out))


def _train_start(training: Training, options: ArcherOptions) -> Path:
    folder = training.checkpoint / phase_folder(SFT_PHASE) / "responder"
    if not folder.exists():
        shared = {name: getattr(options, name) for name in WeightOptions.model_fields.keys() - {"validate_every"}}
        fit(training, SupervisedOptions(**shared, **dict(options.sft)), taught(training, sft.lessons), phase=SFT_PHASE)
        gc.collect()  # free its weights before the actor's are loaded
    return folder
