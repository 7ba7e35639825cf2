"""Files that repeat lines or turns, and what may be on both sides of a split. The dialogues are model-written."""

import pytest

import harness
from harness import DataError
from tests.support.corpora import A1, A2, SAMPLE, TEXTS, U1, U2, WHOLE, caveat, chat, jsonl, read, save
from tests.support.helpers import load_task

LINES = [("user", U1, ""), ("assistant", A1, "ask"), ("user", U2, ""), ("assistant", A2, "advise")]
HEADER = ["dialogue_id", "turn", "annotator", "speaker", "text", "strategy"]
BY_LINE = [[1, at, who, *line] for at, line in enumerate(LINES) for who in "pqr"]
BY_ANNOTATOR = sorted(BY_LINE, key=lambda row: row[2])


def table(rows, *without):
    kept = [at for at, name in enumerate(HEADER) if name not in without]
    return save("a.csv", [[row[at] for at in kept] for row in (HEADER, *rows)])


@pytest.mark.parametrize("rows", [BY_LINE, BY_ANNOTATOR])
@pytest.mark.parametrize("without", [(), ("turn",), ("annotator",)])
def test_a_row_per_annotator_is_one_turn(rows, without):
    assert read(table(rows, *without)) == WHOLE
    assert "were read once: 8." in caveat("a.csv")


@pytest.mark.parametrize("rows", [BY_LINE, BY_ANNOTATOR, [row for row in BY_LINE if row[5] or row[2] == "p"]])
def test_repeats_that_nothing_explains_are_refused_by_line(rows):
    with pytest.raises(DataError, match=r"line \d repeats the line '.*task\.repeats=drop"):
        read(table(rows, "turn", "annotator"))
    assert read("a.csv", repeats="drop") == WHOLE
    assert len(read("a.csv", repeats="keep")) == 6


def test_the_previous_floor_gains_nothing_from_annotators():
    def bleu(rows):
        return harness.run(method="previous", task=table(rows), judge="none").metrics["bleu2"].value

    assert bleu(BY_LINE) == bleu(BY_LINE[::3]) < 10


def test_annotators_vote_and_a_tie_gives_no_label():
    labels = {1: ["soothe", "Ask", "ask"], 3: ["advise", "inform", ""]}
    rows = [[*row[:5], labels[row[1]]["pqr".index(row[2])] if row[5] else ""] for row in BY_LINE]
    assert [each.strategy for each in load_task(table(rows)).examples("test")] == ["ask", None]
    assert "commonest: 1." in caveat("a.csv")
    assert "have none: 1." in caveat("a.csv")


def test_a_line_that_was_really_said_again_stays():
    said = [("user", U1), ("bot", "Mm-hmm."), ("user", U2), ("bot", "Mm-hmm."), ("bot", "Mm-hmm.")]
    assert len(read(table([[1, at, who, *line, ""] for at, line in enumerate(said) for who in "pq"]))) == 3
    assert len(read(table([[1, at, "p", *line, ""] for at, line in enumerate(said)], "turn"))) == 3
    assert "count each time: 1." in caveat("a.csv")


def per_reply(make, count=12):
    ends = ((said, at + 1) for said in SAMPLE[:count] for at, each in enumerate(said) if each["role"] == "assistant")
    return jsonl(*(make(said, end) for said, end in ends if end > 1))


LAYOUTS = {
    "messages": lambda said, end: {"messages": said[:end]},
    "history": lambda said, end: {
        "history": [{"role": each["role"], "content": each["content"]} for each in said[: end - 1]],
        "output": said[end - 1]["content"],
        "strategy": said[end - 1]["strategy"],
    },
    "a window": lambda said, end: {"messages": said[max(end - 4, 0) : end]},
    "pairs": lambda said, end: {"chosen": said[:end], "rejected": [*said[: end - 1], chat("", "No.")[1]]},
}


@pytest.mark.parametrize("layout", ["messages", "history", "a window"])
def test_a_record_per_reply_gives_each_turn_once(layout):
    def turns(path):
        return sorted((each.reference, each.strategy) for each in load_task(str(path)).examples("test"))

    whole = turns(jsonl(*({"messages": said} for said in SAMPLE[:12]), name="whole.jsonl"))
    assert turns(per_reply(LAYOUTS[layout])) == whole
    assert "were counted once" in caveat("a.jsonl")


