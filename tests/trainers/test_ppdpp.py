"""PPDPP's two phases, and whether trained planners find what a scripted user wants."""

import pytest

import harness
from harness.testing import tiny_model
from harness.trainers.ppdpp.loop import advantages, discounted
from tests.support import trained
from tests.support.goals import ACTS, against_two_acts, converse, obedient
from tests.support.scripted import prompt_of, script

WORDS = [*ACTS.values(), "hmm", "User:", "Assistant:"]


@pytest.fixture
def encoder(tmp_path):
    from transformers import AutoTokenizer, BertConfig, BertModel, set_seed

    tokenizer = AutoTokenizer.from_pretrained(tiny_model(tmp_path / "words", WORDS))
    tokenizer.save_pretrained(folder := tmp_path / "encoder")
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    set_seed(0)
    BertModel(BertConfig(vocab_size=len(tokenizer), initializer_range=0.1, **sizes)).save_pretrained(folder)
    return str(folder)


def budget(iterations, turns, **more):
    usual = {"iterations": iterations, "turns_per_iteration": turns, "save_every": 100, "validate_every": 100}
    return {f"train.{key}": value for key, value in (usual | {"validation_turns": 4} | more).items()}


def test_returns_are_discounted_and_compared_at_the_same_turn():
    assert discounted([1, 0, 4], 0.5) == [2, 2, 4]
    root = 1.5**0.5
    assert advantages([[3, 7], [1]]) == [pytest.approx([root, 0]), pytest.approx([-root])]
    assert advantages([[3]], earlier=[[1]]) == [[1]]
    assert advantages([[2, 1], [2, 1]]) == [[0, 0], [0, 0]]


def test_the_planner_first_learns_the_labels(encoder):
    sft = {"sft.epochs": 12, "sft.learning_rate": 0.01}
    flags = {"method": "ppdpp", "task": "appeals", "planner": encoder, "model": script("a", obedient), "out": "run"}
    result = harness.run(**flags, set={"task.simulate": False} | budget(0, 8, **sft), simulator=script("user", "hmm"))
    scores = [line["validation_reward"] for line in trained.log_of("run", "log-sft") if "validation_reward" in line]
    # A dialogue's second act follows from its first, which cannot be foreseen.
    assert len(scores) == 12 and result.metrics["accuracy"].value >= 60
    assert any("learned the strategies of 40 turns" in note for note in result.notes)


def test_the_act_that_the_assessor_pays_for_grows_likelier_and_the_responder_stays(encoder, tiny):
    def assessor(request):
        return "agrees" if "Persuader: figures" in prompt_of(request) else "neutral"

    settings = budget(6, 16, **{"sft.epochs": 0, "learning_rate": 0.003}) | {"task.simulator.max_turns": 1}
    cast = {"planner": encoder, "model": script("a", obedient), "assessor": script("assessor", assessor)}
    result = converse(settings=settings, method="ppdpp", task="appeals", reward="assessor", **cast)
    shares = [line["strategies"].get("Facts", 0) / 16 for line in trained.log_of(result.folder)]
    assert shares[0] < 0.5 and shares[-1] > 0.8
    assert list(trained.manifest_of(result.folder)["models"]) == ["planner"]


def test_ppdpp_finds_the_two_acts(encoder):
    flags = against_two_acts(**budget(12, 64, **{"sft.epochs": 0, "learning_rate": 0.001}))
    result = converse(method="ppdpp", planner=encoder, model=script("a", obedient), **flags)
    assert result.metrics["success"].value >= 90


@pytest.mark.slow
def test_tosca_finds_the_two_acts(tmp_path):
    words = [*WORDS, *(f"({each})." for each in ACTS), *(f"({at})" for at in range(1, 6))]
    rates = {"warm.epochs": 30, "warm.learning_rate": 0.01, "warm.batch_size": 5, "lora_layers": None}
    settings = budget(16, 32, start="warm", reply_tokens=3, **rates) | {"train.parallel_episodes": 32}
    settings |= {"train.dqn.batch_size": 32, "train.dqn.learning_rate": 0.01, "method.history": 2}
    settings |= {"models.responder.dtype": "float32", "models.responder.device": "cpu"}
    result = converse(method="tosca", model=tiny_model(tmp_path / "model", words), **against_two_acts(**settings))
    assert result.metrics["success"].value >= 90
