import random
from dataclasses import replace
from statistics import fmean

import pytest
from nltk.translate.bleu_score import SmoothingFunction, corpus_bleu, sentence_bleu
from rouge_score.rouge_scorer import RougeScorer

from harness.metrics.tokens import tokenisers
from tests.support.helpers import load_task, measure, statistic_of, text_samples

FIXTURE = text_samples(
    ["I am sorry. That sounds hard.", "How are you?"], ["I am so sorry. That is hard.", "How do you feel today?"]
)
words = tokenisers(None, "esconv").words.split
BLEU_2 = {"weights": (0.5, 0.5), "smoothing_function": SmoothingFunction().method3}


@pytest.fixture(scope="module")
def mismatched():
    references = [example.reference for example in load_task("sample").examples("train")]
    responses = random.Random(0).sample(references, len(references))
    return text_samples(["", "Hi", "two  spaces", "?!", *responses[4:]], references)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bleu2", 44.964),
        ("rouge_l", 69.700),
        ("bleu2/sentence", 31.846),
        ("rouge_l/sentence", 63.462),
        ("distinct2", 100),
        ("cider", 263.111),
        ("length", 4.5),
    ],
)
def test_the_worked_fixture(name, expected):
    assert measure(name, FIXTURE).value == pytest.approx(expected, abs=1e-3)


def test_bleu_equals_nltk(mismatched):
    for samples in (mismatched, text_samples(["a x b"], ["a b c d"]), text_samples(["x y"], ["a b"])):
        references = [[words(sample.reference)] for sample in samples]
        expected = corpus_bleu(references, [words(sample.response) for sample in samples], **BLEU_2)
        assert measure("bleu2", samples).value == pytest.approx(100 * expected)
        each = [sentence_bleu([sample.reference.split()], sample.response.split(), **BLEU_2) for sample in samples]
        assert measure("bleu2/sentence", samples).value == pytest.approx(100 * fmean(each))


@pytest.mark.parametrize("order", [1, 3, 4])
def test_the_other_orders_of_bleu_equal_nltk(mismatched, order):
    for samples in (mismatched, FIXTURE, text_samples(["a x b"], ["a b c d"]), text_samples(["x y"], ["a b"])):
        references, replies = [[words(each.reference)] for each in samples], [words(each.response) for each in samples]
        expected = corpus_bleu(references, replies, **BLEU_2 | {"weights": [1 / order] * order})
        assert measure(f"bleu{order}", samples).value == pytest.approx(100 * expected)


def test_sentence_rouge_equals_rouge_score(mismatched):
    oracle = RougeScorer(["rougeL"])
    each = [oracle.score(sample.reference, sample.response)["rougeL"].fmeasure for sample in mismatched]
    assert measure("rouge_l/sentence", mismatched).value == pytest.approx(100 * fmean(each))


def test_several_references_count_as_in_nltk_and_rouge_score():
    replies, gold = ["a b c d", "e f"], [["a b x", "b c d y", "z"], ["e f g"]]
    samples = text_samples(replies, ["a b x", "e f g"])
    samples[0] = replace(samples[0], other_references=("b c d y", "z"))
    bleu = corpus_bleu([list(map(words, each)) for each in gold], list(map(words, replies)), **BLEU_2)
    rouge = [each["rougeL"].fmeasure for each in map(RougeScorer(["rougeL"]).score_multi, gold, replies)]
    assert measure("bleu2", samples).value == pytest.approx(100 * bleu)
    assert measure("rouge_l/sentence", samples).value == pytest.approx(100 * fmean(rouge))


@pytest.mark.parametrize(
    ("language", "convention", "text", "expected"),
    [
        ("en", "esconv", "It\u2019s OK. Go!", ["it|'s|ok|.|go|!", "It's|OK.|Go!", "it|s|ok|go", "It's|OK.|Go!"]),
        ("de", "esconv", "Schön, Ja!", ["schön|,|ja|!", "Schön,|Ja!", "schön|ja", "Schön,|Ja!"]),
        ("zh", "esconv", "你好 OK。", ["你|好|ok|.", "你|好|OK|.", "你|好|ok", "你|好|ok"]),
        ("zh", "spaces", "你好 OK 。", ["你好|ok|.", "你好|OK|.", "你|好|ok", "你好|OK|."]),
    ],
)
def test_the_tokens_of_each_language_and_use(language, convention, text, expected):
    found = tokenisers(language, convention)
    uses = (found.words, found.spaced, found.alphanumeric, found.length)
    assert ["|".join(each.split(text)) for each in uses] == expected


@pytest.mark.parametrize("name", ["bleu2", "bleu2/sentence", "rouge_l", "rouge_l/sentence", "cider", "distinct2"])
def test_empty_replies_stay_in_and_score_zero(name):
    found = measure(name, text_samples(["", ""], ["One thing.", "?"]))
    assert (found.value, found.turns) == (0, 2)


def test_cider_is_undefined_for_one_example_and_ignores_order(mismatched):
    assert measure("cider", FIXTURE[:1]).value is None
    assert measure("cider", FIXTURE[:1] * 2).value is None
    assert measure("cider", mismatched[::-1]).value == pytest.approx(measure("cider", mismatched).value)


def test_distinct_bigrams_are_pooled_and_never_cross_replies():
    samples = text_samples(["a b c", "a b", "c", "b c d"], ["x"] * 4, dialogues=[0, 0, 1, 1])
    assert measure("distinct2", samples).value == pytest.approx(100 * 3 / 5)
    assert measure("distinct1", samples).value == pytest.approx(100 * 4 / 9)
    own = statistic_of("distinct2", samples).counts[:, 0]
    assert [own[:2].sum(), own[2:].sum()] == [1, 1], "'a b' and 'c d' belong to one dialogue, and 'b c' to both"


@pytest.mark.corpus
def test_the_published_misc_scores_are_reproduced_from_the_authors_tokens(cli, data_dir):
    outputs = data_dir / "model_outputs/esconv_misc/tokenised_with_scores.jsonl"
    if not outputs.exists():
        pytest.skip("needs the published MISC outputs")
    metrics = cli("score --json --set score.tokenizer=spaces", outputs).json["metrics"]
    assert metrics["bleu2"]["value"] == pytest.approx(7.204, abs=0.0005)
    assert metrics["rouge_l"]["value"] == pytest.approx(17.94, abs=0.01)
    assert metrics["cider"]["value"] == pytest.approx(22.2, abs=0.05)
    assert metrics["distinct2"]["value"] == pytest.approx(17.32, abs=0.005)
