import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness import INVALID, Turn, Utterance, clean_reply, match_label
from harness.methods.direct import DirectOptions, direct
from harness.methods.tosca import ToscaOptions, planner_prompt, responder_prompt
from harness.tasks.esconv import STRATEGIES
from tests.support.helpers import read_lines
from tests.support.scripted import REQUESTS, prompt_of, scripted_backend, with_context

HISTORY = (
    Utterance("user", "first"),
    Utterance("agent", "second"),
    Utterance("user", "third"),
    Utterance("agent", "last"),
)
TURN = Turn("0:4", "0", HISTORY, "the situation", "fear", strategies=STRATEGIES)


def ask_direct(completion, **options):
    return with_context(
        scripted_backend("m", completion), lambda ctx: direct(TURN, ctx), options=DirectOptions(**options)
    )


@pytest.mark.parametrize(
    ("completion", "strategy", "response", "fell_back"),
    [
        ("Strategy: Question\nResponse: What happened?", "Question", "What happened?", False),
        (
            '**Strategy:** reflection of FEELINGS.\n\n**Response:** "It hurts."',
            "Reflection of feelings",
            "It hurts.",
            False,
        ),
        ("Strategy: (4) Response: Me too.\nUser: Really?", "Self-disclosure", "Me too.", False),
        ("Response: Hello.\nStrategy: Others", "Others", "Hello.", False),
        ("Strategy: Question\nResponse: Why?\n\nStrategy: Others\nResponse: Bye.", "Question", "Why?", False),
        ("Strategy: Question\nResponse: Here is my reply: why?", "Question", "Here is my reply: why?", False),
        ("Strategy: Hugging\nResponse: There, there.", INVALID, "There, there.", False),
        ("Strategy: Question\nWhat happened?", "Question", "What happened?", True),
        ("Strategy: Hugging", INVALID, "", True),
        ("Strategy: I am so sorry to hear that.", INVALID, "I am so sorry to hear that.", True),
        ("Just a reply.", INVALID, "Just a reply.", True),
    ],
)
def test_direct_reads_a_label_and_a_reply_from_one_call(completion, strategy, response, fell_back):
    reply, trace = ask_direct(completion)
    assert (reply.strategy, reply.response) == (strategy, response)
    assert ("no_response_marker" in trace.flags) == fell_back
    assert len(trace.calls) == 1


def test_directs_prompt_holds_the_definitions_the_background_and_the_history():
    ask_direct("text")
    (request,) = REQUESTS["m"]
    assert request.prefill == "Strategy:"
    wanted = [*(label.definition for label in STRATEGIES), "the situation", "fear", "first", "last"]
    assert all(part in prompt_of(request) for part in wanted)


def test_bare_direct_offers_no_strategies():
    reply, _ = ask_direct("Assistant: Hello.", ask_strategy=False)
    assert (reply.strategy, reply.response) == (None, "Hello.")
    assert "Question" not in prompt_of(REQUESTS["m"][0])


def test_a_copied_example_is_flagged():
    assert ask_direct("Strategy: Question\nResponse: How did that start?", examples=True)[1].flags == {"copied_example"}


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("[QUESTION]", "Question"),
        ("self disclosure", "Self-disclosure"),
        ("Affirmation & reassurance", "Affirmation and Reassurance"),
        ("Other", "Others"),
        ("2", "Restatement or Paraphrasing"),
        ("1. Information", "Information"),
        ("Providing Suggestions - she needs a plan", "Providing Suggestions"),
        ("9", None),
        ("0", None),
        ("3 things come to mind", None),
        ("Others often feel this way", None),
        ("Question, Information, Others", None),
        ("", None),
    ],
)
def test_labels_are_matched_but_never_guessed(text, label):
    assert match_label(text, STRATEGIES) == label


@given(st.text())
def test_parsers_survive_any_text(text):
    assert match_label(text, STRATEGIES) in (*STRATEGIES, None)
    assert len(clean_reply(text, STRATEGIES)) <= len(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(Question) How so?", "How so?"),
        ("Self-disclosure: I know.", "I know."),
        ("One thing: rest.", "One thing: rest."),
        ('"Rest" is not "quit"', '"Rest" is not "quit"'),
    ],
)
def test_only_labels_and_wrapping_are_cleaned_away(text, expected):
    assert clean_reply(text, STRATEGIES) == expected


def test_toscas_prompts():
    planner = "\n".join(message["content"] for message in planner_prompt(TURN, ToscaOptions()))
    assert all(part in planner for part in ("(1) Question", "(8) Others", "the situation", "fear", "first"))
    short = str(responder_prompt(TURN, STRATEGIES[3], ToscaOptions(history=1)))
    assert all(part in short for part in ("Self-disclosure", "the situation", "third", "last"))
    assert "second" not in short
    assert "Question" not in short


def test_the_floors():
    constant = harness.run(method="constant", task="sample", judge="none")
    lines = read_lines(constant.folder / "samples.jsonl")
    assert len({line["response"] for line in lines}) == 1
    assert {line["strategy"] for line in lines} == {"Question"}
    assert constant.metrics == constant.floors["constant"]

    previous = harness.run(method="previous", task="sample", judge="none")
    for line in read_lines(previous.folder / "samples.jsonl"):
        earlier = [said["text"] for said in line["history"] if said["speaker"] == "agent"]
        assert (line["response"], line["flags"]) == (
            (earlier[-1], []) if earlier else ("Hello.", ["fallback", "no_previous_turn"])
        )
    assert previous.metrics["accuracy"].value is None
