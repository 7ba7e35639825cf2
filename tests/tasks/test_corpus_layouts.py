"""The layouts in which chat corpora are published, and how exports pack them. The dialogues are model-written."""

import json
from pathlib import Path

import pytest

from harness import DataError
from harness.data.reading import workbook
from tests.support.corpora import (
    A1,
    A2,
    A3,
    BAD,
    GOAL,
    TEXTS,
    U1,
    U2,
    U3,
    WHOLE,
    as_csv,
    as_parquet,
    caveat,
    chat,
    jsonl,
    read,
    save,
)
from tests.support.helpers import load_task


def sharegpt(*texts):
    return chat(*texts, role="from", text="value", names=("human", "gpt"))


def as_json(value):
    Path("a.json").write_text(json.dumps(value, indent=1))
    return "a.json"


HH = f"\n\nHuman: {U1}\n\nAssistant: {A1}\n\nHuman: {U2}\n\nAssistant:"
ANSWER = {"role": "assistant", "content": A2}
RECORDS = {
    "messages": {"messages": chat(*TEXTS)},
    "ShareGPT": {"conversations": sharegpt(*TEXTS)},
    "LMSYS": {"conversation_id": "x", "conversation": chat(*TEXTS), "turn": 2},
    "UltraChat with a copy of the prompt": {"prompt": U1, "messages": chat(*TEXTS)},
    "UltraChat's texts": {"id": "x", "data": TEXTS},
    "Gemini": {"contents": chat(*([{"text": each}] for each in TEXTS), text="parts", names=("user", "model"))},
    "exchanges": {"conversation": [{"human": U1, "assistant": A1}, {"human": U2, "assistant": A2}]},
    "XTuner": {"conversation": [{"input": U1, "output": A1}, {"input": U2, "output": A2}]},
    "pairs of name and text": {"dialog": [["user", U1], ["bot", A1], ["user", U2], ["bot", A2]]},
    "named texts": {"dialogue": [f"User: {U1}", f"Bot: {A1}", f"User: {U2}", f"Bot: {A2}"]},
    "lists of speakers and texts": {"id": "x", "speaker": ["usr", "sys"] * 2, "text": TEXTS},
    "a struct of lists": {"turns": {"speaker": ["USER", "SYSTEM"] * 2, "utterance": TEXTS}},
    "Alpaca": {"instruction": "About two hours,", "input": U2[17:], "output": A2, "history": [[U1, A1]]},
    "a history of messages": {"query": U2, "response": A2, "history": chat(U1, A1)},
    "a history that ends in the prompt": {"history": chat(U1, A1, U2), "prompt": U2, "response": A2},
    "a context of texts": {"context": [U1, A1, U2], "response": A2},
    "a context with marks": {"context": f"{U1} __eou__ {A1} __eou__ {U2} __eou__", "response": A2},
    "TRL's completion": {"prompt": chat(U1, A1, U2), "completion": [ANSWER]},
    "messages and a response": {"messages": chat(U1, A1, U2), "response": A2},
    "ShareGPT's pair": {"conversations": sharegpt(U1, A1, U2), "chosen": sharegpt("", A2)[1], "rejected": BAD},
    "UltraFeedback": {"prompt": U1, "chosen": chat(*TEXTS), "rejected": chat(U1, A1, U2, BAD)},
    "a pair beside its messages": {"messages": chat(*TEXTS), "chosen": chat(*TEXTS), "rejected": chat(U1, BAD)},
    "OpenAI's pair": {
        "input": {"messages": chat(U1, A1, U2)},
        "preferred_output": [ANSWER],
        "non_preferred_output": [ANSWER | {"content": BAD}],
    },
    "HH": {"chosen": f"{HH} {A2}", "rejected": f"{HH} {BAD}"},
    "HH with a prompt": {"prompt": HH, "chosen": f" {A2}", "rejected": f" {BAD}"},
    "Guanaco": {"text": f"### Human: {U1}### Assistant: {A1}### Human: {U2}### Assistant: {A2}"},
    "ChatML": {"text": "".join(f"<|im_start|>{each['role']}\n{each['content']}<|im_end|>\n" for each in chat(*TEXTS))},
    "Llama 2": {"text": f"<s>[INST] {U1} [/INST] {A1} </s><s>[INST] {U2} [/INST] {A2} </s>"},
    "lines": {"id": "x", "transcript": f"Client: {U1}\nTherapist: {A1}\nClient: {U2}\nTherapist: {A2}"},
}


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_each_layout_is_read_whole_however_it_is_packed(record):
    packings = {
        "JSON lines": lambda: jsonl(record),
        "JSON lines in .txt": lambda: jsonl(record, name="a.txt"),
        "Parquet": lambda: as_parquet(record),
        "JSON in a cell": lambda: as_csv(record),
        "Python in a cell": lambda: as_csv(record, spell=repr),
        "JSON in a field": lambda: jsonl({k: v if isinstance(v, str) else json.dumps(v) for k, v in record.items()}),
        "a wrapping key": lambda: as_json({"version": 1, "data": [record]}),
        "a split's key": lambda: as_json({"test": [record]}),
        "an id's key": lambda: as_json({"first": record}),
    }
    assert {name: read(pack()) for name, pack in packings.items()} == dict.fromkeys(packings, WHOLE)


