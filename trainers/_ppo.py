"""The low level: an actor and a separate critic, trained by token-level PPO. Each reply is one episode."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from harness import derive_seed
from harness.nn import Network, Span
from harness.trainers import _losses as losses
from harness.trainers._optimiser import Optimiser
from harness.trainers._options import RLOptions
from harness.trainers._snapshots import Restorable

HEAD_SCALE = 0.01


@dataclass(frozen=True)
class Experience:
    """A batch of replies as they stood before the update. Tensors are [replies, tokens]."""

    spans: Sequence[Span]
    mask: Tensor
    log_probs: Tensor
    values: Tensor
    advantages: Tensor
    returns: Tensor


class Responder:
    def __init__(self, base: Network, options: RLOptions, seed: int) -> None:
        self._options = options
        self._seed = seed
        self.actor = base.fork(options.rank, derive_seed(seed, "actor"), options.lora_layers)
        self.critic = base.fork(options.rank, derive_seed(seed, "critic"), options.lora_layers)
        # A full fork computes a little differently from a half-precision base, which would show as KL.
        self.reference = base if options.rank else base.fork(None, seed)
        self.head = torch.nn.Linear(base.width, 1, device=base.device)
        # Near zero, so that the bias sets the first values, but not zero, which would give the backbone no gradient.
        noise = torch.randn(1, base.width, generator=torch.Generator().manual_seed(derive_seed(seed, "head")))
        self.head.load_state_dict({"weight": noise * HEAD_SCALE / base.width, "bias": torch.zeros(1)})
        ppo = options.ppo
        updates = options.iterations * ppo.epochs * math.ceil(options.turns_per_iteration / ppo.batch_size)
        self._actor_optimiser = Optimiser([(self.actor.parameters(), ppo.actor_learning_rate)], updates)
        head = dict(self.head.named_parameters("value_head"))
        self._critic_optimiser = Optimiser(
            [(self.critic.parameters(), ppo.critic_learning_rate), (head, ppo.head_learning_rate)], updates
        )

    @property
    def parts(self) -> dict[str, Restorable]:
        return {"actor": self._actor_optimiser, "critic": self._critic_optimiser}

    def learn(self, spans: Sequence[Span], satisfaction: Sequence[float]) -> dict[str, float | None]:
        """One PPO update on fresh replies, whose continuations are the ids as they were sampled."""
        experience, summary = self._experience(spans, satisfaction)
        ppo = self._options.ppo
        records: defaultdict[str, list[float]] = defaultdict(list)
        for _ in range(ppo.epochs):
            order = list(range(len(spans)))
            random.Random(derive_seed(self._seed, "ppo", self._actor_optimiser.updates)).shuffle(order)
            for start in range(0, len(order), ppo.batch_size):
                batch = sorted(order[start : start + ppo.batch_size])
                self._update_actor(experience, batch, records)
                self._update_critic(experience, batch, records)
        return summary | {name: fmean(values) for name, values in records.items()}

    def log_probs(self, network: Network, spans: Sequence[Span]) -> tuple[Tensor, Tensor]:
        """Each sampled token's log-probability and entropy, at the temperature that it was sampled at."""
        everything = (network.logits(spans) / self._options.ppo.temperature).log_softmax(dim=-1)
        tokens = torch.tensor([token for span in spans for token in span.continuation], device=network.device)
        with torch.no_grad():
            entropy = -(everything.exp() * everything).sum(dim=-1)
        return everything.gather(1, tokens[:, None])[:, 0], entropy

    def _values(self, spans: Sequence[Span]) -> Tensor:
        return self.head(self.critic.hidden(spans).float())[:, 0]  # type: ignore[no-any-return]

    @torch.no_grad()
    def _experience(
        self, spans: Sequence[Span], satisfaction: Sequence[float]
    ) -> tuple[Experience, dict[str, float | None]]:
        ppo, device = self._options.ppo, self.actor.device
        lengths = torch.tensor([len(span.continuation) for span in spans], device=device)
        mask = torch.arange(int(lengths.max()), device=device) < lengths[:, None]
        scores = torch.tensor(satisfaction, dtype=torch.float32, device=device)
        paid = losses.satisfaction_rewards(scores, mask, ppo.satisfaction == "dense")
        if self._critic_optimiser.updates == 0:
            # A head that starts far from the returns makes the first advantages mostly noise.
            _, to_come = losses.advantages_and_returns(paid, torch.zeros_like(paid), mask, ppo.gamma, 1)
            self.head.bias.fill_(to_come[mask].mean())

        def over_all(measure: Callable[[Sequence[Span]], Tensor]) -> Tensor:
            result = torch.zeros_like(paid)
            for rows, part in self._microbatches(spans, range(len(spans))):
                result[rows] = _padded(measure(part), part, mask)
            return result

        log_probs = over_all(lambda part: self.log_probs(self.actor, part)[0])
        kl = log_probs - over_all(lambda part: self.log_probs(self.reference, part)[0])
        values = over_all(self._values)
        intrinsic = -log_probs if ppo.intrinsic == "surprisal" else log_probs
        rewards = losses.token_rewards(paid, kl, intrinsic, ppo.beta1, ppo.beta2)
        advantages, returns = losses.advantages_and_returns(rewards, values, mask, ppo.gamma, ppo.gae_lambda)
        summary = {
            "kl": float(kl[mask].mean()),
            "intrinsic_reward": float(intrinsic[mask].mean()),
            "explained_variance": losses.explained_variance(values[mask], returns[mask]),
        }
        return Experience(spans, mask, log_probs, values, losses.whiten(advantages, mask), returns), summary

    def _update_actor(self, old: Experience, batch: Sequence[int], records: dict[str, list[float]]) -> None:
        clip = self._options.ppo.clip
        for rows, part in self._microbatches(old.spans, batch):
            mask = old.mask[rows]
            log_probs, entropy = (_padded(flat, part, mask) for flat in self.log_probs(self.actor, part))
            loss = losses.policy_loss(log_probs, old.log_probs[rows], old.advantages[rows], clip)
            (losses.reply_means(loss, mask).sum() / len(batch)).backward()
            change = log_probs.detach() - old.log_probs[rows]
            measures = {
                "actor_loss": loss.detach(),
                "entropy": entropy,
                "approx_kl": change.expm1() - change,
                "clip_fraction": change.expm1().abs() > clip,
            }
            for name, values in measures.items():
                records[name] += losses.reply_means(values, mask).tolist()
        records["actor_gradient_norm"].append(self._actor_optimiser.step())

    def _update_critic(self, old: Experience, batch: Sequence[int], records: dict[str, list[float]]) -> None:
        for rows, part in self._microbatches(old.spans, batch):
            values = _padded(self._values(part), part, old.mask)
            loss = losses.value_loss(values, old.values[rows], old.returns[rows], self._options.ppo.value_clip)
            per_reply = losses.reply_means(loss, old.mask[rows])
            (per_reply.sum() / len(batch)).backward()
            records["value_loss"] += per_reply.tolist()
        self._critic_optimiser.step()

    def _microbatches(self, spans: Sequence[Span], batch: Sequence[int]) -> Iterator[tuple[list[int], list[Span]]]:
        for places in self.actor.batches([spans[row].inputs for row in batch], self._options.microbatch_tokens):
            yield [batch[place] for place in places], [spans[batch[place]] for place in places]


def _padded(flat: Tensor, spans: Sequence[Span], like: Tensor) -> Tensor:
    """Lay a value per token out as [replies, tokens], as wide as `like`."""
    rows = pad_sequence(list(flat.split([len(span.continuation) for span in spans])), batch_first=True)
    return torch.nn.functional.pad(rows, (0, like.shape[1] - rows.shape[1]))
