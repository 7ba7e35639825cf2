"""Outputs are read whole in the layouts in which they are published, or refused with the cause."""

from pathlib import Path

import pytest
from nltk.translate.bleu_score import SmoothingFunction, corpus_bleu
from rouge_score.rouge_scorer import RougeScorer

from harness.core.errors import DataError
from tests.support.helpers import read_lines, write_lines
from tests.support.outputs import ALSO, GOLD, PAIRS, POSTS, SAID, pairs, read, records, save


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


def values(result):
    return {name: metric["value"] for name, metric in result["metrics"].items()}


LAYOUTS = {
    "the ESConv authors'": {"gen.json": records(sample_id=[0, 0], post=POSTS, response=GOLD, generation=SAID)},
    "Alpaca's, answered": {"a.csv": records(instruction=POSTS, output=GOLD, model_output=SAID)},
    "LLaMA-Factory's": {"a.jsonl": records(prompt=POSTS, predict=SAID, label=GOLD)},
    "lm-eval's": {"a.jsonl": records(doc_id=[0, 1], target=GOLD, filtered_resps=[[each] for each in SAID])},
    "a class called label": {"a.jsonl": records(response=GOLD, generated_text=SAID, label=[3, 1])},
    "a copy of the gold": {"a.jsonl": records(response=GOLD, reference=GOLD, generation=SAID)},
    "a goal called target": {"a.jsonl": records(response=SAID, reference=GOLD, target=["bread", "soda"])},
    "Parquet": {"a.parquet": records(pred=SAID, references=[[each] for each in GOLD])},
    "JSON lines as text": {"a.txt": records(hyp=SAID, ref=GOLD)},
    "columns among scores": {"a.json": {"predictions": SAID, "references": GOLD, "bleu": 0.2}},
    "wrapped": {"a.json": {"model": "x", "results": records(prediction=SAID, ground_truth=GOLD)}},
    "messages": {"a.json": records(completion=[[{"role": "assistant", "content": each}] for each in SAID], gold=GOLD)},
    "lists of words": {"a.jsonl": records(hyp=map(str.split, SAID), refs=[[each.split()] for each in GOLD])},
    "parallel text": {"hyp.txt": lines(SAID), "ref.txt": lines(GOLD)},
    "other line ends": {"test.out": "\ufeff" + "\r\n".join(SAID), "test.tgt": lines(GOLD) + "\n\n"},
    "parallel JSON": {"hyp.json": SAID, "ref.json": GOLD},
    "one column each": {"hyp.csv": records(prediction=SAID), "ref.csv": records(response=GOLD)},
    "one column under a title": {"hyp.csv": "Our run\n\nprediction\n" + lines(SAID), "ref.txt": lines(GOLD)},
    "by id": {"hyp.json": {"t1": SAID[0], "t2": SAID[1]}, "ref.jsonl": records(id=["t2", "t1"], target=GOLD[::-1])},
    "empty lines in both": {"hyp.txt": "\n\n".join(SAID), "ref.txt": "\n\n".join(GOLD)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_pairs(layout):
    assert pairs(read(LAYOUTS[layout])) == PAIRS


def test_the_command_scores_the_generation_and_says_what_it_read(cli):
    clean = cli("score --json", save("clean.jsonl", records(response=SAID, reference=GOLD))).json
    found = cli("score --json", save(*next(iter(LAYOUTS["the ESConv authors'"].items())))).json
    assert values(found) == values(clean) != {}
    assert found["dialogues"] == 1
    assert "the response is 'generation'; the reference is 'response'" in found["notes"][0]
    assert found["notes"][1].endswith("not read: post.")
    parallel = cli("score --json --out run", save("hyp.txt", lines(SAID)), "--references", save("ref.txt", lines(GOLD)))
    assert values(parallel.json) == values(clean)
    save("ref.txt", lines(ALSO))
    assert "holds a run with other settings" in cli("score hyp.txt --references ref.txt --out run").err


def test_empty_lines_shift_no_pair_and_are_counted():
    found = read({"hyp.txt": lines(["", "A\u2028B", "Lost?", SAID[1]]), "ref.txt": lines([GOLD[0], "C", "", GOLD[1]])})
    assert pairs(found) == [("", GOLD[0]), ("A\u2028B", "C"), PAIRS[1]]
    assert found.notes == ["1 of the 4 rows have an empty reference, and are left out."]
    one_column = read({"hyp.csv": records(response=["", SAID[1]]), "ref.json": GOLD})
    assert pairs(one_column) == [("", GOLD[0]), PAIRS[1]]


BOTH = list(map(list, zip(GOLD, ALSO, strict=True)))


@pytest.mark.parametrize(
    "files",
    [
        {"a.jsonl": records(response=SAID, references=BOTH)},
        {"a.csv": records(response=SAID, reference=BOTH)},
        {"a.csv": records(response=SAID, ref_1=GOLD, ref_2=ALSO, ref_3=["", ""])},
        {"hyp.txt": lines(SAID), "ref0.txt": lines(GOLD), "ref1.txt": lines(ALSO)},
        {"hyp.json": SAID, "refs.json": BOTH},
    ],
)
def test_several_references_are_all_read(files):
    assert pairs(read(files)) == list(zip(SAID, GOLD, ALSO, strict=True))


def test_several_references_score_as_in_nltk_and_rouge_score_and_are_stored(cli):
    said, gold = ["a b c d", "e f g"], [["a b x y z w", "q c d"], ["x e f g", "y", "e f z z z"]]
    found = cli("score --json --out run", save("a.jsonl", records(response=said, references=gold))).json
    words = [[each.split() for each in row] for row in gold]
    bleu = corpus_bleu(words, list(map(str.split, said)), (0.5, 0.5), SmoothingFunction().method3)
    rouge = [RougeScorer(["rougeL"]).score_multi(*pair)["rougeL"].fmeasure for pair in zip(gold, said, strict=True)]
    assert values(found)["bleu2"] == pytest.approx(100 * bleu)
    assert values(found)["rouge_l/sentence"] == pytest.approx(50 * sum(rouge))
    assert cli("score run --json").json == found
    cli("score --out first", save("b.jsonl", records(response=said, reference=[each[0] for each in gold])))
    assert "not on the same examples" in cli("compare run first").err


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"hyp.txt": lines(SAID), "ref.txt": lines(GOLD * 2)}, "hyp.txt has 2 entries and ref.txt has 4"),
        ({"hyp.txt": lines(SAID)}, "parallel file of them with --references"),
        ({"hyp.txt": "1\tYes.\n2\tNo.\n", "ref.txt": lines(GOLD)}, "a tab in every line"),
        ({"a.json": {"predictions": SAID, "references": GOLD * 2}}, "2 in 'predictions', 4 in 'references'"),
        ({"a.jsonl": records(generations=BOTH, reference=GOLD)}, "has 2 replies"),
        ({"a.jsonl": records(response=ALSO, generation=SAID, reference=GOLD)}, "could be the response"),
        ({"a.jsonl": records(response=ALSO, generation=SAID, label=GOLD)}, "could be the reference"),
        ({"a.jsonl": records(response=GOLD, mine=SAID)}, "among response, mine, name both sides"),
        ({"a.jsonl": records(id=[1, 2], pred=SAID), "b.jsonl": records(id=[1, 3], ref=GOLD)}, "has no id '2'"),
        ({"a.csv": records(dialogue="ab", pred=SAID), "b.csv": records(dialogue="ba", ref=GOLD)}, "the same order"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(files, message):
    with pytest.raises(DataError, match=message):
        read(files)


def test_columns_are_mapped_by_option():
    assert pairs(read({"a.csv": records(response=GOLD, mine=SAID)}, response="Mine")) == PAIRS
    assert pairs(read({"a.csv": records(left=GOLD, right=SAID)}, response="right", reference="left")) == PAIRS
    nested = records(response=[{"choices": [{"text": "No."}, {"text": each}]} for each in SAID], gold=GOLD)
    assert pairs(read({"a.jsonl": nested}, response="response.choices.1.text")) == PAIRS
    found = read({"a.jsonl": records(id=[7, 7], response=SAID, reference=GOLD)}, dialogue="id")
    assert {each.example.turn.dialogue for each in found.items} == {"7"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--column response=response --column reference=response", "must differ"),
        ("--column response=response", "has no references"),
        ("--column reference=generation --column response=post --column mine=x", "Unknown column 'mine'"),
        ("--column response=typo", "Its headings are: post, response, generation"),
        ("--column dialogue=typo", "no heading 'typo'"),
        ("--references gen.json", "names gen.json itself"),
    ],
)
def test_no_option_scores_a_column_against_itself_or_is_ignored(cli, flags, message):
    save("gen.json", records(post=POSTS, response=GOLD, generation=SAID))
    outcome = cli(f"score gen.json {flags}")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err