ROWS = [{"dialogue_id": id, **said} for id, texts in (("a", TEXTS), ("b", [U3, A3])) for said in chat(*texts)]
CHATS = [{"messages": chat(*TEXTS)}, {"messages": chat(U3, A3)}]
EXCHANGES = [
    {"conversation_id": id, "prompt": asked, "response": said}
    for id, asked, said in (("a", U1, A1), ("a", U2, A2), ("b", U3, A3))
]


@pytest.mark.parametrize("records", [ROWS, CHATS, EXCHANGES], ids=["utterances", "chats", "exchanges"])
def test_a_table_that_is_stored_by_column_or_under_a_key(records):
    columns = {name: [each[name] for each in records] for name in records[0]}
    for value in (
        records,
        columns,
        {name: dict(enumerate(cells)) for name, cells in columns.items()},
        {"columns": list(columns), "data": [list(each.values()) for each in records]},
        {"rows": [{"row_idx": at, "row": each} for at, each in enumerate(records)]},
        {"meta": {"name": "x"}, "export": {"items": records}},
        {"data": records},
    ):
        assert read(as_json(value)) == [*WHOLE, [U3, A3]], value
    assert read(as_parquet(*records)) == read(as_csv(*records)) == [*WHOLE, [U3, A3]]


def test_bare_lists_of_messages():
    assert read(as_json(chat(U1, A1))) == [[U1, A1]]
    assert read(jsonl(chat(*TEXTS), chat(U3, A3))) == read(as_json([chat(*TEXTS), chat(U3, A3)])) == [*WHOLE, [U3, A3]]
    with pytest.raises(DataError, match=r"no 'dialogue_id' column\. Its headings are: role, content, call"):
        read(as_json([each | {"call": at // 2} for at, each in enumerate(chat(*TEXTS))]))
    assert read("a.json", columns={"dialogue_id": "call"}) == [[U1, A1], [U2, A2]]


def test_lists_as_numpy_prints_them_into_a_csv_file():
    messages = "[" + "\n ".join(map(repr, chat(U3, A3))) + "]"
    assert read(save("a.csv", [["messages"], [messages]])) == [[U3, A3]]
    assert read(save("a.csv", [["dialog", "act"], [f"[{U3!r}\n {A3!r}]", "[2 1]"]])) == [[U3, A3]]
    labelled = load_task("a.csv", columns={"strategy": "act"})
    assert [each.strategy for each in labelled.examples("test")] == ["1"]
    history = f"[array([{U1!r},\n {A1!r}], dtype=object)]"
    assert read(save("a.csv", [["history", "prompt", "reply"], [history, U2, A2]])) == WHOLE


@pytest.mark.parametrize(
    "record",
    [
        {"system": GOAL, "conversations": sharegpt(U1, A1)},
        {"system_prompt": GOAL, "question": U1, "response": A1},
        {"system": GOAL, "messages": [{"role": "system", "content": GOAL}, *chat(U1, A1)]},
        {"messages": [{"role": "developer", "content": GOAL}, *chat(U1, A1)]},
        {"systemInstruction": {"parts": [{"text": GOAL}]}, "contents": chat([U1], [A1], text="parts")},
        {"text": f"<s>[INST] <<SYS>>\n{GOAL}\n<</SYS>>\n\n{U1} [/INST] {A1}</s>"},
        {"instruction": GOAL, "input": f"User: {U1}\nAssistant:", "output": A1},
    ],
)
def test_instructions_become_the_goal(record):
    (example,) = load_task(str(jsonl(record))).examples("test")
    assert (example.turn.goal, example.turn.query, example.reference) == (GOAL, U1, A1)


CALL = {"name": "stock", "arguments": '{"item": "rye"}'}
ASKED, TOLD = {"role": "user", "content": U1}, {"role": "assistant", "content": A1}


@pytest.mark.parametrize(
    "between",
    [
        [
            {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": CALL}]},
            {"role": "tool", "content": "4", "tool_call_id": "c1"},
        ],
        [{"role": "assistant", "content": None, "function_call": CALL}, {"role": "function", "content": "4"}],
        [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "stock", "input": {"item": "rye"}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "4"}]},
        ],
        [TOLD | {"content": '<tool_call>\nstock {"item": "rye"}\n</tool_call>'}, {"role": "tool", "content": "4"}],
        [{"role": "function_call", "content": 'stock {"item": "rye"}'}, {"role": "observation", "content": "4"}],
        [
            {"type": "function_call", "call_id": "c", **CALL},
            {"type": "function_call_output", "call_id": "c", "output": "4"},
        ],
    ],
    ids=["OpenAI", "older OpenAI", "Anthropic", "Hermes", "ShareGPT", "Responses"],
)
def test_tools_stand_in_the_history_and_are_never_a_reference(between):
    path = jsonl({"messages": [ASKED, *between, TOLD]})
    assert (
        read(path) == read(path, turns="both") == [[U1, '[Tool call: stock {"item": "rye"}]', "[Tool result: 4]", A1]]
    )
    assert read(path, roles={"tool": "skip"}) == [[U1, A1]]
    assert "task.roles skips: 2" in caveat(path, roles={"tool": "skip"})


def test_a_later_system_message_is_hidden_from_earlier_turns():
    first, second = load_task(
        str(jsonl({"messages": [*chat(U1, A1), {"role": "system", "content": GOAL}, *chat(U2, A2)]}))
    ).examples("test")
    assert (GOAL in first.turn.transcript(), GOAL in second.turn.transcript()) == (False, True)


@pytest.mark.parametrize(
    "told",
    [
        {"content": [{"type": "reasoning", "value": "Ask about time."}, {"type": "text", "value": A1}]},
        {"content": [{"type": "thinking", "thinking": "Ask about time."}, {"type": "output_text", "text": A1}]},
        {"content": [{"text": "Ask about time.", "thought": True}, {"text": A1}]},
        {"content": A1, "reasoning_content": "Ask about time."},
        {"content": f"<think>\nAsk about time.\n</think>\n\n{A1}"},
    ],
)
def test_reasoning_is_left_out_of_the_reference_and_counted(told):
    path = jsonl({"messages": [{"role": "user", "content": [{"type": "text", "value": U1}]}, TOLD | told]})
    assert (read(path), caveat(path)) == ([[U1, A1]], "Passages of reasoning left out of replies: 1.")


def test_an_image_leaves_a_mark_and_a_reply_in_json_stays_text():
    answer = '[{"type": "loaf", "text": "rye"}]'
    asked = ASKED | {"content": [{"type": "image_url", "image_url": {"url": "x"}}, {"type": "text", "text": U1}]}
    assert read(jsonl({"messages": [asked, TOLD | {"content": answer}]})) == [[f"[image] {U1}", answer]]
    assert read(jsonl({"prompt": U1, "completion": answer})) == [[U1, answer]]


@pytest.mark.parametrize(
    ("annotation", "strategy"),
    [([{"sentence": A1, "label": ""}], None), ([{"strategy": "Ask"}, {"strategy": "Soothe"}], "Ask")],
)
def test_an_annotation_per_sentence(annotation, strategy):
    said = chat(U1, A1, names=("client", "counselor"))
    (example,) = load_task(str(jsonl({"messages": [each | {"annotation": annotation} for each in said]}))).examples(
        "test"
    )
    assert (example.reference, example.strategy) == (A1, strategy)


def test_preference_pairs_end_in_the_chosen_reply():
    pairs = [
        {"conversations": sharegpt(*texts[:-1]), "chosen": sharegpt(*texts)[-1], "rejected": sharegpt("", BAD)[1]}
        for texts in WHOLE
    ]
    assert read(as_json(pairs)) == [[U1, A1], *WHOLE]
    assert "preference pairs: 2" in caveat("a.json")
    assert "count each time: 1" in caveat("a.json")
    assert read("a.json", repeats="drop") == WHOLE


@pytest.mark.parametrize(
    "save_as",
    [
        lambda: jsonl({"messages": chat(U1, A1), "label": True}, {"messages": chat(U2, BAD), "label": False}),
        lambda: jsonl({"prompt": U1, "completion": A1, "kto_tag": 1}, {"prompt": U1, "completion": BAD, "kto_tag": 0}),
        lambda: save("a.csv", [["prompt", "completion", "label"], [U2, BAD, "FALSE"], [U1, A1, "TRUE"]]),
    ],
)
def test_a_reply_that_is_marked_bad_is_left_out_and_counted(save_as):
    assert read(save_as()) == [[U1, A1]]
    assert "marked bad, and were left out: 1." in caveat(save_as())


def test_a_bad_reply_is_no_reference_in_a_later_record_either():
    path = jsonl({"messages": chat(U1, BAD), "label": False}, {"messages": chat(U1, BAD, U2, A2), "label": True})
    assert read(path) == [[U1, BAD, U2, A2]]


def test_a_label_of_zero_is_ambiguous():
    path = jsonl({"messages": chat(U1, A1), "label": 1}, {"messages": chat(U2, A2), "label": 0})
    with pytest.raises(DataError, match=r"line 2 has the label 0.*task\.columns\.label=label.*label=none"):
        read(path)
    assert read(path, columns={"label": "label"}) == [[U1, A1]]
    assert read(path, columns={"label": "none"}) == [[U1, A1], [U2, A2]]


@pytest.mark.parametrize("mark", [{"weight": 0}, {"train": False}, {"loss": False}])
def test_a_reply_without_weight_is_only_history(mark):
    path = jsonl({"messages": [ASKED, TOLD | {"content": BAD} | mark, *chat(U2, A2)]})
    assert read(path) == read(path, merge=True) == [[U1, BAD, U2, A2]]
    assert "serve only as history: 1" in caveat(path)


def test_empty_messages_and_dialogues_and_unread_text_are_reported(cli):
    jsonl({"messages": []}, {"messages": [*chat(U1, A1), ASKED | {"content": " "}], "knowledge": U2, "votes": 3})
    said = cli("data show a.jsonl --json").json["notes"]
    assert said == [
        "Empty messages left out: 1. Dialogues without any message left out: 1. "
        "Fields with text that were not read: knowledge.",
        "Fields that were not read: votes.",
    ]
    assert "Empty messages left out: 1." in " ".join(
        cli("run --method previous --judge none --task a.jsonl").out.split()
    )


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_other_headings_are_listed_and_mapped(cli, name):
    save(name, [["Title"], ["transcript_id", "interlocutor", "utterance_text"], [1, "user", U1], [1, "bot", A1]])
    flags, headings = "", "transcript_id, interlocutor, utterance_text"
    for column, heading in (("text", "utterance_text"), ("speaker", "Interlocutor"), ("dialogue_id", "transcript_id")):
        outcome = cli(f"data export {name} {flags}")
        assert (outcome.status, f"no '{column}' column. Its headings are: {headings}." in outcome.err) == (2, True)
        flags += f" --set task.columns.{column}={heading}"
    assert json.loads(cli(f"data export {name} {flags}").out)["reference"] == A1
    assert (
        "no 'acts' for task.columns.strategy" in cli(f"data export {name} {flags} --set task.columns.strategy=acts").err
    )
    assert "'txt' is not a column" in cli(f"data export {name} --set task.columns.txt=x").err


def test_fields_of_json_are_mapped_too():
    path = jsonl({"story": chat(U1, A1, role="who", text="said")})
    assert read(path, columns={"messages": "story", "speaker": "who", "text": "said"}) == [[U1, A1]]
    path = jsonl({"post": U1, "response": BAD, "gold": A1})
    assert read(path, columns={"prompt": "post", "reply": "gold"}) == [[U1, A1]]


def test_parts_by_order_of_speaking():
    rows = [[1, "Odile", U1], [1, "Bram", A1], [2, "Bram", U2], [2, "Odile", A2]]
    path = save("a.csv", [["dialogue_id", "speaker", "text"], *rows])
    with pytest.raises(DataError, match=r"task\.first_speaker=user"):
        read(path)
    assert read(path, first_speaker="user") == [[U1, A1], [U2, A2]]
    path = jsonl({"dialogue": f"Ada: Hello.\nJun: {U1}\nJun: {U2}\nChair: Time!\nAda: {A2}"})
    with pytest.raises(DataError, match="'Chair' is this dialogue's third speaker"):
        read(path, first_speaker="agent")
    assert read(path, first_speaker="agent", roles={"Chair": "skip"}) == [["Hello.", U1, U2, A2]]
    assert read(save("a.csv", [["dialogue_id", "text"], *([1, each] for each in TEXTS)]), first_speaker="user") == WHOLE


def test_a_tree_of_answers_is_never_read_as_a_chain():
    said = [("1", None, "prompter", U1), ("2", "1", "assistant", A1), ("3", "2", "prompter", U2)]
    said += [("4", "3", "assistant", A2), ("5", "3", "assistant", A3)]
    names = ("message_id", "parent_id", "role", "text")
    path = as_parquet(*(dict(zip(names, each, strict=True), message_tree_id="1") for each in said))
    assert read(path) == [*WHOLE, [U1, A1, U2, A3]]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"prompt": U1, "response": A1, "answer": A2}, "both 'response' and 'answer' could be the reply"),
        ({"prompt": U1, "response": [A1, A2]}, "has 2 replies"),
        ({"prompt": U2, "response": A2, "history": json.dumps(chat(U1, A1))[:-9]}, "cut short"),
        ({"prompt": U2, "response": A2, "history": f"{U1}\n{A1}"}, "do not say who speaks"),
        ({"messages": json.dumps(chat(U1, A1))[:-9]}, "cut short"),
        ({"messages": chat(U1, A1, text="said")}, "has no text. Its fields are: role, said"),
        ({"dialogue": TEXTS, "speakers": ["user", "bot"]}, "4 messages, but its speakers list has 2"),
        ({"prompt": U1, "response_a": A1, "response_b": A2}, "not read: response_a, response_b"),
        ({"kept": CHATS, "dropped": CHATS}, r"several keys, such as kept, dropped"),
        ({"story": U1}, "Its fields are: story"),
    ],
)
def test_an_ambiguous_file_is_refused_with_the_cause(record, cause):
    with pytest.raises(DataError, match=cause):
        read(jsonl(record))


