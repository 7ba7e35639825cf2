"""Group relative policy optimisation (Shao et al., 2024, arXiv:2402.03300). docs/training.md lists our departures."""

from functools import partial

import torch
from torch import Tensor

from harness import Training, rl
from harness.methods.tosca import responder_prompt
from harness.trainers.grpo.options import GrpoOptions


async def train(training: Training) -> None:
    options: GrpoOptions = training.options
    actor = rl.Actor(training, options.learning_rate, options.temperature, options.iterations * options.epochs)
    prompt = partial(responder_prompt, strategy=None, options=training.method_options)
    loss = partial(grpo_loss, clip=options.clip, beta=options.beta)

    async with rl.Iterations(training, partial(actor.act, prompt), actor) as iterations:
        for _ in iterations:
            # A group's members are whole episodes of one case, or single turns from one state.
            if options.group == "episodes":
                groups = await iterations.collect_episodes(options.group_size)
            else:
                groups = [[[turn] for turn in group] for group in await iterations.collect_groups(options.group_size)]

            # The group stands in for a critic. All the agent's tokens in a member share its advantage.
            turns, advantages, flat_groups = [], [], []
            for group in groups:
                relative = rl.group_advantages([sum(turn.reward for turn in member) for member in group])
                flat_groups.append({"flat_groups": float(not any(relative))})
                for member, advantage in zip(group, relative, strict=True):
                    turns += member
                    advantages += [advantage] * len(member)

            replies = actor.batch(turns)
            per_reply = torch.tensor(advantages, device=actor.network.device)
            old, reference = actor.log_probs(replies), actor.reference_log_probs(replies)
            records = [actor.update(replies, loss, old, reference, per_reply) for _ in range(options.epochs)]
            await iterations.end(*flat_groups, *records)


def grpo_loss(
    log_probs: Tensor, old_log_probs: Tensor, reference_log_probs: Tensor, advantages: Tensor, clip: float, beta: float
) -> dict[str, Tensor]:
    """PPO's clipped loss plus the KL term, per token. `advantages` is [replies], and the others [replies, tokens]."""
    clipped = rl.policy_loss(log_probs, old_log_probs, advantages[:, None], clip)
    kl = rl.kl_estimate(log_probs, reference_log_probs)
    return clipped | {"loss": clipped["loss"] + beta * kl, "kl": kl}