def test_repeated_rows_and_copied_references_are_pointed_out():
    found = read({"a.jsonl": records(response=GOLD, reference=GOLD) * 2})
    assert len(found.items) == 4
    assert [note[:21] for note in found.notes] == ["2 rows repeat an earl", "Every reply equals it"]


@pytest.mark.parametrize(
    "wrapping",
    [
        "<think>The person is in a hurry, so I will be brief and practical here.</think>\n\n{}",
        "<|channel|>analysis<|message|>Be brief.<|end|><|start|>assistant<|channel|>final<|message|>{}<|return|>",
        "</s><s>{}</s><pad><pad>",
    ],
)
def test_thoughts_and_markers_are_not_scored(cli, wrapping):
    path = save("a.jsonl", records(response=map(wrapping.format, GOLD), reference=GOLD))
    assert values(cli("score --json", path).json)["bleu2"] == pytest.approx(100)


def test_an_unclosed_thought_is_an_empty_reply_and_a_references_thought_is_dropped(cli):
    path = save("a.jsonl", records(predict=["<think>Hm, so", GOLD[1]], label=[f"<think>\n</think>{x}" for x in GOLD]))
    found = cli("score --json", path).json
    assert (values(found)["rouge_l"], found["flags"]["unclosed_reasoning"]) == (pytest.approx(50), 1)


