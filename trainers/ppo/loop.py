"""Token-level PPO (Schulman et al., 2017), with a separate critic and the KL penalty in the reward."""

from functools import partial
from typing import Any

from harness import Training, rl
from harness.methods.tosca import responder_prompt
from harness.trainers.ppo.options import PPOOptions, ResponderOptions


async def train(training: Training) -> None:
    options: ResponderOptions = training.options
    actor = rl.Actor(training, options.ppo.actor_learning_rate, options.ppo.temperature, options.ppo_updates)
    critic = rl.Critic(training, options.ppo.critic_learning_rate, options.ppo.head_learning_rate, options.ppo_updates)
    prompt = partial(responder_prompt, strategy=None, options=training.method_options)

    async with rl.Iterations(training, partial(actor.act, prompt), actor, critic) as iterations:
        for _ in iterations:
            replies = actor.batch(await iterations.collect())
            records = update(actor, critic, replies, options.ppo) if replies else []
            await iterations.end(*records)


def update(actor: rl.Actor, critic: rl.Critic, replies: rl.Replies, ppo: PPOOptions) -> list[dict[str, Any]]:
    """Learn from fresh replies, each of which is one episode of tokens. Returns what to log."""
    mask, old_log_probs = replies.mask, actor.log_probs(replies)
    paid = rl.satisfaction_rewards(replies.rewards, mask, dense=ppo.satisfaction == "dense")
    kl = old_log_probs - actor.reference_log_probs(replies)
    intrinsic = -old_log_probs if ppo.intrinsic == "surprisal" else old_log_probs  # unpaid, unless beta2 is set
    bonus = rl.centre(intrinsic, mask) if ppo.centred else intrinsic
    rewards = rl.token_rewards(paid, kl, bonus, ppo.beta1, ppo.beta2)

    old_values = critic.centred_values(replies, rewards, ppo.gamma)
    advantages, returns = rl.advantages_and_returns(rewards, old_values, mask, ppo.gamma, ppo.gae_lambda)
    advantages = rl.whiten(advantages, mask) * (rl.token_weights(mask) if ppo.average == "tokens" else 1)
    records = [rl.ppo_summary(kl, intrinsic, old_values, returns, mask)]

    policy_loss, value_loss = partial(rl.policy_loss, clip=ppo.clip), partial(rl.value_loss, clip=ppo.value_clip)
    for rows in actor.minibatches(replies, ppo.batch_size, ppo.epochs):
        records.append(actor.update(replies, policy_loss, old_log_probs, advantages, rows=rows))
        records.append(critic.update(replies, value_loss, old_values, returns, rows=rows))
    return records
