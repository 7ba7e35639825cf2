"""For each method, the test that tells it from a toy."""

import asyncio
import re

import pytest

from harness import INVALID, Concept, ConfigError, Form, Speech, Turn, Utterance
from harness.runs.method import METHODS
from harness.tasks.esconv import STRATEGIES
from harness.testing import ScriptedModel, answer
from tests.support.helpers import read_lines

HISTORY = ("I lost my job.", "When was that?", "Last week, and I cannot sleep.")
DRAFT = "Strategy: Question\nResponse: FIRST"
BETTER = "Strategy: Information\nResponse: SECOND"


def ask(method, *completions, history=HISTORY, **options):
    model = completions[0] if isinstance(completions[0], ScriptedModel) else ScriptedModel(*completions)
    settings = {f"method.{name}": value for name, value in options.items()}
    sample = answer(method, *history, model=model, set=settings, description="A SITUATION", emotion="GOLD")
    return sample, model.prompts


def test_direct_refine_rewrites_its_draft_without_feedback():
    sample, prompts = ask("direct-refine", DRAFT, BETTER)
    assert (sample.strategy, sample.response, sample.flags) == ("Information", "SECOND", ())
    assert len(prompts) == 2
    assert "FIRST" in prompts[1]
    assert "feedback" not in prompts[1].lower()


@pytest.mark.parametrize("revision", ["Strategy: Hugging\nResponse: SECOND", "Strategy: Others\nResponse:"])
def test_direct_refine_keeps_the_draft_when_the_revision_is_unreadable(revision):
    sample, _ = ask("direct-refine", DRAFT, revision)
    assert (sample.strategy, sample.response) == ("Question", "FIRST")
    assert {"kept_draft", "fallback"} <= set(sample.flags)


def test_direct_refine_in_a_single_call():
    sample, prompts = ask("direct-refine", f"Draft: FIRST\n{BETTER}", single_call=True)
    assert (sample.strategy, sample.response, len(prompts)) == ("Information", "SECOND", 1)
    sample, _ = ask("direct-refine", "Draft: FIRST\nStrategy: Others", single_call=True)
    assert (sample.response, "kept_draft" in sample.flags) == ("FIRST", True)


def test_a_revision_that_tells_the_user_of_the_draft_is_no_reply():
    review = 'Strategy: Information\nResponse: "The draft is clear, but it lacks warmth."'
    sample, _ = ask("self-refine", DRAFT, "Feedback: cold", review)
    assert (sample.response, sample.flags) == ("FIRST", ("fallback", "kept_draft"))


@pytest.mark.parametrize(
    ("said", "history", "is_flagged"),
    [
        ("The user is upset about work.", HISTORY, True),
        ("I will respond to the user's message.", HISTORY, True),
        ("That would improve the user experience.", HISTORY, False),
        ("Ask the user to log in again.", ("One of our users is locked out.",), False),
        ("Write a draft tonight, and send it tomorrow.", HISTORY, False),  # Direct's prompt speaks of no draft
    ],
)
def test_speech_about_the_user_is_counted_unless_the_dialogue_is_about_one(said, history, is_flagged):
    sample, _ = ask("direct", {"strategy": "Information", "response": said}, history=history)
    assert (sample.response, sample.flags) == (said, ("about_the_task", "fallback") * is_flagged)


@pytest.mark.parametrize(
    ("said", "query", "is_kept"),
    [("Here is my revised draft.", "I got harsh feedback.", False), ("The feedback must hurt.", "He hated it.", True)],
)
def test_a_draft_and_feedback_are_separate_subjects(said, query, is_kept):
    sample, _ = ask("direct-refine", DRAFT, {"strategy": "Others", "response": said}, history=(query,))
    assert sample.response == (said if is_kept else "FIRST")


def test_an_agent_whose_work_is_drafting_may_speak_of_drafts():
    turn = Turn("", "", (Utterance("user", "Write to my bank."),), persona="You help the user draft letters.")
    faults = [
        Form(response=Speech()).read_after(turn.messages(turn.persona), said, turn).faults
        for said in ("Here is a draft for them.", "The user needs a letter.")
    ]
    assert faults == [(), ("about_the_task",)]


@pytest.mark.parametrize("method", ["direct", "direct-refine", "self-refine", "ecot", "fsm", "coct", "csim"])
def test_no_label_is_always_defined_first(method):
    def first_defined(*history):
        _, prompts = ask(method, *["Nothing."] * 3, history=history)
        return next(found[1] for each in prompts if (found := re.search(r"(?:strategies are|skills:) (.*?) \(", each)))

    firsts = [first_defined(f"I lost job number {number}.") for number in range(6)]
    assert len(set(firsts)) > 2
    assert first_defined("I lost job number 0.", "When?", "Today.") == firsts[0]  # so a dialogue shares its tokens


