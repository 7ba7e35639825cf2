import pytest

import harness
from harness import INVALID, Turn, Utterance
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
        ("Strategy: Providing Suggestion\nResponse: Rest.", "Providing Suggestions", "Rest.", False),
        (
            "Strategy: Others\nResponse: An idea.\nPlan: write it down.",
            "Others",
            "An idea.\nPlan: write it down.",
            False,
        ),
        ("Strategy: Hugging\nResponse: There, there.", INVALID, "There, there.", True),
        ("Strategy: Question\nWhat happened?", "Question", "What happened?", True),
        ("Just a reply.", INVALID, "Just a reply.", True),
    ],
)
def test_direct_reads_a_label_and_a_reply_from_one_call(completion, strategy, response, fell_back):
    reply, trace = ask_direct(completion)
    assert (reply.strategy, reply.response) == (strategy, response)
    assert ("fallback" in trace.flags) == fell_back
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
    assert ask_direct("Strategy: Question\nResponse: How did that start?", examples=True)[1].flags == {
        "echo",
        "fallback",
    }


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
