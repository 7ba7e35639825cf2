"""`classifier:NAME`, against transformers' own pipeline and plain forward passes on tiny models."""

import asyncio
import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import processors
from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer, pipeline

from harness import ConfigError, Turn, Utterance, gather, rate_satisfaction
from harness.backends.model_cache import keeping
from harness.engine.context import Model, Trace
from harness.engine.engine import Engine
from harness.judges.classifier import ClassifierBackend, ClassifierOptions
from tests.support.tiny import TEMPLATE, make_tokenizer

QUERY = "I lost my job."
HISTORY = (Utterance("user", "Hello."), Utterance("agent", "How are you?"), Utterance("user", QUERY))
# Some are of one length, and so share a batch.
REPLIES = ["A", "B", "I am sorry to hear that.", "That sounds hard. What happened?", "Why?", "C"]
MOODS = {"id2label": {0: "Sad", 1: "Calm", 2: "Glad"}}


def save(folder, model_type="bert", template=None, **settings):
    tokenizer = make_tokenizer(template)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", pair="<s> $A </s> $B:1 </s>:1", special_tokens=[("<s>", 1), ("</s>", 0)]
    )
    if model_type == "bert":
        tokenizer.init_kwargs["model_input_names"] = ["input_ids", "token_type_ids", "attention_mask"]
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    usual = {**sizes, "vocab_size": len(tokenizer), "initializer_range": 0.5, "pad_token_id": None}
    torch.manual_seed(0)
    config = AutoConfig.for_model(
        model_type, **usual | ({} if "id2label" in settings else {"num_labels": 1}) | settings
    )
    AutoModelForSequenceClassification.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def scores(folder, replies=REPLIES, said=HISTORY, **options):
    """The score of each reply, and the flags of them all."""
    backend, trace = ClassifierBackend(str(folder), ClassifierOptions(**options)), Trace("test")
    backend.check()
    judge = Model(Engine({"judge": backend}), "judge", trace)
    verdicts = asyncio.run(gather(rate_satisfaction(judge, Turn("", "", said), reply) for reply in replies))
    return [verdict and sum(verdict.values()) for verdict in verdicts], trace.flags


def piped(folder, inputs, label="LABEL_0", **arguments):
    classify = pipeline("text-classification", str(folder), top_k=None, **arguments)
    found = [next(each["score"] for each in row if each["label"] == label) for row in classify(list(inputs))]
    return pytest.approx(found, abs=1e-5)


@pytest.mark.parametrize("problem", [None, "multi_label_classification", "regression"])
def test_a_label_has_the_value_that_the_pipeline_gives_it(tmp_path, problem):
    folder = save(tmp_path, problem_type=problem, **MOODS)
    expected = piped(folder, REPLIES, "Glad")
    assert scores(folder, label="glad") == (expected, set())
    assert [-score for score in scores(folder, label="2", negate=True)[0]] == expected


def test_one_logit_reads_the_dialogue_and_the_reply_as_a_pair(tmp_path):
    folder = save(tmp_path)
    for context, options in ((f"Hello.\nHow are you?\n{QUERY}", {}), (QUERY, {"history": 1})):
        pairs = [{"text": context, "text_pair": reply} for reply in REPLIES]
        assert scores(folder, **options)[0] == piped(folder, pairs, function_to_apply="none")
    assert scores(folder, input="reply", value="probability")[0] == piped(folder, REPLIES)


@pytest.mark.parametrize("pad", [None, 0, 2], ids=["no pad token", "pads with its end token", "own pad token"])
def test_a_chat_reward_model_gives_the_logit_of_a_plain_forward_pass(tmp_path, pad):
    folder = save(tmp_path, "llama", TEMPLATE, pad_token_id=pad)
    model, tokenizer = AutoModelForSequenceClassification.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    replies = [*REPLIES, ""]
    chats = (Turn("", "", (*HISTORY, Utterance("agent", reply))).messages() for reply in replies)
    expected = [model(**tokenizer.apply_chat_template(chat, return_tensors="pt")).logits.item() for chat in chats]
    assert scores(folder, replies)[0] == pytest.approx(expected, abs=1e-5)
    assert len(set(expected)) == len(replies)