@pytest.mark.parametrize("garbage", ["I would pick number {} here", "{}"])
def test_garbage_labels_are_invalid_and_no_class(cli, garbage):
    gold = ["Question", "Inform"] * 20
    said = [garbage.format(1), garbage.format(2), *gold[2:]]
    path = save("a.jsonl", records(response=["Yes."] * 40, reference=GOLD * 20, strategy=said, gold_strategy=gold))
    found = cli("score --json", path).json
    assert values(found)["macro_f1"] == pytest.approx(100 * 2 * 19 / 39)
    assert (values(found)["accuracy"], found["flags"]["invalid_strategy"]) == (95, 2)


def test_strategies_come_from_a_parallel_file_or_stand_beside_the_predicted(cli):
    labels = [{"ref strategy": "[Question]", "hyp strategy": each} for each in ("[Question]", "[Others]")]
    flags = ["--references", save("ref.json", GOLD), "--strategies", save("labels.json", labels)]
    assert values(cli("score --json --task sample", save("hyp.json", SAID), *flags).json)["accuracy"] == 50
    beside = records(generation=SAID, response=GOLD, strategy="AB", pred_strategy="AA")
    assert values(cli("score --json", save("a.csv", beside)).json)["accuracy"] == 50


@pytest.fixture
def export(cli):
    Path("chat.csv").write_text(
        "dialogue,speaker,text,description\n1,user,My bread did not rise.,Guests come at six.\n"
        "1,agent,That is a lot of pressure.,\n1,agent,How much time do you have?,\n"
        "1,user,About two hours.,\n1,agent,You could make a flat loaf.,\n"
    )

    def answered(flags=""):
        assert cli(f"data export chat.csv --out turns.jsonl {flags}").status == 0
        return [line | {"response": line["reference"]} for line in read_lines("turns.jsonl")]

    return answered


