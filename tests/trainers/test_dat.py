from pathlib import Path

import pytest
import torch

import harness
from harness import ConfigError, Sampling
from harness.methods._steering import Steering
from harness.nn import Span
from harness.trainers.dat.loop import TD3
from harness.trainers.dat.options import TD3Options
from tests.support.helpers import read_lines
from tests.support.scripted import script
from tests.support.tiny import plain_model, save_tiny, tiny_backend
from tests.support.trained import arguments, log_of

PROMPT = [1, 20, 21, 22]


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_the_prefix_is_two_embeddings_after_the_first_token(tmp_path, model_type):
    folder = save_tiny(tmp_path / "model", model_type)
    network, model = tiny_backend(folder).network(), plain_model(folder)
    prefixes = torch.randn(2, 2, network.width, generator=torch.Generator().manual_seed(0))
    with network.steered([PROMPT] * 2, prefixes) as steered:
        logits = network.logits([Span(prompt, [0]) for prompt in steered])
        greedy = [reply.tokens[0] for reply in network.sample(steered, [Sampling(2)] * 2)]
    words = model.get_input_embeddings()(torch.tensor([PROMPT] * 2))
    expected = model(inputs_embeds=torch.cat([words[:, :1], prefixes, words[:, 1:]], dim=1)).logits[:, -1]
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=0)
    assert greedy == expected.argmax(1).tolist()
    assert not torch.allclose(logits[0], logits[1], atol=0.01)


def test_sampling_is_unchanged_by_a_prefix_elsewhere_in_the_batch(tiny):
    network, prompt = tiny_backend(tiny).network(), [1, 20, 21]
    alone = network.sample([prompt], [Sampling(5)])
    with network.steered([prompt], torch.ones(1, 2, network.width)) as (steered,):
        together = network.sample([prompt, steered], [Sampling(5)] * 2)
    assert together[0] == alone[0] != together[1]


@pytest.mark.parametrize("upmap", ["cloning", "pca"])
def test_the_language_model_stays_and_evaluation_steers_as_training_would(tiny, upmap):
    network = tiny_backend(tiny).network()  # the run shares these weights
    settings = {"train.upmap": upmap, "decoding.temperature": 0, "train.cloning": {"turns": 6, "epochs": 8}}
    harness.run(**arguments("dat", tiny, settings))
    torch.testing.assert_close(network.parameters(), dict(plain_model(tiny).named_parameters()), atol=0, rtol=0)

    steering = Steering.load(Path("run/train/checkpoint"))
    for sample in read_lines("run/samples.jsonl"):
        prompt = network.encode(sample["calls"][1]["prompt"], 6)
        with network.steered([prompt], torch.tensor([steering.choose(network.states([prompt])[0].tolist())])) as ids:
            assert network.sample(ids, [Sampling(6)])[0].text == sample["calls"][1]["text"]
    if upmap == "cloning":
        losses = [line["loss"] for line in log_of("run", "log-cloning")]
        assert losses[-1] < losses[0]
    else:
        first, second = steering.up.weight.chunk(2)
        assert torch.equal(first, second)
        variances = (network.embeddings @ first).var(0)
        assert torch.allclose(variances.flip(0), torch.linalg.svdvals(network.embeddings.T.cov())[:8], rtol=1e-3)


def test_td3_gives_up_a_reward_now_for_a_larger_one_only_if_it_looks_ahead():
    """Going right pays 0.3 and ends. Going left pays nothing, and leads to a state that pays 1."""

    def transition(state, action, reward, done):
        values = {"state": state, "action": action, "reward": [reward], "next_state": [0, 1], "done": [done]}
        return {name: torch.tensor(value, dtype=torch.float32) for name, value in values.items()}

    circle = [[0.6 * torch.cos(angle).item(), 0.6 * torch.sin(angle).item()] for angle in torch.arange(0.2, 6.3, 0.4)]
    batch = [transition([1, 0], action, *((0.3, 1) if action[0] > 0 else (0, 0))) for action in circle]
    batch += [transition([0, 1], action, 1, 1) for action in circle]
    for gamma, side in ((0.99, -1), (0, 1)):
        torch.manual_seed(0)
        steering = Steering(2, 2, 0.6)
        td3 = TD3(steering, TD3Options(gamma=gamma, tau=0.2), 0)
        for _ in range(200):
            td3.learn(batch)
        action = steering.act(torch.tensor([1.0, 0]))
        assert side * action[0] > 0
        assert action.norm().item() == pytest.approx(0.6)


def test_dat_needs_a_model_that_takes_embeddings():
    with pytest.raises(ConfigError, match="must take input embeddings"):
        harness.run(method="dat", task="sample", model=script("hosted", "Hi."))
