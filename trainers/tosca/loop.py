"""Algorithm 1 of the ToSCA paper (arXiv:2608.21969), whose line and equation numbers are given.

docs/methods.md lists our departures from it.
"""

from collections.abc import Awaitable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from harness import Training, Turn, rl
from harness.methods.tosca import choices, planner_prompt, responder_prompt
from harness.trainers.ppo.options import PPOOptions
from harness.trainers.tosca.options import RLOptions

Turns = Sequence[rl.Step[rl.SampledReply]]


async def train(training: Training) -> None:
    options: RLOptions = training.options
    ppo = options.ppo
    planner = rl.Planner(training, planner_prompt, choices(training.strategies))
    actor = rl.Actor(training, ppo.actor_learning_rate, ppo.temperature, options.ppo_updates)
    critic = rl.Critic(training, ppo.critic_learning_rate, ppo.head_learning_rate, options.ppo_updates)

    async def act(turns: Sequence[Turn], explores: bool) -> list[Awaitable[rl.SampledReply]]:
        # Line 6, equation 8: choose the strategy with the highest Q value, or explore.
        chosen = planner.choose(turns, options.epsilon(iterations.step) if explores else 0)
        return [reply(turn, choice, explores) for turn, choice in zip(turns, chosen, strict=True)]

    async def reply(turn: Turn, choice: rl.Choice, explores: bool) -> rl.SampledReply:
        # Lines 7 to 11, equation 9: reply under it, token by token.
        prompt = partial(responder_prompt, strategy=choice.strategy, options=training.method_options)
        said = await actor.reply(prompt, turn, explores)
        return replace(said, strategy=choice.strategy, measures={"mean_q": choice.best_value})

    async with rl.Iterations(training, act, planner, actor, critic) as iterations:
        for step in iterations:
            # Lines 3 to 15: in each turn the policy acts, the oracle pays satisfaction, and the user answers.
            turns = await iterations.collect()
            high_level = update_planner(planner, turns, options.dqn.gamma)
            low_level = update_responder(actor, critic, turns, ppo) if turns else []
            await iterations.end(*high_level, *low_level, {"epsilon": options.epsilon(step)})


def update_planner(planner: rl.Planner, turns: Turns, gamma: float) -> list[dict[str, float]]:
    """Lines 14, 17 and 18: DQN from replay. The planner's reward is satisfaction alone."""
    for each in turns:
        planner.remember(each.turn, each.action.strategy, each.reward, each.following)
    records = []
    for batch in planner.batches():
        # Equation 3: move Q(s, a) towards r + gamma * max Q_target(s', a').
        targets = rl.td_targets(batch.rewards, planner.next_values(batch), batch.done, gamma)
        records.append(planner.update(batch, targets))
    return records


def update_responder(actor: rl.Actor, critic: rl.Critic, turns: Turns, ppo: PPOOptions) -> list[dict[str, Any]]:
    """Lines 20 to 24: PPO on this iteration's replies, each of which is one episode of tokens."""
    replies = actor.batch(turns)
    mask, log_probs = replies.mask, actor.log_probs(replies)

    # Line 22, equations 10 and 11: a token earns satisfaction − beta1 * KL + beta2 * the intrinsic reward.
    satisfaction = rl.satisfaction_rewards(replies.rewards, mask, dense=ppo.satisfaction == "dense")
    kl = log_probs - actor.reference_log_probs(replies)
    intrinsic = -log_probs if ppo.intrinsic == "surprisal" else log_probs
    bonus = rl.centre(intrinsic, mask) if ppo.centred else intrinsic
    rewards = rl.token_rewards(satisfaction, kl, bonus, ppo.beta1, ppo.beta2)

    # Line 23, equation 4: update the actor and the critic by PPO.
    values = critic.centred_values(replies, rewards, ppo.gamma)
    advantages, returns = rl.advantages_and_returns(rewards, values, mask, ppo.gamma, ppo.gae_lambda)
    advantages = rl.whiten(advantages, mask) * (rl.token_weights(mask) if ppo.average == "tokens" else 1)
    records = [rl.ppo_summary(kl, intrinsic, values, returns, mask)]
    for rows in actor.minibatches(replies, ppo.batch_size, ppo.epochs):
        records.append(actor.update(replies, partial(rl.policy_loss, clip=ppo.clip), log_probs, advantages, rows=rows))
        records.append(critic.update(replies, partial(rl.value_loss, clip=ppo.value_clip), values, returns, rows=rows))
    return records