@pytest.mark.parametrize("repeats", ["auto", "keep"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_records_of_a_conversation_stay_on_one_side(layout, repeats):
    dataset = load_task(str(per_reply(LAYOUTS[layout])), holdout=0.2, repeats=repeats)
    owner = {each["content"]: at for at, said in enumerate(SAMPLE[:12]) for each in said}
    sides = [{owner[each.reference] for each in dataset.examples(split)} for split in ("train", "validation", "test")]
    assert list(map(len, sides)) == [9, 1, 2]
    assert len(set().union(*sides)) == 12


def test_a_shared_greeting_makes_no_kinship_and_no_repeat():
    greeting = ["Hello, I would like to talk to someone today.", "Of course, I am here. What is on your mind?"]
    path = jsonl(*({"messages": chat(*greeting, f"{U2} ({at})", A2)} for at in range(10)))
    assert (len(read(path)), caveat(path)) == (20, "")
    assert len(load_task(str(path), holdout=0.2).dialogues("test")) == 2


def test_answers_to_one_question_stay_on_one_side():
    path = jsonl(*({"question": f"{U1} {U2} {U1} ({at // 3})", "answer": f"{A1} ({at})"} for at in range(30)))
    dataset = load_task(str(path), holdout=0.2)
    train, test = ({each.turn.query for each in dataset.examples(split)} for split in ("train", "test"))
    assert (len(train), len(test), train & test) == (7, 2, set())


def with_stock_lines(linked, apart):
    """Each linked dialogue ends with the exchange that opens the next, so they all look like one conversation."""
    exchanges = [(f"{U1} ({at})", f"{A1} ({at})") for at in range(linked + apart + 1)]
    texts = [(*exchanges[at], *exchanges[at + 1]) for at in range(linked)] + exchanges[linked + 1 :]
    return str(jsonl(*({"messages": chat(*each)} for each in texts)))


def test_dialogues_that_stock_lines_link_do_not_swell_a_held_out_split():
    for apart in range(100, 110):
        dataset = load_task(with_stock_lines(90, apart), holdout=0.4)
        assert len(dataset.dialogues("test")) == round(0.4 * (apart + 1))
        assert len(dataset.dialogues("validation")) < 10


def test_a_file_that_stock_lines_link_throughout_is_not_split():
    with pytest.raises(DataError, match="90 of this file's 100 dialogues repeat one another's openings"):
        load_task(with_stock_lines(90, 10), holdout=0.2)


def test_two_linked_groups_that_would_leave_one_dialogue_to_test_on_are_not_split():
    starts = [*range(60), *range(100, 160), 200]
    path = jsonl(*({"messages": chat(*(f"{text} ({at + n})" for n in (0, 1) for text in (U1, A1)))} for at in starts))
    with pytest.raises(DataError, match=r"120 of this file's 121 dialogues .* would test on 1\."):
        load_task(str(path), holdout=0.2)


def test_copies_that_were_dropped_do_not_stop_a_split():
    path = jsonl(*({"messages": chat(f"{U1} ({at})", f"{A1} ({at})")} for at in [0] * 60 + [*range(1, 41)]))
    assert len(load_task(str(path), holdout=0.2).dialogues("test")) == 8


def test_records_under_one_id():
    assert read(jsonl(*({"id": "x", "messages": chat(*texts)} for texts in WHOLE))) == WHOLE
    path = jsonl({"id": "x", "messages": chat(*TEXTS[:2])}, {"id": "x", "messages": chat(*TEXTS[2:])})
    with pytest.raises(DataError, match="line 2 repeats the dialogue id 'x'"):
        read(path)
    assert read(path, columns={"dialogue_id": "none"}) == [[U1, A1], [U2, A2]]


def test_a_line_that_one_annotator_retyped_is_still_one_line():
    assert read(table([[*BY_LINE[0][:4], f"{U1}!", ""], *BY_LINE[1:]])) == WHOLE
    assert "worded differently" in caveat("a.csv")
