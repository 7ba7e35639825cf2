"""Corpora and outputs as real exports and scripts leave them. The dialogues are model-written."""

import gc
import json

import pytest

from harness import DataError
from tests.support import outputs
from tests.support.corpora import (
    A1,
    A2,
    BAD,
    TEXTS,
    U1,
    U2,
    WHOLE,
    as_csv,
    as_parquet,
    caveat,
    chat,
    jsonl,
    read,
)
from tests.support.outputs import ALSO, GOLD, PAIRS, POSTS, SAID, pairs, records

REFERENCES = {"ref.txt": "\n".join(GOLD)}


def rows(*texts, **more):
    return [{"dialogue_id": "1"} | said | more for said in chat(*texts)]


@pytest.mark.parametrize("save", [jsonl, as_parquet, as_csv])
def test_json_lines_that_the_hub_serves_as_a_column_of_texts(save):
    line = {"text": json.dumps({"situation": "A dinner is going wrong.", "dialog": chat(*TEXTS)})}
    assert read(save(line)) == WHOLE


def test_an_annotator_who_labelled_part_of_a_dialogue_adds_no_turns():
    path = as_csv(*rows(U1, A1, annotator="p"), *rows(*TEXTS, annotator="q"))
    assert read(path) == WHOLE
    assert "were read once: 2" in caveat(path)


@pytest.mark.parametrize("stamp", ["2024-03-01T10:0{}:00Z", "170928720{}"])
def test_a_log_that_runs_from_the_newest_message_is_turned_round(stamp):
    log = [row | {"timestamp": stamp.format(at)} for at, row in enumerate(rows(*TEXTS))]
    assert read(as_csv(*log)) == read(as_csv(*log[::-1])) == WHOLE
    assert "timestamps run backwards" in caveat("a.csv")


@pytest.mark.parametrize(
    "reply",
    [
        f"Ask about time.\n</think>\n\n{A1}",
        f"<|begin_of_thought|>Ask about time.<|end_of_thought|><|begin_of_solution|>{A1}<|end_of_solution|>",
        f"{A1}<|im_end|>",
    ],
)
def test_a_reference_loses_the_thoughts_and_markers_that_an_answer_would(reply):
    assert read(jsonl({"messages": chat(U1, reply)})) == [[U1, A1]]


def test_a_reference_may_speak_of_a_marker():
    reply = "You can put that in the <think> tag, and close it with </think> at the end."
    assert read(jsonl({"messages": chat(U1, reply)})) == [[U1, reply]]


def test_a_call_that_is_written_in_a_transcript_is_no_reference():
    text = f'USER: {U1}\nASSISTANT: <functioncall> {{"name": "clock"}}\nFUNCTION RESPONSE: 4 pm\nASSISTANT: {A1}'
    assert read(jsonl({"chat": text})) == [[U1, '[Tool call: {"name": "clock"}]', "[Tool result: 4 pm]", A1]]


def test_a_reply_that_goes_on_from_a_transcript_loses_its_speakers_name():
    assert read(jsonl({"history": [f"User: {U1}"], "response": f"Assistant: {A1}"})) == [[U1, A1]]


def test_a_reply_is_marked_bad_in_words_or_on_its_own_message():
    assert read(as_csv(*records(prompt=[U1, U2], completion=[A1, BAD], label=["Good", "Bad"]))) == [[U1, A1]]
    said = chat(U1, BAD, U2, A2)
    for bad, options in ((False, {}), (0, {"columns": {"label": "label"}})):
        said[1]["label"] = bad
        assert read(jsonl({"messages": said}), **options) == [[U1, BAD, U2, A2]]
    assert len(read("a.jsonl")) == 2  # a 0 may be a class


