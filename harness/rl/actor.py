"""The responder in training: it samples replies, and learns from any loss on their tokens' log-probabilities."""

import random
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from harness.core.forms.fields import Speech
from harness.core.forms.form import Form
from harness.core.hashing import derive_seed
from harness.core.records import Message, Turn
from harness.engine.requests import Sampling
from harness.nn import Network, Sampled, Span, Team
from harness.rl.iterations import Learner
from harness.rl.optimiser import Optimiser
from harness.rl.passes import Measures, fork, named, token_log_probs
from harness.rl.replies import Replies
from harness.rl.rollouts import Action, Step
from harness.rl.sampler import Sampler, seeded
from harness.rl.step_size import KLOptimiser
from harness.runs.trainer import Training

Prompt = Callable[[Turn], Sequence[Message]]
MOST_WEIGHT = 2.0  # so that one token on which vLLM and the trainer differ cannot rule an update


@dataclass(frozen=True)
class SampledReply(Action):
    span: Span
    """The prompt, and the reply's ids as they were sampled. Its text might be split into other tokens."""
    log_probs: Sequence[float] = ()
    """What vLLM gave those ids, if it sampled them."""


class Actor(Learner):
    """A fork of the responder, with its optimiser. It samples on vLLM if the run has a `rollouts` role.

    Without a `learning_rate`, each step is sized by `train.target_kl`. With `total_updates` the steps warm up and
    decay. It begins as `train.start` says.
    """

    role = "responder"
    network: Network

    def __init__(
        self,
        training: Training,
        learning_rate: float | None,
        temperature: float,
        total_updates: int | None = None,
        seed: int | None = None,
    ) -> None:
        self._training = training
        self._options = training.options
        self._base = training.network(self.role)
        # No top-k or top-p: a policy gradient assumes that tokens came from the full distribution.
        self._exploring = Sampling(self._options.reply_tokens, temperature)
        self._as_evaluated = replace(training.sampling, max_tokens=self._options.reply_tokens)
        seed = derive_seed(training.seed, "actor") if seed is None else seed
        self.network = fork(self._base, self._options, seed)
        if learning_rate is None:
            target_kl = self._options.target_kl
            self.optimiser: Optimiser = KLOptimiser(self.network, target_kl, temperature, total_updates)
        else:
            self.optimiser = Optimiser(self.network.parameters(), learning_rate, total_updates)
        self.parts = {"actor": self.optimiser}
        self._sampler = Sampler(training, self.network)
        self._last_pass: tuple[tuple[Replies, float, int], Tensor] | None = None

    async def act(self, prompt: Prompt, turns: Sequence[Turn], explores: bool) -> list[Awaitable[SampledReply]]:
        """A policy that is just `reply` in each turn."""
        return [self.reply(prompt, turn, explores) for turn in turns]

    async def reply(self, prompt: Prompt, turn: Turn, explores: bool) -> SampledReply:
        """`prompt` gets the turn as the method would, and the reply is read as plain `Speech`.

        Replies that are asked for at the same time are decoded together.
        """
        seen = self._training.present(turn, self.role)
        ids = self.network.encode(chat := prompt(seen), self._options.reply_tokens)
        (sampled,) = await self.sample([turn], [ids], explores)
        cut_off, span = sampled.stop_reason == "length", Span(ids, sampled.tokens)
        read = Form(response=Speech()).read_after(chat, sampled.reply(), seen, cut_off)
        return SampledReply(
            read.response, None, len(sampled.tokens), cut_off, span, sampled.log_probs, faults=read.faults
        )

    async def sample(self, turns: Sequence[Turn], prompts: Sequence[Sequence[int]], explores: bool) -> list[Sampled]:
        """The bare samples behind `reply`, for a policy that builds and reads them in its own way."""
        sampling = self._exploring if explores else self._as_evaluated
        return await self._sampler.sample(prompts, seeded(sampling, self._training.seed, turns))

    async def resample(self, prompts: Sequence[Sequence[int]], seeds: Sequence[int]) -> list[Sampled]:
        """Samples outside rollouts, at prompts that every process knows."""
        team, settings = Team(), [replace(self._exploring, seed=seed) for seed in seeds]
        await self.prepare()
        with self.network.gathered():
            return team.gather(await self._sampler.sample(team.share(prompts), team.share(settings)))

    def batch(self, turns: Sequence[Step[SampledReply]]) -> Replies:
        """Call this before any update on these turns."""
        replies = Replies([turn.action.span for turn in turns], [turn.reward for turn in turns], self.network.device)
        self.weigh(replies, [turn.action.log_probs for turn in turns])
        return replies

    def weigh(self, replies: Replies, sampled_with: Sequence[Sequence[float]]) -> None:
        """Set the replies' `weights` to how much likelier the actor finds each token than vLLM did, up to a limit.

        This truncated importance sampling corrects for vLLM's other rounding. Our own samples need none.
        """
        if not (replies and all(sampled_with)):
            return
        temperature = self._sampler.reported_temperature(self._exploring)
        ours = self._log_probs_at(replies, temperature)
        flat = torch.tensor([each for reply in sampled_with for each in reply], device=self.network.device)
        # A gap between logits grows as the temperature falls.
        gap = (ours - replies.padded(flat, range(len(replies)))) * temperature / self._exploring.temperature
        replies.weights = gap.exp().clamp(max=MOST_WEIGHT)

    def log_probs(self, replies: Replies) -> Tensor:
        """Of each sampled token, at the temperature that it was sampled at: [replies, tokens], without gradients."""
        return self._log_probs_at(replies, self._exploring.temperature)

    def reference_log_probs(self, replies: Replies) -> Tensor:
        """The same under the model that training began with."""
        read = partial(token_log_probs, self.reference, temperature=self._exploring.temperature)
        return replies.per_token(self.reference, self._options, read)

    @cached_property
    def reference(self) -> Network:
        # A full fork, unless FSDP rounds it, differs a little from a half-precision base, which would show as KL.
        return self._base if self._options.rank or self.network.sharded else self._base.fork(None, self._training.seed)

    def minibatches(self, replies: Replies, size: int, epochs: int) -> Iterator[list[int]]:
        """The rows of each update, dealt anew in each epoch."""
        for _ in range(epochs):
            order = list(range(len(replies)))
            random.Random(derive_seed(self._training.seed, "ppo", self.optimiser.updates)).shuffle(order)
            yield from (sorted(order[start : start + size]) for start in range(0, len(order), size))

    def update(
        self, replies: Replies, loss: Callable[..., Measures], *given: Tensor, rows: Sequence[int] | None = None
    ) -> dict[str, float]:
        """One step on the mean of `loss(log_probs, *given)` over the replies, or over `rows` of them.

        The loss sees a few replies at a time: their `log_probs` [replies, tokens], padded with 0, and their rows of
        each `given` tensor. It gives a value for each reply, or for each token, which is averaged within its reply.
        To log more, it gives a dictionary of such values, one of them named `loss`.
        """

        def measure(part: list[int]) -> dict[str, Tensor]:
            spans, temperature = [replies.spans[row] for row in part], self._exploring.temperature
            flat = self.network.log_probs(spans, temperature, with_entropy=True)
            log_probs, entropy = (replies.padded(each, part) for each in flat)
            logged = {"entropy": entropy.detach()}
            if replies.weights is not None:  # they scale each token's gradient, whatever the loss, and not its value
                logged["rollout_weight"] = weights = replies.weights[part]
                log_probs = log_probs.detach() + weights * (log_probs - log_probs.detach())
            return {**named(loss(log_probs, *(tensor[part] for tensor in given))), **logged}

        record = replies.learn(self.optimiser, self.network, self._options, measure, rows)
        shared = ("loss", "gradient_norm", "learning_rate")  # names that another network might log too
        return {f"actor_{name}" if name in shared else name: record[name] for name in record}

    async def prepare(self) -> None:
        await self._sampler.sync(self.optimiser.updates)

    def record(self) -> dict[str, float]:
        return self._sampler.record()

    async def close(self) -> None:
        await self._sampler.close()

    def _log_probs_at(self, replies: Replies, temperature: float) -> Tensor:
        """Weighing and a clipped ratio need the same pass, so the last one is kept until the next update."""
        asked = (replies, temperature, self.optimiser.updates)
        if self._last_pass is None or self._last_pass[0] != asked:
            read = partial(token_log_probs, self.network, temperature=temperature)
            self._last_pass = asked, replies.per_token(self.network, self._options, read)
        return self._last_pass[1].clone()
