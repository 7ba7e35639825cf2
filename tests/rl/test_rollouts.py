"""Rollouts on a vLLM server, and the calls that run side by side."""

import asyncio
from contextlib import ExitStack, closing
from itertools import cycle
from pathlib import Path

import pytest

import harness
from harness import Backend, Completion, ConfigError, TrainingError, backend
from harness.backends.vllm_adapters import PROBE
from harness.backends.vllm_servers import VllmServers
from harness.nn import Sampled
from harness.rl.sampler import Sampler
from tests.support.scripted import DIMENSIONS, Vowels, verdict
from tests.support.servers import VllmStandIn, vllm_serve
from tests.support.tiny import save_tiny
from tests.support.trained import arguments, log_of

IN_FLIGHT = {"now": 0, "most": 0}
SERVED = {"train.lora_rank": 8, "train.iterations": 3, "train.validate_every": 3}


@backend("unhurried")
class Unhurried(Backend):
    async def generate(self, request):
        IN_FLIGHT["now"] += 1
        IN_FLIGHT["most"] = max(IN_FLIGHT.values())
        await asyncio.sleep(0.01)
        IN_FLIGHT["now"] -= 1
        return Completion(verdict(1, 0, 1, 0, 1), 1)


def test_all_episodes_call_the_judge_and_the_simulator_at_once(tiny):
    settings = {"train.iterations": 1, "train.parallel_episodes": 6, "train.validation_turns": 0}
    harness.run(**arguments("ppo", tiny, settings, reward="unhurried", simulator="unhurried"))
    assert IN_FLIGHT["most"] == 2 * 6


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.vllm)])
def served(request, wide):
    with ExitStack() as stack:
        if request.param == "real":
            yield f"vllm:{wide}@{stack.enter_context(vllm_serve(wide))}"
        else:
            yield stack.enter_context(closing(VllmStandIn(wide))).model


def test_the_servers_log_probabilities_match_the_trainers_after_each_update(wide, served, monkeypatch):
    harness.run(**arguments("tosca", wide, SERVED, roles={"rollouts": served}))
    log = log_of("run")
    # vLLM applies adapters in half precision on some devices.
    assert max(line["rollout_gap"] for line in log) < 0.02 < 0.1 < abs(log[-1]["kl"])
    assert not Path("run/train/checkpoint/resume-rollouts").exists()

    complete = VllmServers.complete  # the check must notice a server that keeps to the first weights
    monkeypatch.setattr(
        VllmServers, "complete", lambda servers, prompt, settings, _: complete(servers, prompt, settings, None)
    )
    with pytest.raises(TrainingError, match="differ from the trainer's"):
        harness.run(**arguments("tosca", wide, SERVED, roles={"rollouts": served}, out="stale"))


@pytest.mark.parametrize(("variant", "updates"), [("ppo", 3), pytest.param("archer", 3, marks=pytest.mark.slow)])
def test_each_update_is_a_new_adapter_and_none_stays_loaded(tiny, variant, updates):
    with closing(VllmStandIn(tiny)) as server:
        harness.run(**arguments(variant, tiny, SERVED, roles={"rollouts": server.model}))
    loaded = [body for body in server.bodies if "lora_path" in body]
    assert len({body["lora_name"] for body in loaded}) == len({body["lora_path"] for body in loaded}) == 1 + updates
    asked = [body for body in server.bodies if body.get("prompt", PROBE) != PROBE]
    assert list(dict.fromkeys(body["model"] for body in asked)) == [body["lora_name"] for body in loaded]
    first_rollouts = asked[4:10]  # after the validation of the start
    assert {(body["top_k"], body["top_p"], body["repetition_penalty"]) for body in first_rollouts} == {(0, 1, 1)}
    assert len(server.cards) == 1


def test_a_server_that_cannot_follow_the_actor_is_refused(tiny, tmp_path):
    other = save_tiny(tmp_path / "other", seed=1)
    with closing(VllmStandIn(other)) as server:
        with pytest.raises(TrainingError, match="responder's own weights"):
            harness.run(**arguments("ppo", tiny, roles={"rollouts": server.model}))
        with pytest.raises(ConfigError, match=r"train\.weights=lora"):
            harness.run(
                **arguments("ppo", tiny, {"train.weights": "full"}, roles={"rollouts": server.model}, out="full")
            )
    with pytest.raises(ConfigError, match="must serve rollouts"):
        harness.run(**arguments("ppo", tiny, roles={"rollouts": tiny}))


def test_a_reply_that_is_no_reply_is_read_as_in_evaluation_and_counted(tiny, monkeypatch):
    said = ["Question", "Reply to me in one or two sentences.", 'Here is my response:\n"How so?"']
    texts, rated = cycle(said), []

    async def sample(sampler, prompts, settings):
        return [Sampled((20, 21), next(texts), "end") for _ in prompts]

    async def rate(self, request):
        rated.append(request.response)
        return dict.fromkeys(DIMENSIONS, 1.0)

    monkeypatch.setattr(Sampler, "sample", sample)
    monkeypatch.setattr(Vowels, "rate", rate)
    result = harness.run(**arguments("ppo", tiny, {"train.iterations": 1, "train.validation_turns": 0}, limit=1))
    (line,) = log_of("run")
    assert line["fallback_rate"] == pytest.approx(4 / 6)
    assert line["fallbacks"] == {"only_label": 2, "empty_response": 2, "echo": 2}
    assert set(rated) - {""} == {said[1], "How so?"}
    assert any(note.startswith("4 of the 6 replies in training were empty") for note in result.notes)