@pytest.mark.parametrize(
    ("setting", "kept", "field"),
    [
        ("task.merge=true", slice(None), "reference"),
        ("task.merge=true", slice(1, None), "history"),
        ("task.background=none", slice(None), "description"),
    ],
)
def test_an_export_under_other_settings_is_refused_with_advice_that_works(cli, export, setting, kept, field):
    path = save("mine.csv", export(f"--set {setting}")[kept])
    refused = cli("score --task chat.csv", path)
    assert (refused.status, f"the {field} of turn" in refused.err, f"--set {setting}" in refused.err) == (2, True, True)
    assert values(cli(f"score --task chat.csv --json --set {setting}", path).json)["rouge_l"] == pytest.approx(100)


@pytest.mark.parametrize("field", ["reference", "dialogue", "user_emotion", "gold_strategy", "goal"])
def test_any_field_that_disagrees_with_the_task_is_named(cli, export, field):
    first, *rest = export()
    refused = cli("score --task chat.csv", save("mine.jsonl", [*rest, first | {field: "Another"}]))
    assert (refused.status, f"line 3: the {field} of turn" in refused.err) == (2, True)


@pytest.mark.parametrize("generation", ["", "Question: why?"])
def test_the_gold_reply_is_never_scored_in_place_of_an_odd_generation(cli, generation):
    cli("data export sample --limit 4 --out turns.jsonl")
    rows = [{"id": x["id"], "response": x["reference"], "generation": generation} for x in read_lines("turns.jsonl")]
    assert values(cli("score --task sample --json", save("a.jsonl", rows)).json)["length"] == len(generation.split())


def test_merged_turns_are_recognised_by_their_ids_alone(cli, export):
    path = save(
        "mine.jsonl", [{key: line[key] for key in ("id", "response")} for line in export("--set task.merge=true")]
    )
    assert "--set task.merge=true" in cli("score --task chat.csv", path).err
    assert values(cli("score --task chat.csv --json --set task.merge=true", path).json)["rouge_l"] == pytest.approx(100)
    assert cli("score --task chat.csv --set task.turns=replies", path).status == 0


def test_scores_of_an_earlier_reading_are_not_mixed_with_new_ones(cli):
    cli("score --out run", save("a.jsonl", records(response=[f"<think>So.</think>{x}" for x in SAID], reference=GOLD)))
    stored = [line | {"response": "<think>So.</think>" + line["response"]} for line in read_lines("run/samples.jsonl")]
    write_lines(Path("run/samples.jsonl"), stored)
    assert "Choose another --out" in cli("score a.jsonl --out run").err
    assert read_lines("run/samples.jsonl") == stored


def test_lines_are_paired_with_an_export_and_join_its_task(cli, export):
    path = save("hyp.txt", lines(line["response"] for line in export()))
    found = cli("score --task chat.csv --references turns.jsonl --json", path).json
    assert (values(found)["rouge_l"], "previous" in found["floors"]) == (pytest.approx(100), True)


@pytest.mark.slow
@pytest.mark.corpus
def test_the_published_misc_files_are_read_as_they_are(cli, data_dir):
    folder = data_dir / "model_outputs/esconv_misc"
    if not folder.exists():
        pytest.skip("needs the published MISC outputs")
    flags = ["--references", folder / "ref_strategy.json", "--strategies", folder / "strategy_record.json"]
    found = cli("score --json", folder / "hyp_strategy.json", *flags).json
    assert (found["examples"], values(found)["accuracy"]) == (1764, pytest.approx(100 * 538 / 1764))
