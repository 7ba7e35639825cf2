"""Each reinforcement-learning method, run as a user would, raises a reward that we know.

A policy that learns only noise also ends up on one of the two words, so each word is rewarded in turn.
"""

import shutil
from pathlib import Path
from statistics import fmean

import pytest
import torch

import harness
from harness import Backend, backend, rl
from harness.methods.tosca import ToscaOptions, responder_prompt
from harness.trainers.archer.loop import Agent
from tests.support.helpers import load_task, write_lines
from tests.support.scripted import DIMENSIONS, prompt_of, script
from tests.support.tiny import make_tokenizer, plain_model, save_tiny, tiny_backend
from tests.support.trained import arguments, log_of

GOOD, BAD = " you", " the"
WORDS = make_tokenizer().encode(GOOD + BAD, add_special_tokens=False)
LOOP = {"train.turns_per_iteration": 16, "train.parallel_episodes": 16, "train.save_every": 99}
LOOP |= {"train.validation_turns": 0, "method.history": 1}


@backend("says")
class Says(Backend):
    capabilities = frozenset({"rate"})

    async def rate(self, request):
        return dict.fromkeys(DIMENSIONS, float(request.response.startswith(self.name)))


@pytest.fixture(scope="module")
def coin(tiny):
    """A model that only ever writes one of two words."""
    folder = save_tiny(tiny.with_name("coin"), "phi", initializer_range=0.1)
    model = plain_model(folder)
    model.lm_head.bias.data[WORDS] = 30
    model.save_pretrained(folder)
    return folder


def chats(strategies=(None,), users=("Hi",)):
    lines = [
        {"messages": [{"role": "user", "content": users[n % len(users)]}, {"role": "assistant", "content": BAD}]}
        for n in range(160)
    ]
    for n, line in enumerate(lines):
        line["split"] = ("train", "validation", "test", "test")[n // 40]
        line["messages"][1] |= {"strategy": strategies[n % len(strategies)], "content": (GOOD, BAD)[n % 2]}
    return write_lines(Path("chats.jsonl"), lines)


def learns_either_word(variant, model, settings):
    """Train once for each word and check the result. Return each run's mean reward in each iteration."""
    one_word, curves = {"train.reply_tokens": 1, "decoding.max_tokens": 1}, []
    for word in (GOOD.strip(), BAD.strip()):
        flags = {"task": chats(), "reward": f"says:{word}", "judge": f"says:{word}", "limit": 40, "out": word}
        result = harness.run(**arguments(variant, model, LOOP | one_word | settings, **flags))
        assert result.metrics["satisfaction"].value > 4.7, word
        curves.append([line["reward"] for line in log_of(word) if "reward" in line])
    return curves


def test_ppo(coin):
    for rewards in learns_either_word("ppo", coin, {"train.iterations": 6}):
        assert fmean(rewards[1:]) > 4.4


@pytest.mark.parametrize("variant", ["grpo", "grpo/episodes"])
def test_grpo(coin, variant):
    for rewards in learns_either_word(variant, coin, {"train.iterations": 6, "train.group_size": 8}):
        assert fmean(rewards[1:]) > 4.4


def test_archer(coin):
    archer = {"batch_size": 16, "critic_steps": 4, "critic_learning_rate": 0.01, "actor_learning_rate": 0.01}
    settings = {"train.archer": archer, "train.sft": {"epochs": 1, "turns": 1, "learning_rate": 1e-9}}
    learns_either_word("archer", coin, settings | {"train.iterations": 12})


def test_dat(coin, tmp_path):
    # A random model barely attends to two positions, so its head is set to turn on their small effect.
    network, model, task = tiny_backend(coin).network(), plain_model(coin), chats()
    turn = load_task(str(task)).examples("train")[0].turn
    prompts = [network.encode(responder_prompt(turn, None, ToscaOptions()), 1)] * 64
    prefixes = torch.randn(64, 1, network.width, generator=torch.Generator().manual_seed(0)).repeat(1, 2, 1)
    with network.steered(prompts, prefixes) as steered:
        states = network.states(steered)
    direction = torch.linalg.eigh(states.T.cov()).eigenvectors[:, -1]
    direction *= 3 / (states @ direction).std()
    good, bad = WORDS
    model.lm_head.weight.data[good] = model.lm_head.weight.data[bad] + direction
    model.lm_head.bias.data[good] -= (states @ direction).mean()
    model.save_pretrained(shutil.copytree(coin, tmp_path / "steerable"))

    td3 = {"train.td3.updates": 200}
    settings = td3 | {"train.iterations": 10, "train.upmap": "pca"}
    for rewards in learns_either_word("dat", tmp_path / "steerable", settings):
        assert fmean(rewards) < 3.5, "it explores with random actions"


@pytest.mark.parametrize("variant", ["dqn", "dqn/imitation"])
def test_dqn_learns_a_strategy_for_each_state(tiny, variant):
    right = {"I lost my job": "Ask", "Nobody sleeps here": "Advise"}

    def write(request):
        return (
            GOOD
            if any(said in prompt_of(request) and f"({right[said]})" in prompt_of(request) for said in right)
            else BAD
        )

    flags = {"task": chats(list(right.values()), list(right)), "judge": "says:you", "limit": 20}
    flags |= {"model": script("writer", write), "planner": tiny} | ({"reward": "says:you"} if variant == "dqn" else {})
    keywords = arguments(variant, tiny, LOOP | {"train.iterations": 12, "train.dqn.batch_size": 16}, **flags)
    keywords["set"] = {key.replace("responder", "planner"): value for key, value in keywords["set"].items()}
    keywords["set"]["train.dqn.updates"] = 6
    metrics = harness.run(**keywords).metrics
    assert (metrics["satisfaction"].value, metrics["accuracy"].value) == (5, 100)


def test_archers_actor_feels_rewards_only_through_the_critic_and_per_utterance(tiny, monkeypatch):
    gradients, weights = [], []

    async def probe(agent):
        log_probs = rl.token_log_probs

        def watched(network, spans, temperature):
            values = log_probs(network, spans, temperature)
            values.register_hook(lambda grad: weights.extend(grad.split([len(span.continuation) for span in spans])))
            return values

        def take_gradient():
            gradients.append([weight.grad for weight in agent.actor.network.parameters().values()])
            for weight in agent.actor.network.parameters().values():
                weight.grad = None
            return 0.0

        monkeypatch.setattr(rl, "token_log_probs", watched)
        monkeypatch.setattr(agent.actor.optimiser, "_step", take_gradient)
        await update_actor(agent)
        for transition in agent.replay.transitions:
            transition["reward"] = 5 - transition["reward"]
        await update_actor(agent)
        await agent.update_critic()
        return await update_actor(agent)

    update_actor = Agent.update_actor
    monkeypatch.setattr(Agent, "update_actor", probe)
    harness.run(**arguments("archer", tiny, {"train.iterations": 1}))
    before, other_rewards, other_critic = (torch.cat([each.flatten() for each in some]) for some in gradients)
    assert torch.equal(before, other_rewards)
    assert not torch.equal(before, other_critic)
    assert all(len(utterance.unique()) == 1 for utterance in weights)
    assert len({float(utterance[0]) for utterance in weights}) > 1