def test_parquet_that_is_damaged_or_unpacks_to_too_much(monkeypatch):
    Path("b.parquet").write_text("not Parquet")
    with pytest.raises(DataError, match="not a readable Parquet file"):
        read("b.parquet")
    monkeypatch.setattr(workbook, "MAX_CELLS", 5)
    with pytest.raises(DataError, match="limit of 5 values"):
        read(as_parquet(*CHATS))


def test_text_that_only_looks_like_a_transcript_stays_whole():
    asked, script = "Doctor: is it serious?", f"Client: {U1}\nTherapist: {A1}"
    assert read(jsonl({"prompt": asked, "response": script})) == [[asked, " ".join(script.split())]]
    assert read(jsonl({"history": [["Hello.", "Hello."]], "prompt": "Hello.", "response": A1}), repeats="keep")[-1] == [
        *["Hello."] * 3,
        A1,
    ]


def test_other_fields_beside_whole_messages_change_no_turn():
    path = jsonl({"messages": chat(U1, A1), "answer": A2, "history": U2, "label": "baking", "context": U2})
    assert (read(path), caveat(path)) == ([[U1, A1]], "Fields with text that were not read: answer, history, context.")


def test_conversations_under_their_names():
    assert read(as_json({"first": chat(*TEXTS), "second": chat(U3, A3)})) == [*WHOLE, [U3, A3]]