def test_a_long_history_loses_its_oldest_part_and_the_reply_never_does(tmp_path):
    # RoBERTa has two positions fewer than it states, and this tokenizer states no limit.
    folder = save(tmp_path, "roberta", max_position_embeddings=42, pad_token_id=1)
    old, reply = Utterance("agent", "Tell me more. " * 30), "That sounds hard."
    assert scores(folder, [reply], (old, *HISTORY)) == (scores(folder, [reply])[0], {"cut_history"})
    room = 40 - len(AutoTokenizer.from_pretrained(folder)("I", reply)["input_ids"]) + 1
    rambling, its_end = (Utterance("user", text) for text in ("Oh " * 50 + "I " * room, " ".join("I" * room)))
    assert scores(folder, [reply], (rambling,)) == (scores(folder, [reply], (its_end,))[0], {"cut_history"})
    found, flags = scores(folder, [reply * 20, reply])
    assert (found[0], found[1] is not None, flags) == (None, True, {"too_long"})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("classifier.weight"), "lack classifier.weight"),
        (lambda weights: weights.pop("bert.pooler.dense.weight"), "lack bert.pooler.dense.weight"),
        (lambda weights: weights.update({"classifier.scale": torch.ones(1)}), "classifier.scale, which nothing uses"),
    ],
)
def test_a_model_that_would_not_load_whole_is_refused(tmp_path, change, message):
    weights = load_file(save(tmp_path) / "model.safetensors")
    change(weights)
    save_file({name: weight.clone() for name, weight in weights.items()}, tmp_path / "model.safetensors")
    with pytest.raises(ConfigError, match=message):
        scores(tmp_path)


def test_its_own_code_is_neither_run_nor_replaced_unasked(tmp_path):
    path = save(tmp_path) / "config.json"
    own = {"auto_map": {"AutoModelForSequenceClassification": "own.Model"}}
    path.write_text(json.dumps(json.loads(path.read_text()) | own))
    with pytest.raises(ConfigError, match="trust_remote_code=true"):
        scores(tmp_path)


def test_a_run_names_the_labels_before_any_weights_load_and_says_what_it_scored(cli, tmp_path, tiny):
    folder, run = save(tmp_path / "moods", max_position_embeddings=128, **MOODS), "run --method previous --task sample"
    assert "not a sequence classifier" in cli(run, "--judge", f"classifier:{tiny}").err
    assert "write it as classifier:NAME" in cli(f"{run} --judge moods").err
    flags = "--set models.judge.label=Glad --set models.judge.input=pair --limit 20 --json"
    result = cli(f"{run} --judge classifier:moods {flags}").json
    metric = result["metrics"]["reward"]
    assert (metric["lowest"], metric["highest"], "judge_cut_history" in metric["flags"]) == (0, 1, True)
    assert any("its probability for 'Glad'" in note for note in result["notes"])
    cli(f"{run} --judge none --limit 4 --out later")
    cli("score later --judge classifier:moods --set models.judge.label=Calm")
    assert any("its probability for 'Calm'" in note for note in cli("score later --json").json["notes"])
    (folder / "model.safetensors").write_bytes(b"")
    refusal = " ".join(cli(f"{run} --judge classifier:moods").err.split())
    assert "Sad, Calm, Glad. Name the one to score by with --set models.judge.label=LABEL" in refusal


def test_a_folder_that_is_rewritten_between_two_runs_of_a_suite_is_loaded_again(tmp_path):
    with keeping({ClassifierBackend(str(save(tmp_path)), ClassifierOptions()).label}):
        before = scores(tmp_path, input="reply", value="probability")[0]
        after = scores(save(tmp_path, initializer_range=0.2), input="reply", value="probability")[0]
    assert before != after == piped(tmp_path, REPLIES)