@pytest.mark.parametrize(
    ("method", "script", "note"),
    [
        ("self-refine", (DRAFT, "Feedback: MARKER", BETTER), "MARKER"),
        ("fsm", ("Emotion: fear", "Strategy: Question", "Response: Why?"), STRATEGIES[0].definition),
    ],
)
def test_notes_for_a_reply_come_before_the_dialogue(method, script, note):
    _, prompts = ask(method, *script)
    assert prompts[2].index(note) < prompts[2].index(HISTORY[0])


def test_self_refine_always_makes_three_calls_in_one_round():
    sample, prompts = ask("self-refine", DRAFT, "Feedback: MARKER", BETTER)
    assert (sample.strategy, sample.response, len(prompts)) == ("Information", "SECOND", 3)
    assert "FIRST" in prompts[1]
    assert "MARKER" in prompts[2]


def test_self_refine_sees_all_attempts_and_stops_on_a_later_keep():
    script = (
        DRAFT,
        "FAULT ONE",
        BETTER,
        "FAULT TWO. Verdict: revise",
        DRAFT.replace("FIRST", "THIRD"),
        "Feedback: Fine.\nVerdict: keep",
    )
    sample, prompts = ask("self-refine", *script, rounds=5)
    assert (sample.response, len(prompts), sample.flags) == ("THIRD", 6, ())
    assert all(part in prompts[4] for part in ("FIRST", "SECOND", "FAULT ONE", "FAULT TWO"))


def test_self_refine_can_use_the_ten_traits():
    assert "specificity" in ask("self-refine", DRAFT, feedback="traits")[1][1]
    assert "specificity" not in ask("self-refine", DRAFT)[1][1]


REASONED = "Emotion: anxiety\nCause: THE REASON\nStrategy: Question\nResponse: What keeps you up?"


def asks_in_order(prompt, *words):
    """Whether the form's blanks have headings with these words, in this order."""
    return re.search("".join(rf"^[^:\n]*{word}[^:\n]*: \W+$.*" for word in words), prompt, re.I | re.M | re.S)


def test_ecot_reasons_in_order_and_keeps_that_out_of_the_reply():
    sample, (prompt,) = ask("ecot", REASONED)
    assert (sample.emotion, sample.strategy, sample.response) == ("anxiety", "Question", "What keeps you up?")
    assert sample.flags == ()
    assert asks_in_order(prompt, "emotion", "strategy", "response")


def test_a_missing_step_of_ecot_is_counted_but_is_no_fallback():
    sample, _ = ask("ecot", "Emotion: ennui\nStrategy: Question\nResponse: Why?")
    assert (sample.emotion, sample.response, sample.flags) == (INVALID, "Why?", ("invalid_emotion", "no_cause"))


@pytest.mark.parametrize("method", ["ecot", "fsm"])
def test_methods_that_infer_the_emotion_are_not_told_it(method):
    prompts = ask(method, REASONED)[1]
    assert all("A SITUATION" in prompt and "GOLD" not in prompt for prompt in prompts)
    assert "GOLD" in ask(method, REASONED, show_emotion=True)[1][0]


def test_ecot_without_a_marker_takes_the_last_unlabelled_paragraph():
    sample, _ = ask("ecot", "Emotion: fear\nSome musing.\n\nStrategy: Question\n\nWhat keeps you up?")
    assert (sample.response, "no_response_marker" in sample.flags) == ("What keeps you up?", True)
    assert ask("ecot", "Emotion: fear\nStrategy: Question")[0].response == ""


def test_ecots_variants():
    steps = (
        "Context: X1\nUser's emotion: fear\nOwn emotion: X2\nPlan: X3\nEffect: X4\nStrategy: Others\nResponse: Hello."
    )
    sample, prompts = ask("ecot", steps, variant="goleman")
    assert (sample.emotion, sample.strategy, sample.response) == ("fear", "Others", "Hello.")
    assert asks_in_order(prompts[0], "context", "emotion", "own emotion", "plan", "effect", "strategy", "response")

    sample, prompts = ask("ecot", REASONED.replace("Response", "Topic: travel\nResponse"), topics=True)
    assert "hobbies and crafts" in prompts[0]
    assert (sample.concepts, sample.response) == ((Concept("travel", "topic"),), "What keeps you up?")


