"""METEOR, BERTScore and perplexity."""

import math
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import nltk
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import harness
from harness.runs.results.folder import RunFolder
from harness.runs.results.samples import read_scores
from tests.support.helpers import measure, text_samples, write_lines
from tests.support.runs import run
from tests.support.trained import arguments

REPLIES = [
    "That sounds really hard. How long has it been going on?",
    "I am sorry.",
    "Have you tried talking to your manager about it?",
    "",
]
REFERENCES = [
    "It must be so difficult for you.",
    "I am so sorry to hear about your dog.",
    "Maybe you could speak with your boss.",
    "Take care.",
]


def test_meteor_matches_words_stems_and_synonyms(monkeypatch):
    lemmas = [SimpleNamespace(name=lambda word=word: word) for word in ("sad", "blue")]
    synsets = {"sad": [SimpleNamespace(lemmas=lambda: lemmas)]}
    monkeypatch.setattr(nltk.corpus, "wordnet", SimpleNamespace(synsets=lambda word: synsets.get(word, [])))
    # Three matches in one run of words, among three and four: F = 10PR / (R + 9P), less 0.5 / 3³ of it.
    by_hand = 100 * 10 * 0.75 / (0.75 + 9) * (1 - 0.5 / 27)
    samples = text_samples(["He feels sad", ""], ["he feeling blue today", "x"])
    assert measure("meteor", samples).value == pytest.approx(by_hand / 2)
    several = [replace(samples[0], reference="no", other_references=(samples[0].reference,))]
    assert measure("meteor", several).value == pytest.approx(by_hand)


def test_what_a_scorer_lacks_is_named_before_any_reply(cli, monkeypatch, tiny):
    def missing(word):
        raise LookupError

    monkeypatch.setattr(nltk.corpus, "wordnet", SimpleNamespace(synsets=missing))
    encoder = {"bertscore": tiny.with_name("encoder")}
    for message, flags in {
        "nltk.downloader wordnet": {"scorers": ["meteor"]},
        "No layer is known": {"scorers": ["bertscore"], "roles": encoder},
        "bertscore_layer is 40": {"scorers": ["bertscore"], "roles": encoder, "set": {"score.bertscore_layer": 40}},
        "must give the probability of a text": {"scorers": ["perplexity"]},
    }.items():
        with pytest.raises(harness.HarnessError, match=message):
            run("a", **flags)
    assert not Path("runs").exists()
    assert "needs a responder on transformers" in cli("score --scorer perplexity", run("a").folder).err


@pytest.mark.pretrained
def test_bertscore_equals_the_package_on_roberta_base(cli):
    """The figures are those of bert-score 0.3.13, on transformers 4.46."""
    write_lines(Path("out.jsonl"), [{"response": a, "reference": b} for a, b in zip(REPLIES, REFERENCES, strict=True)])
    assert cli("score out.jsonl --scorer bertscore --role bertscore=FacebookAI/roberta-base --out run").status == 0
    expected = {
        "bertscore/precision": [84.4748, 95.7643, 88.1566, 0],
        "bertscore/recall": [87.0279, 85.7227, 91.1078, 0],
        "bertscore": [85.7323, 90.4657, 89.6079, 0],
    }
    for name, values in expected.items():
        assert list(read_scores(RunFolder(Path("run")).scores_file(name)).values()) == pytest.approx(values, abs=2e-3)


def plain_perplexity(model, tokenizer, samples):
    surprise = tokens = 0
    for sample in samples:
        call = sample.calls[-1]
        opening = call.text.rpartition(sample.response)[0]
        prompt = tokenizer.apply_chat_template(list(call.prompt), add_generation_prompt=True, tokenize=False)
        start, whole = (tokenizer.encode(prompt + each) for each in (opening.rstrip(" "), opening + sample.reference))
        labels = torch.tensor([[-100] * len(start) + whole[len(start) :]])
        surprise += model(torch.tensor([whole]), labels=labels).loss.item() * (len(whole) - len(start))
        tokens += len(whole) - len(start)
    return math.exp(surprise / tokens)


def test_perplexity_is_the_trained_responders_after_its_own_strategy(cli, tiny):
    settings = {"train.weights": "full", "models.responder.dtype": "float32"}
    result = harness.run(**arguments("sft", tiny, settings, scorers=["perplexity"]))
    model = AutoModelForCausalLM.from_pretrained("run/train/checkpoint/responder", dtype=torch.float32)
    found = result.metrics["perplexity"]
    samples = RunFolder(result.folder).samples()
    assert found.value == pytest.approx(plain_perplexity(model, AutoTokenizer.from_pretrained(tiny), samples), rel=1e-3)
    assert (found.better, found.unscored, result.floors["constant"]["perplexity"].value) == ("lower", 0, None)
    again = cli("score run --json --no-cache --scorer perplexity --role", f"responder={tiny}").json["metrics"]
    assert again["perplexity"]["value"] == pytest.approx(found.value)

    kept = {key: value for key, value in arguments("sft", tiny, settings)["set"].items() if "train." not in key}
    harness.run(**arguments("sft", tiny, method="direct", out="base", set=kept))
    base = cli("score base --json --scorer perplexity --role", f"responder={tiny}").json["metrics"]["perplexity"]
    assert harness.compare("run", "base").metrics["perplexity"].value == pytest.approx(found.value - base["value"])
    other = cli("score base --scorer perplexity --role responder=run/train/checkpoint/responder")
    assert "did not write these replies" in other.err