def test_a_file_of_only_training_dialogues_is_split_as_the_message_says(cli):
    as_json({"train": [{"messages": chat(f"{U1} ({at})", A1)} for at in range(10)]})
    advice = "--set task.holdout=0.2 --set task.columns.split=none"
    assert advice in cli("data export a.json").err
    assert len(cli(f"data export a.json {advice}").out.splitlines()) == 2


def test_a_gap_in_a_label_column_is_no_label_and_a_sign_is_not_lost():
    def strategies(*labels):
        rows = [[at, role, f"{U1} {at}", label] for at, label in enumerate(labels) for role in ("user", "bot")]
        return load_task(save("a.csv", [["dialogue_id", "speaker", "text", "strategy"], *rows])).corpus.strategies

    assert strategies("ask", "n/a", "NaN") == ("ask",)
    with pytest.raises(DataError, match="only by signs"):
        strategies("1", "-1")


def test_a_list_of_speakers_that_does_not_fit_is_left_unread_as_the_message_says():
    path = jsonl({"dialogue": TEXTS, "speakers": ["Ada", "Jun"]})
    assert read(path, columns={"speaker": "none"}) == WHOLE


@pytest.mark.parametrize(
    "records",
    [
        [{"id": 1, "role": "user", "body": "Hello."}, {"id": 1, "role": "assistant", "body": "Hi."}],
        [{"messages": [{"role": "user", "body": "Hello."}, {"role": "assistant", "body": "Hi."}]}],
    ],
)
def test_a_misspelt_heading_is_named(cli, tmp_path, records):
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))
    outcome = cli("data export a.jsonl --set task.columns.text=bdy")
    assert (outcome.status, "no 'bdy' for task.columns.text" in outcome.err, "body" in outcome.err) == (2, True, True)