def test_fsm_carries_each_label_into_the_next_state():
    sample, prompts = ask("fsm", "Emotion: jealousy", "The best strategy is **Self-disclosure**.", "Me too.")
    assert (sample.emotion, sample.strategy, sample.response) == ("jealousy", "Self-disclosure", "Me too.")
    assert (len(prompts), sample.flags) == (3, ())
    assert all(part in prompts[1] for part in ("jealousy", *(label.definition for label in STRATEGIES)))
    assert "jealousy" in prompts[2]
    assert [label for label in STRATEGIES if label.definition in prompts[2]] == ["Self-disclosure"]


def test_fsm_goes_on_without_a_label_that_it_cannot_read():
    sample, prompts = ask("fsm", "fear", "Hugging", "Why?")
    assert (sample.strategy, sample.response, sample.flags) == (INVALID, "Why?", ("fallback", "invalid_strategy"))
    assert not any(word in prompts[2] for word in ("Hugging", INVALID))


def test_plan_and_solve_extracts_the_reply_only_without_the_marker():
    sample, prompts = ask("ps", "Need: rest\nPlan: 1. THE PLAN\n2. Ask\nExecution: so\nResponse: Try to rest.")
    assert (sample.response, sample.strategy, len(prompts), sample.flags) == ("Try to rest.", None, 1, ())
    sample, prompts = ask("ps", "Need: rest\nPlan: 1. THE PLAN", "Try to rest.")
    assert (sample.response, len(prompts), "extracted" in sample.flags) == ("Try to rest.", 2, True)
    assert "THE PLAN" in prompts[1]


def expansion(prompt):
    point = re.search(r"point (\d+)", prompt)
    return f"{point[1]}. Said{point[1]}." if point else "1. Alpha\n2. Beta\n2. Again\n3. Gamma\n4. Delta\n5. Epsilon"


class FirstPointIsSlowest(ScriptedModel):
    async def generate(self, request):
        completion = await super().generate(request)
        await asyncio.sleep(0.01 if "Said1" in completion.text else 0)
        return completion


def test_sot_expands_each_point_alone_and_keeps_their_order():
    model = FirstPointIsSlowest(expansion)
    sample, prompts = ask("sot", model)
    assert (sample.response, sample.strategy, len(prompts)) == ("Said1. Said2. Said3. Said4.", None, 5)
    for prompt in prompts[1:]:
        assert all(point in prompt for point in ("Alpha", "Beta", "Gamma", "Delta"))
        assert not any(other in prompt for other in ("Again", "Epsilon", "Said"))
    assert all(64 <= request.sampling.max_tokens < 80 for request in model.requests[1:]), "and room for the heading"
    assert len(ask("sot", expansion, points="[3, 10]")[1]) == 6


def test_sot_drops_headings_and_takes_an_unnumbered_skeleton_as_one_point():
    assert ask("sot", "1. Show care", "1. **Show care:** I am sorry.")[0].response == "I am sorry."
    sample, prompts = ask("sot", "Be kind", "I am sorry.")
    assert (sample.response, len(prompts), "no_points" in sample.flags) == ("I am sorry.", 2, True)
    assert "Be kind" in prompts[1]


def test_sot_counts_a_point_that_is_only_repeated_and_one_that_is_empty():
    assert ask("sot", "1. Offer help\n2. Ask", "Offer help", "Why?")[0].flags == ("copied_point",)
    sample, _ = ask("sot", "1. Offer help\n2. Ask", 'Response: "..."', "Why?")
    assert (sample.response, sample.flags) == ("Why?", ("empty_point", "fallback"))


def tree(plan_votes, reply_votes, replies=5, **options):
    def votes(numbers):
        return [f"It helps. The best is number {number}." for number in numbers]

    plans = [f"PLAN{number}" for number in range(1, 6)]
    written = [f"REPLY{number}" for number in range(1, replies + 1)]
    model = ScriptedModel(*plans, *votes(plan_votes), *written, *votes(reply_votes))
    return ask("tot", model, **options)[0], model


@pytest.mark.parametrize(("plan", "reply"), [(3, 2), (5, 4)])
def test_tot_follows_its_votes(plan, reply):
    sample, model = tree([1, plan, plan, 2, plan], [reply] * 5)
    assert (sample.response, sample.strategy, len(model.prompts), sample.flags) == (f"REPLY{reply}", None, 20, ())
    assert {tuple(re.findall(r"PLAN\d", prompt)) for prompt in model.prompts[10:15]} == {(f"PLAN{plan}",)}
    assert {request.sampling.temperature for request in model.requests} == {1.0}
    assert len({request.sampling.seed for request in model.requests}) == 20


def test_tots_breadth_ties_and_spoilt_votes():
    sample, model = tree([4, 4, 2, 2, 1], [9, 7, 0, 11, 12], replies=10, breadth=2)
    assert len(model.prompts) == 5 * 3 + 10
    assert [re.search(r"PLAN\d", prompt)[0] for prompt in model.prompts[10:20]] == ["PLAN2"] * 5 + ["PLAN4"] * 5
    assert (sample.response, sample.flags) == ("REPLY7", ("unreadable_vote",))
    sample, _ = tree([0] * 5, [6] * 5)
    assert (sample.response, sample.flags) == ("REPLY1", ("fallback", "no_votes"))