def test_an_id_beside_a_session_is_the_rows_and_one_that_repeats_is_not_a_messages():
    assert read(as_csv(*records(id="12", session_id="ss", question=[U1, U2], answer=[A1, A2]))) == WHOLE
    path = jsonl(*({"id": at // 2} | said for at, said in enumerate(chat(*TEXTS))))
    with pytest.raises(DataError, match="no 'dialogue_id' column"):
        read(path)
    assert read(path, columns={"dialogue_id": "id"}) == [[U1, A1], [U2, A2]]


@pytest.mark.parametrize(
    "decoded",
    [
        "{0} {1}",
        "<|im_start|>system\nBe kind.<|im_end|>\n<|im_start|>user\n{0}<|im_end|>\n<|im_start|>assistant\n{1}<|im_end|>",
        "system\nBe kind.\nuser\n{0}\nassistant\n{1}",
        "user\n\n{0}assistant\n\n{1}",
        "<bos><start_of_turn>user\n{0}<end_of_turn>\n<start_of_turn>model\n{1}<end_of_turn>",
        "<s>[INST] Hello [/INST] Hi.</s>[INST] {0} [/INST] {1}</s>",
        "<|endoftext|><|endoftext|>{1}<|endoftext|>",
        "[CLS] {1} [SEP] [PAD]",
        "__start__ {1} __end__ __null__",
    ],
)
def test_a_whole_decoded_sequence_is_scored_by_its_reply(decoded):
    said = list(map(decoded.format, POSTS, SAID))
    assert pairs(outputs.read({"a.jsonl": records(prompt=POSTS, generated_text=said, reference=GOLD)})) == PAIRS


def test_a_parrot_keeps_its_words_and_a_prompt_that_cannot_be_found_is_refused():
    found = outputs.read({"a.jsonl": records(prompt=POSTS, response=POSTS, reference=GOLD)})
    assert [each.reply.response for each in found.items] == POSTS
    said = ["Hi. Hello.", "Bye. See you.", "It's late. So it is."]
    with pytest.raises(DataError, match="line 3: most replies open with their 'input'"):
        outputs.read({"a.jsonl": records(input=["Hi.", "Bye.", "It 's late."], response=said, reference=said)})


@pytest.mark.parametrize(
    "columns",
    [
        {"generated_text": list(map(chat, POSTS, SAID))},
        {"response": [[{"type": "text", "text": text}] for text in SAID]},
        {"response": GOLD, "output": SAID},
    ],
)
def test_the_reply_is_found_in_a_chat_in_parts_and_beside_a_copy_of_the_reference(columns):
    assert pairs(outputs.read({"a.jsonl": records(**columns, reference=GOLD)})) == PAIRS


def test_a_nested_reply_is_refused_with_the_way_to_it():
    files = {"a.jsonl": records(response=[{"text": text, "tokens": 5} for text in SAID], reference=GOLD)}
    with pytest.raises(DataError, match=r"holds: text, tokens\..*response=response\.FIELD"):
        outputs.read(files)
    assert pairs(outputs.read(files, response="response.text")) == PAIRS


@pytest.mark.parametrize("table", [",response\n0,{}\n1,{}\n", "response;\n{};\n{};checked\n"])
def test_columns_without_a_heading_are_no_part_of_the_reply(table):
    assert pairs(outputs.read({"a.csv": table.format(*SAID)} | REFERENCES)) == PAIRS


@pytest.mark.parametrize("table", ["response\nHello.\n#NAME?\n", ",response\n0,Hello.\n1,#NAME?\n"])
def test_a_spreadsheets_error_is_no_reply_in_a_file_of_one_column(table):
    with pytest.raises(DataError, match="line 3: the response is the spreadsheet error #NAME"):
        outputs.read({"a.csv": table} | REFERENCES)


def test_a_row_is_not_taken_for_the_header_where_the_text_has_an_unknown_heading():
    speakers, labels = ["user", "assistant"] * 2, ["", "Question"] * 2
    path = as_csv(*records(dialogue_id="dddd", speaker=speakers, sentence=TEXTS, strategy=labels))
    with pytest.raises(DataError, match=r"no 'text' column\. Its headings are: dialogue_id, speaker, sentence"):
        read(path)
    assert read(path, columns={"text": "sentence"}) == WHOLE


def test_a_lone_unknown_heading_is_the_one_listed():
    with pytest.raises(DataError, match=r"Its headings are: text\."):
        outputs.read({"a.csv": 'text\nHello.\n"Well, no."\n'} | REFERENCES)


def test_classes_under_label_are_no_references():
    with pytest.raises(DataError, match="has no references"):
        outputs.read({"a.jsonl": records(response=SAID * 2, label=["Question", "Providing Suggestions"] * 2)})


def test_only_some_cells_may_list_several_references():
    found = outputs.read({"a.csv": records(response=SAID, reference=[GOLD[0], str([GOLD[1], ALSO[1]])])})
    assert pairs(found) == [PAIRS[0], (*PAIRS[1], ALSO[1])]


def test_files_in_different_orders_are_not_paired_by_position():
    files = {"a.jsonl": records(prompt=POSTS, response=SAID)[::-1], "b.jsonl": records(prompt=POSTS, reference=GOLD)}
    with pytest.raises(DataError, match="--column id=prompt"):
        outputs.read(files)
    assert pairs(outputs.read(files, id="prompt")) == PAIRS[::-1]
    batch = {"a.jsonl": records(custom_id=["request-1", "request-0"], response=SAID)} | REFERENCES
    with pytest.raises(DataError, match="not in the order of its 'custom_id'"):
        outputs.read(batch)
    assert pairs(outputs.read(batch, id="none")) == PAIRS


def test_the_garbage_collector_is_on_again_after_a_refusal():
    with pytest.raises(DataError):
        read(jsonl({"nothing": "known"}))
    assert gc.isenabled()


def test_several_systems_replies_to_the_same_turns_are_not_averaged():
    with pytest.raises(DataError, match="for each 'Model': a, b"):
        outputs.read({"a.csv": records(Model="aabb", response=SAID + ALSO, reference=GOLD * 2)})
    assert pairs(outputs.read({"a.csv": records(Model="ab", response=SAID, reference=GOLD)})) == PAIRS
