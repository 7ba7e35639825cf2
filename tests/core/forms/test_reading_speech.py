"""Wrappers stay out of the scored text, and speech stays in."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import INVALID, Form, Number, OneOf, Repeat, Spans, Speech, Text, clean_reply
from harness.tasks.esconv import STRATEGIES
from tests.core.forms.strategies import CASES, PROSE, one_of, spelled
from tests.support.helpers import load_task

PLAIN = Form(response=Speech())
DIRECT = Form(strategy=OneOf(STRATEGIES), response=Speech())
PLANNED = Form(need=Text(), plan=Repeat(Text(), 2, 3), response=Speech())
SPEECH = (
    "Here is an idea.\nPlan: write down three steps.",
    "Try this:\nStep 1: rest.\nStep 2: call.",
    "Here is what I would do:\n\n1. Rest.\n2. Call her.",
    "Sure! Here are some options:\n- a walk\n- a bath",
    "1. Rest. 2. Call her.",
    "Note: you can apply today.",
    "It leaves at nine.\nNote: the gate closes early.",
    "One thing: rest.",
    "Suggestion: take a walk.",
    "Here is my reply: why?",
    'You could say: "I need a day off."',
    'Here is a reply you could send:\n"No, thanks."',
    'I got an email. The reply: "No."',
    '"Rest" is not "quit"',
    '"This too shall pass," my mother said.',
    "That response sounds hurtful.",
    "Others often feel this way.",
    "Let me know if you need anything.",
    "Would you like another option? Let me know if you need any changes.",
    "It is at the Ritz (listed under R).",
    "That is *really* hard. **Please** rest.",
    "**Tip:** drink water.",
    "Run this:\n```python\nprint(1)\n```",
    'It returns {"response": "ok"} each time.',
    "I <3 it, 2 < 5 :)",
    "A family: \N{WOMAN}\u200d\N{GIRL}",
    ":)",
    "Yes.",
)
SUPPORT = (
    "Some people could help.\n\n**Therapist:** for tools.\n**Friend:** for company.\n\nWho is nearest?",
    "Take them in turn.\n- Information: ask the clinic.\n- Others: let them help.",
    "Crying is normal. This response shows how much you cared.",
    "It is a reflex. This response, called fight or flight, will pass.",
    "Freezing is common.\n\nThis response is your body's way of coping.",
    "That is tough. Would you like to try a different response next time?",
    "That is tough. If you could change the tone of those talks, would you?",
    "That is awful.\n\nWould you like to talk about what would make it better?",
    "That is awful.\n\nLet me know if you want to plan adjustments to your routine.",
    "Losing a parent is hard.\n\nIt takes time to get used to their absence.",
    "Children test limits.\n\nIt helps to listen to them first.",
    "You deserve support.\n\n(If you are in danger, call 112.)",
    "I am sorry.\n\n---\n\n*If you are in crisis, call 988.*",
    "Tell her today. Note: keep your tone calm.",
    "I see. (Listening to music can help too.)",
    "**One small step:** write down one good thing.",
    'Honestly, I would say: "trust your gut". What does it tell you?',
    "Thanks for the message. A few ideas:\n- rest\n- eat",
    "Information — that is what you lack.",
)


def outcome(answer):
    return answer.response, answer.faults, answer.remarks


@pytest.mark.parametrize("said", SPEECH + SUPPORT)
def test_speech_that_looks_like_a_wrapper_is_kept(said):
    assert outcome(PLAIN.read(said, STRATEGIES)) == (said, (), ())
    assert outcome(DIRECT.read(f"Strategy: Others\nResponse: {said}")) == (said, (), ())
    assert outcome(DIRECT.read(json.dumps({"strategy": "Others", "response": said}))) == (said, (), ())


@given(
    st.lists(st.tuples(PROSE, one_of(" ", "\n", "\n\n"), one_of(*SPEECH[:13], *SPEECH[15:])), min_size=1, max_size=3)
)
def test_ordinary_speech_passes_through_unchanged_and_unflagged(parts):
    said = "\n".join(map("".join, parts))
    assert outcome(PLAIN.read(said, STRATEGIES)) == (said, (), ())
    assert outcome(DIRECT.read(f"Strategy: Question\nResponse: {said}")) == (said, (), ())


@pytest.mark.corpus
@pytest.mark.parametrize("task", ["esconv", "dailydialog", "empatheticdialogues", "multiwoz"])
def test_what_people_wrote_passes_through(data_dir, task):
    examples = load_task(task, data_dir).examples("test")[::10]
    read = [(each.reference.strip(), PLAIN.read(each.reference, each.turn.strategies)) for each in examples]
    assert len(read) > 100
    assert [said for said, answer in read if outcome(answer) != (said, (), ())] == []


@pytest.mark.parametrize(
    "wrapped",
    [
        "Of course. Here is a possible reply to the user:\n\n$",
        "Okay, here\u2019s my response.\n\n$",
        'As a supporter, I would say: "$"',
        "Here is the revised version:\n\n> $",
        "Sure! Here's a warm, empathetic response:\n\n```\n$\n```\n\nWould you like me to adjust the tone?",
        "Counselor (gently): $",
        "[Assistant] $",
        "助手\uff1a$\n用户\uff1aSo.",
        "(Your private notes: empathy) $",
        "**Show care:** $",
        "Point 2: $",
        "[pauses] $",
        "*leans forward* $ *smiles*",
        "(in a gentle tone) $",
        "[Strategy: Question] $",
        "$\nStrategy: Question",
        "$\nInformation: Most people do.",
        "$\n\nUser's situation: I lost my job.",
        "$\n\n**Why this works:** it is open.",
        "$\n\nExplanation:\n- It is open.",
        "$\n\nBy asking this, I invite the user to say more.",
        "$ This response aims to be kind.",
        "$\n\n*(I used an open-ended question here.)*",
        "$\n\nHere is another version:\nHello.",
        "$ Let me know if you want a shorter version.",
        "$ User: My boss.",
    ],
)
def test_commentary_is_removed_and_counted(wrapped):
    text = wrapped.replace("$", "I see. Why?")
    assert outcome(PLAIN.read(text, STRATEGIES)) == ("I see. Why?", (), ("unwrapped",))
    assert outcome(DIRECT.read(f"Strategy: Question\nResponse: {text}")) == ("I see. Why?", (), ("unwrapped",))
    assert clean_reply(text, STRATEGIES) == "I see. Why?"


@given(
    PROSE,
    st.sampled_from(STRATEGIES),
    one_of("", "Assistant: ", "**Supporter:** "),
    one_of(
        "{1}", '"{1}"', "[{0}] {1}", "({0}) {1}", "**{0}** {1}", "**{0}:** {1}", "{0}: {1}", "{0} - {1}", "{1} ({0})"
    ),
    one_of("", "\nUser: Thanks.", "\n\n**Seeker**: Thanks.\nAssistant: Bye."),
)
def test_only_the_reply_is_left_of_its_wrapping(reply, label, speaker, form, next_turn):
    assert clean_reply(speaker + form.format(label, reply) + next_turn, STRATEGIES) == reply


@given(
    spelled(STRATEGIES),
    PROSE,
    one_of("{}: {}", "**{}:** {}", "**{}**: {}", "__{}__: {}", "### {}: {}", "- {}: {}", "1. {}: {}", "{}\uff1a{}"),
    CASES,
    one_of("\n", "\r\n", "\n\n"),
    st.booleans(),
)
def test_fields_are_read_in_any_order_case_and_markdown(strategy, reply, form, case, newline, backwards):
    lines = [form.format(case("Strategy"), strategy[1]), form.format(case("Response"), reply)]
    answer = DIRECT.read(newline.join(lines[::-1] if backwards else lines))
    assert (answer.strategy, *outcome(answer)) == (strategy[0], reply, (), ())


@pytest.mark.parametrize(
    "text",
    [
        'Strategy: Question\nResponse: "Why?',
        'Strategy: Question\nResponse: "Why?" (Question)',
        'Strategy: Question\nResponse: "Why?"\nIt keeps things open.',
        'Strategy: Question\nResponse: "Why?" Strategy: Others Response: "Hm."',
        "Strategy: Question\nResponse: Why?\n\nStrategy: Others\nResponse: Bye.",
        "Strategy: Question\nResponse: Why?\n\nStrategy: Others",
        'Strategy: Others\nResponse: "Hm."\nStrategy: Question\nImproved response: "Why?"',
        'Strategy: ...\nResponse: "..."\n\nStrategy: Question\nResponse: "Why?"',
        "Strategy: Question Response: Why?",
        "Strategy name: Question, response: Why?",
        "Strategy: Question\nResponse to the user: “Why?”",
        "Question\nResponse: Why?",
        "Strategy:Strategy: Question\nResponse: Why?",
        "Strategy: Sure, here it is.\n\n**Strategy:** Question\n**Response:** Why?",
        'Strategy:{"strategy": "Question", "response": "Why?"}',
        'Here you are:\n{"Strategy": "Question", "mood": 1, "RESPONSE": "Why?"}\nAnything else?',
        '{"answer": {"strategy": "Question", "response": "Why?"}}',
        '{"strategy": "Question", "response": "Why?',
        "{'strategy': 'Question', 'response': 'Why?'}",
        '{\n  "strategy": "Question",\n  "response": "Why?",\n}',
    ],
)
def test_a_form_is_read_however_it_is_laid_out(text):
    answer = DIRECT.read(text)
    assert (answer.strategy, answer.response, answer.is_sound) == ("Question", "Why?", True)


@pytest.mark.parametrize(
    ("text", "strategy", "response"),
    [
        ("Strategy: Question\nWhat happened?", "Question", "What happened?"),
        ("Strategy: I am so sorry to hear that.", INVALID, "I am so sorry to hear that."),
        ("Just a reply.", INVALID, "Just a reply."),
        ("Strategy: Hugging", INVALID, ""),
    ],
)
def test_speech_under_no_heading_is_a_fault(text, strategy, response):
    answer = DIRECT.read(text)
    assert (answer.strategy, answer.response, answer.faults) == (strategy, response, ("no_response_marker",))


@pytest.mark.parametrize(
    ("text", "response", "fault"),
    [
        ('Certainly! You could say: "Why?"', "Why?", "guessed_response"),
        ("The user feels low, so I will ask.\n\nWhy?", "Why?", "guessed_response"),
        ("Thought: ask.\nWhy?", "Why?", "guessed_response"),
        ('"Why?"\n\nIt keeps things open.', "Why?", "guessed_response"),
        ("Why?\n\nNote: short is best.", "Why?", "guessed_response"),
        ("Here are two responses:\nWhy?\nHow?", "Why?\nHow?", "guessed_response"),
        ("Try this:\nUser: Hello.", "Try this:", "guessed_response"),
        ('{"first": "Why?", "second": "How?"}', "Why?", "guessed_response"),
        ("Here is a supportive message:\n\nWhy?", "Why?", "guessed_response"),
        ("(looks concerned) Why?", "Why?", "guessed_response"),
        ("Why?\n\n(1 word)", "Why?", "guessed_response"),
        ("Why?\n\nFeel free to adjust this as needed.", "Why?", "guessed_response"),
        ("Why?\n\nThis invites them to share more.", "Why?", "guessed_response"),
        ("I see.\nQuestion: what would you tell a friend?", "I see.", "guessed_response"),
        ("Keep a record.\nThought: I always fail.\nWant to try one?", "Keep a record.", "guessed_response"),
        ("<p>Why?</p>", "<p>Why?</p>", "not_a_response"),
        ("User: I am sad.", "User: I am sad.", "not_a_response"),
        ("User's situation: no job.", "User's situation: no job.", "not_a_response"),
        ("**Question**", "", "only_label"),
        ("Providing Suggestions.", "", "only_label"),
    ],
)
def test_a_guess_is_a_fault(text, response, fault):
    answer = PLAIN.read(text, STRATEGIES)
    assert (answer.response, answer.faults) == (response, (fault,))


@pytest.mark.parametrize("said", ["", '""', '"..."', "…", "[Your response here]", '"Response:"', "*nods*", '"Others"'])
def test_a_blank_is_missing(said):
    answer = DIRECT.read(f"Strategy: Question\nResponse: {said}")
    assert (answer.strategy, answer.response, answer.missing) == ("Question", "", ("response",))


@pytest.mark.parametrize(
    "said", ['He said "no" to me.', 'He said "no"', 'It is " fine " now', "Strategy: rest, I say."]
)
@pytest.mark.parametrize("mark", ['"', ""])
def test_the_grammars_speech_is_verbatim_with_or_without_its_last_mark(said, mark):
    assert outcome(DIRECT.read(f'Strategy: Others\nResponse: "{said}{mark}')) == (said, (), ())


@pytest.mark.parametrize(
    "text",
    [
        "Need: a kind response: one that helps.\nPlan:\n1. Listen\n2. Response: be warm\nResponse: Why?",
        "Need: a kind response: one that helps. Plan: 1. Listen 2. Response: be warm\nResponse: Why?",
        "a kind response: one that helps.\n\n**Plan**\n- Listen\n- Response: be warm\n\n**Response**\nWhy?",
    ],
)
def test_a_heading_within_another_field_is_not_the_reply(text):
    values = {"need": "a kind response: one that helps.", "plan": ["Listen", "Response: be warm"], "response": "Why?"}
    assert PLANNED.read(text).values == values


def test_a_plan_is_never_taken_for_the_reply_without_a_fault():
    assert PLANNED.read("Need: rest\nPlan:\n1. Listen\n2. Ask").response == ""
    doubtful = PLANNED.read("Need: rest\nPlan:\n1. Listen\n2. Ask\nResponse: Here is an idea.\nPlan: rest.")
    assert (doubtful.plan, doubtful.faults) == (["Listen", "Ask"], ("guessed_response",))


def test_a_simulated_users_sides_are_swapped():
    form = Form(message=Speech(speaker="user"), emotion=OneOf(["joy", "fear"]))
    for text in (
        "User: Better.\nEmotion: Joy",
        "Better. (Emotion: joy)",
        "Me: Better.\nAssistant: Good.\nEmotion: joy",
    ):
        answer = form.read(text)
        assert (answer.message, answer.emotion, answer.is_sound) == ("Better.", "joy", True)


EVERY_KIND = Form(
    thought=Text(), label=OneOf(STRATEGIES), score=Number(1, 5), points=Repeat(Text()), said=Spans({}), reply=Speech()
)
PIECES = ('"', "“", "{", "}", "[", ":", ",", "\n", " ", "*", "<", ">", "1. ", "```", "4", "a", "null", "Question")
HEADINGS = (*(f"{name}:" for name in EVERY_KIND.names), *(f'{{"{name}": ' for name in EVERY_KIND.names))


@given(st.lists(one_of(*PIECES, *HEADINGS) | st.text(max_size=3), max_size=12).map("".join), st.booleans())
def test_any_text_gives_values_of_the_fields_kinds(text, cut_off):
    answer = EVERY_KIND.read(text, cut_off=cut_off)
    assert answer.label in (*STRATEGIES, INVALID)
    assert answer.score in (None, 1, 2, 3, 4, 5)
    assert all(isinstance(each, str) for each in (answer.thought, answer.reply, answer.said.text, *answer.points))
    assert len(clean_reply(text, STRATEGIES)) <= len(text)


@pytest.mark.parametrize("run", [" ", "*", "_", "-", "* ", "<reply>", "\n", "(", "“", '{"a":', "1"])
def test_a_model_that_repeats_one_sign_is_read_in_one_pass(run):
    text = f"x{run * (50_000 // len(run))}x"
    assert clean_reply(text, STRATEGIES) == text
    assert DIRECT.read(text[1:]).strategy == INVALID
    assert Form(said=Spans({})).read(f"<Question> {text}").said.concepts[0].name == "Question"
    assert Form(fluency=Number(0, 5)).read(f"Fluency: 3 - {text}").fluency == 3