def test_tot_leaves_an_unreadable_candidate_out_of_the_vote():
    script = ("PLAN1", "PLAN2", "Reason: So.\nBest: 1", 'Response: "..."', "REPLY2", "Reason: So.\nBest: 1")
    sample, _ = ask("tot", *script, samples=2, votes=1)
    assert (sample.response, sample.flags) == ("REPLY2", ("unreadable_candidate",))


def retrieve(*history, description=None, **options):
    def vectors(text):
        nearness = {"query: ": 1.0, "travel": 0.9, "Information": 0.8, "Others": 0.7}
        return [next((value for word, value in nearness.items() if word in text), 0.0)]

    model, retriever = ScriptedModel("Here it is."), ScriptedModel(vectors=vectors)
    settings = {f"method.{name}": value for name, value in options.items()}
    sample = answer("rag", *history, model=model, roles={"retriever": retriever}, set=settings, description=description)
    return sample, model.prompts, retriever.prompts


def test_rag_shows_the_nearest_definition_and_no_other():
    sample, (prompt,), embedded = retrieve(*HISTORY)
    assert (sample.strategy, sample.response, sample.flags) == ("Information", "Here it is.", ())
    assert [label for label in STRATEGIES if label.definition in prompt] == ["Information"]
    assert embedded == [*(f"passage: {each}: {each.definition}" for each in STRATEGIES), f"query: {HISTORY[-1]}"]


def test_rags_options_and_its_query_before_the_user_speaks():
    sample, _, _ = retrieve(*HISTORY, corpus="all", top_k=2)
    assert (sample.strategy, [each.name for each in sample.concepts]) == ("Information", ["travel", "Information"])
    assert retrieve(Utterance("agent", "Hello."), description="A SITUATION")[2][-1] == "query: A SITUATION"


def test_rag_needs_a_model_that_embeds():
    with pytest.raises(ConfigError, match="must embed text"):
        answer("rag", "Hello.", model=ScriptedModel(), roles={"retriever": "local"})


def test_csims_monologue_steers_the_reply_and_stays_private():
    sample, prompts = ask("csim", "Thought: MONOLOGUE\nSkill: empathy", "That is hard.")
    assert (sample.response, sample.strategy, sample.flags) == ("That is hard.", None, ())
    assert (sample.concepts, len(prompts)) == ((Concept("empathy", "skill"),), 2)
    assert "MONOLOGUE" in prompts[1]
    assert "invalid_skill" in ask("csim", "Thought: MONOLOGUE", "That is hard.")[0].flags


def test_csim_can_look_ahead():
    future = "Line 1: FUTURE\nLine 2: Yes.\nLine 3: So.\nLine 4: No."
    sample, prompts = ask("csim", future, "That is hard.", variant="lookahead")
    assert (sample.response, sample.flags) == ("That is hard.", ())
    assert "FUTURE" in prompts[1]
    assert "empathy" not in prompts[0]


@pytest.mark.parametrize(
    "method", ["direct", "direct-refine", "self-refine", "ecot", "fsm", "ps", "sot", "tot", "csim"]
)
def test_a_method_is_told_to_go_on_when_it_spoke_last(method):
    assert "You spoke last" in ask(method, DRAFT, history=HISTORY[:2])[1][0]
    assert "You spoke last" not in ask(method, DRAFT)[1][0]


PROMPTING = ("direct", "direct-refine", "self-refine", "ecot", "fsm", "ps", "sot", "tot", "rag", "csim", "coct")


@pytest.mark.parametrize("method", PROMPTING)
def test_a_second_run_makes_no_model_call(cli, tiny, method):
    flags = f"run --method {method} --task sample --limit 2 --judge none --model {tiny} --set decoding.max_tokens=6"
    flags += {"rag": f" --role retriever={tiny}", "sot": " --set method.point_tokens=6"}.get(method, "")
    flags += (
        " --set method.reasoning_tokens=6" if "reasoning_tokens" in METHODS.get(method).options.model_fields else ""
    )
    assert "responder: 0 model calls" not in cli(f"{flags} --out first").err
    assert set(re.findall(r"([\d,]+) model calls", cli(f"{flags} --out second").err)) == {"0"}
    samples = read_lines("first/samples.jsonl")
    assert samples == read_lines("second/samples.jsonl")
    if method == "tot":
        assert len({call["text"] for call in samples[0]["calls"][:5]}) == 5
