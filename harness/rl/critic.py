"""The low level: an actor and a separate critic, trained by token-level PPO. Each reply is one episode."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from harness import derive_seed
from harness.nn import Network, Span
from harness.rl import losses
from harness.rl.optimiser import Optimiser
from harness.rl.options import ResponderOptions
from harness.rl.passes import continuation_tokens, fork, per_row
from harness.rl.snapshots import Restorable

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
    def __init__(self, base: Network, options: ResponderOptions, seed: int) -> None:
        self._options = options
        self._seed = seed
        self.actor = fork(base, options, derive_seed(seed, "actor"))
        self.critic = fork(base, options, derive_seed(seed, "critic"))
        # A full fork, unless FSDP rounds it, differs a little from a half-precision base, which would show as KL.
        self.reference = base if options.rank or self.actor.sharded else base.fork(None, seed)
        self.head = torch.nn.Linear(base.width, 1, device=base.device)
        # Near zero, so that the bias sets the first values, but not zero, which would give the backbone no gradient.
        noise = torch.randn(1, base.width, generator=torch.Generator().manual_seed(derive_seed(seed, "head")))
        self.head.load_state_dict({"weight": noise * HEAD_SCALE / base.width, "bias": torch.zeros(1)})
        ppo = options.ppo
        updates = options.iterations * ppo.epochs * math.ceil(options.turns_per_iteration / ppo.batch_size)
        self._actor_optimiser = Optimiser(self.actor.parameters(), ppo.actor_learning_rate, updates)
        head = dict(self.head.named_parameters("value_head"))
        self._critic_optimiser = Optimiser(
            self.critic.parameters(), ppo.critic_learning_rate, updates, also=[(head, ppo.head_learning_rate)]
        )

    @property
    def parts(self) -> dict[str, Restorable]:
        return {"actor": self._actor_optimiser, "critic": self._critic_optimiser}

    @property
    def updates(self) -> int:
        return self._actor_optimiser.updates

    def learn(self, spans: Sequence[Span], satisfaction: Sequence[float]) -> dict[str, float | None]:
        """One PPO update on fresh replies, whose continuations are the ids as they were sampled."""
        experience, summary = self._experience(spans, satisfaction)
        ppo = self._options.ppo
        records = []
        for _ in range(ppo.epochs):
            order = list(range(len(spans)))
            random.Random(derive_seed(self._seed, "ppo", self._actor_optimiser.updates)).shuffle(order)
            for start in range(0, len(order), ppo.batch_size):
                batch = sorted(order[start : start + ppo.batch_size])
                records.append(self._update_actor(experience, batch) | self._update_critic(experience, batch))
        return summary | {name: fmean(record[name] for record in records) for name in records[0]}

    def log_probs(self, network: Network, spans: Sequence[Span]) -> tuple[Tensor, Tensor]:
        """Each sampled token's log-probability and entropy, at the temperature that it was sampled at."""
        everything = (network.logits(spans) / self._options.ppo.temperature).log_softmax(dim=-1)
        with torch.no_grad():
            entropy = -(everything.exp() * everything).sum(dim=-1)
        return everything.gather(1, continuation_tokens(spans, network)[:, None])[:, 0], entropy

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

        def over_all(network: Network, measure: Callable[[Sequence[Span]], Tensor]) -> Tensor:
            def padded(rows: list[int]) -> Tensor:
                part = [spans[row] for row in rows]
                return _padded(measure(part), part, mask)

            return per_row(network, spans, self._options, padded)

        log_probs = over_all(self.actor, lambda part: self.log_probs(self.actor, part)[0])
        kl = log_probs - over_all(self.reference, lambda part: self.log_probs(self.reference, part)[0])
        values = over_all(self.critic, self._values)
        intrinsic = -log_probs if ppo.intrinsic == "surprisal" else log_probs
        rewards = losses.token_rewards(paid, kl, intrinsic, ppo.beta1, ppo.beta2)
        advantages, returns = losses.advantages_and_returns(rewards, values, mask, ppo.gamma, ppo.gae_lambda)
        summary = {
            "kl": float(kl[mask].mean()),
            "intrinsic_reward": float(intrinsic[mask].mean()),
            "explained_variance": losses.explained_variance(values[mask], returns[mask]),
        }
        return Experience(spans, mask, log_probs, values, losses.whiten(advantages, mask), returns), summary

    def _update_actor(self, old: Experience, batch: Sequence[int]) -> dict[str, float]:
        clip = self._options.ppo.clip

        def measure(places: list[int]) -> dict[str, Tensor]:
            rows = [batch[place] for place in places]
            part, mask = [old.spans[row] for row in rows], old.mask[rows]
            log_probs, entropy = (_padded(flat, part, mask) for flat in self.log_probs(self.actor, part))
            change = log_probs.detach() - old.log_probs[rows]
            measures = {
                "loss": losses.policy_loss(log_probs, old.log_probs[rows], old.advantages[rows], clip),
                "entropy": entropy,
                "approx_kl": change.expm1() - change,
                "clip_fraction": change.expm1().abs() > clip,
            }
            return {name: losses.reply_means(values, mask).sum() / len(batch) for name, values in measures.items()}

        totals = self._actor_optimiser.update(self.actor, [old.spans[row] for row in batch], self._options, measure)
        return {"actor_loss": totals.pop("loss"), "actor_gradient_norm": totals.pop("gradient_norm"), **totals}

    def _update_critic(self, old: Experience, batch: Sequence[int]) -> dict[str, float]:
        def measure(places: list[int]) -> dict[str, Tensor]:
            rows = [batch[place] for place in places]
            part = [old.spans[row] for row in rows]
            values = _padded(self._values(part), part, old.mask)
            loss = losses.value_loss(values, old.values[rows], old.returns[rows], self._options.ppo.value_clip)
            return {"loss": losses.reply_means(loss, old.mask[rows]).sum() / len(batch)}

        totals = self._critic_optimiser.update(self.critic, [old.spans[row] for row in batch], self._options, measure)
        return {"value_loss": totals["loss"]}


def _padded(flat: Tensor, spans: Sequence[Span], like: Tensor) -> Tensor:
    """Lay a value per token out as [replies, tokens], as wide as `like`."""
    rows = pad_sequence(list(flat.split([len(span.continuation) for span in spans])), batch_first=True)
    return torch.nn.functional.pad(rows, (0, like.shape[1] - rows.shape[1]))
