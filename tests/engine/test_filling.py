"""How servers meet a form, and what a run then says."""

import math
from contextlib import closing
from pathlib import Path

import pytest

from harness import Completion, Form, Number, OneOf, Repeat, Spans, Speech, Text, Turn, Utterance, gather
from harness.backends.openai import OpenAIBackend, OpenAIOptions
from harness.backends.vllm import VllmBackend, VllmOptions
from harness.core.records import Concept, Sample, Step
from harness.runs.estimate import Meter
from harness.runs.results.caveats import _collapses
from harness.runs.results.folder import RunFolder
from harness.testing import ScriptedModel
from tests.support.scripted import script, scripted_backend, with_context
from tests.support.servers import VllmStandIn
from tests.support.stub_server import completion, failure
from tests.support.tiny import make_tokenizer

FORM = Form(grade=Number(1, 5), response=Speech())
LINES = "Grade: 4\nResponse: Why?"
RUN = "run --method direct --task sample --limit 3 --judge none --json --model"
REFUSALS = [
    failure(400, "Invalid parameter: 'response_format' of type 'json_schema' is not supported with this model."),
    failure(400, "Bad request"),
    failure(404, "No endpoints found that support structured outputs."),
    (422, {"detail": "Unexpected fields in the request: {'response_format'}"}),
    failure(500, "Failed to parse the grammar"),
    (500, b"Internal Server Error"),
    completion(""),
]


def backend_of(server, **options):
    settings = {"retries": 0, "check_weights": False, "thinking": False} | options
    return OpenAIBackend(f"stub@{server.url}", OpenAIOptions(**settings))


def fill(backend, form=FORM, times=1, decoding=None, **settings):
    def work(ctx):
        return gather(ctx.fill(f"Hi {number}", form, **settings) for number in range(times))

    answers, trace = with_context(backend, work, **decoding or {})
    return answers[0], {call.format for call in trace.calls if call}, trace.flags


def test_the_request_is_a_strict_schema_with_room_for_its_marks(server):
    server.answer = lambda body: completion('{"grade": 4, "response": "Why?"}')
    assert fill(backend_of(server))[1] == {"schema"}
    assert fill(backend_of(server), decoding={"format": "free"})[1] == {"free"}
    assert fill(backend_of(server, thinking=True))[1] == {"unsupported"}
    held, free, thinking = server.bodies
    fields = {"grade": {"type": "integer", "minimum": 1, "maximum": 5}, "response": {"type": "string"}}
    schema = {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
    named = {"name": "form", "strict": True, "schema": schema}
    assert held["response_format"] == {"type": "json_schema", "json_schema": named}
    assert held["max_tokens"] >= free["max_tokens"] + len('{"": , "": }')
    assert "response_format" not in free | thinking


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_server_that_refuses_the_schema_is_not_sent_it_again(server, refusal):
    server.answer = lambda body: refusal if "response_format" in body else completion(LINES)
    answer, formats, flags = fill(backend_of(server), times=34)  # as many failures would be an outage
    assert (answer.grade, answer.response, formats, flags) == (4, "Why?", {"refused"}, set())
    assert sum("response_format" in body for body in server.bodies) <= 3


def test_one_prompts_failure_is_not_blamed_on_the_schema(server):
    whole = completion('{"grade": 4, "response": "Why?"}')
    server.answer = lambda body: failure(400, "Invalid schema") if "Hi 0" in str(body) else whole
    _, formats, flags = fill(backend_of(server), times=3)
    assert (formats, "rejected_prompt" in flags) == ({"schema"}, True)


def test_refused_probabilities_do_not_cost_the_schema(server):
    whole = completion('{"grade": 4, "response": "Why?"}')
    server.answer = lambda body: failure(400, "Not allowed") if "logprobs" in body else whole
    answer, formats, flags = fill(backend_of(server), times=2, probabilities=True)
    assert (answer.expected("grade"), formats, flags) == (4, {"schema"}, {"no_probabilities"})


def test_an_apis_probabilities_are_read_from_its_json(server):
    def token(text, chance=1.0):
        return {"token": text, "logprob": math.log(chance), "bytes": list(text.encode())}

    tokens = [token(each) | {"top_logprobs": [token(each)]} for each in ('{"', "grade", '":', "4", "}")]
    tokens[3]["top_logprobs"] = [token("4", 0.6), token("2", 0.2), token("9", 0.2)]
    status, body = completion('{"grade":4}')
    body["choices"][0]["logprobs"] = {"content": tokens}
    server.answer = lambda _: (status, body)
    for _ in range(2):
        answer = fill(backend_of(server), Form(grade=Number(1, 5)), decoding={"cache": True}, probabilities=True)[0]
        assert answer.expected("grade") == pytest.approx(3.5)
    assert [(each["logprobs"], each["top_logprobs"]) for each in server.bodies] == [(True, 20)]


@pytest.mark.parametrize("met", ["grammar", "refused", "ignored"])
def test_a_vllm_server_gets_the_expression(tiny, met):
    text = ' 4\nResponse: "Why?"' if met == "grammar" else " 4\nResponse: Why?"
    tokens = [*make_tokenizer()(text, add_special_tokens=False).input_ids, 0]
    with closing(VllmStandIn(tiny)) as server:
        whole = 200, {"choices": [{"token_ids": tokens, "finish_reason": "stop"}]}
        server.answer = lambda body: failure(400, "No") if met == "refused" and "structured_outputs" in body else whole
        answer, formats, _ = fill(VllmBackend(server.model.removeprefix("vllm:"), VllmOptions(check_weights=False)))
    assert (answer.grade, answer.response, formats) == (4, "Why?", {met})
    assert list(server.bodies[0]["structured_outputs"]) == ["regex"]


def test_a_result_counts_and_tells_how_forms_were_met_on_one_board(cli, server):
    ignored = cli(RUN, server.model, "--judge", server.model, "--out", "runs/a").json
    assert (ignored["formats"]["responder"], list(ignored["formats"]["judge"])) == ({"ignored": 3}, ["ignored"])
    assert "The responder did not keep to the constraint that it was sent in 3 of 3 calls" in str(ignored["notes"])
    assert "The judge did not keep" in str(cli("score runs/a --json").json["notes"])
    free = cli(RUN, script("talker", "Strategy: Question\nResponse: Why?"), "--out", "runs/b").json
    assert "The responder cannot be held to a form" in str(free["notes"])
    one, other = (RunFolder(Path("runs", name)).config().settings for name in "ab")
    assert (one.decoding != other.decoding, one.protocol == other.protocol) == (True, True)


def test_a_dry_run_fills_in_the_forms_that_later_calls_rest_on(server):
    spans = Spans({"mood": ["Sad"], "act": ["Ask"]}, required="act")
    form = Form(points=Repeat(Text(), 2, 3), pick=OneOf(["A", "B"]), grade=Number(2, 5), said=spans)
    answer = fill(Meter(backend_of(server)), form, probabilities=True)[0]
    assert (answer.is_sound, len(answer.points), list(answer.probabilities)) == (True, 3, ["pick", "grade"])
    assert server.bodies == []


def read(field, *steps):
    """Each step lists tokens with their probabilities, and the first is the one that was written."""
    made = [
        Step.of(next(iter(each)).encode(), [(token.encode(), math.log(chance)) for token, chance in each.items()])
        for each in steps
    ]
    done = Completion("Pick:" + "".join(next(iter(each)) for each in steps), 0, steps=tuple(made))
    return fill(scripted_backend("judge", lambda _: done), Form(pick=field), probabilities=True)[0]


@pytest.mark.parametrize(
    ("field", "steps", "expected"),
    [
        (OneOf(["Yes", "No"]), [{" Yes": 0.3, " No": 0.1, " Not": 0.6}], {"Yes": 0.75, "No": 0.25}),
        (  # labels that share their first token, of which one opens another
            OneOf(["Much", "Much worse", "Much better", "Same"]),
            [{" Much": 0.8, " Same": 0.2}, {" better": 0.5, " wor": 0.25, "\n": 0.25}],
            {"Much": 0.2, "Much worse": 0.2, "Much better": 0.4, "Same": 0.2},
        ),
        (OneOf(["A b", "A c", "D"]), [{" D": 0.6, " A": 0.4}], {"A b": 0.2, "A c": 0.2, "D": 0.6}),
        (Number(1, 10), [{" ": 1}, {"1": 0.8, "9": 0.2}, {"0": 0.75, "\n": 0.25}], {1: 0.2, 9: 0.2, 10: 0.6}),
        (Number(1, 10), [{" ": 1}, {"9": 0.8, "1": 0.2}], {9: 0.8, 10: 0.2}),
        (Number(1, 10), [{" ": 1}, {"2": 0.8, "1": 0.2}], {1: 0.2, 2: 0.8}),
        (Number(1, 10), [{" ": 1}, {"9": 0.7, "1": 0.1, "10": 0.2}], {1: 0.1, 9: 0.7, 10: 0.2}),
    ],
)
def test_probabilities_follow_the_tokens_of_each_value(field, steps, expected):
    found = read(field, *steps).probabilities["pick"]
    assert {value: chance for value, chance in found.items() if chance} == pytest.approx(expected)


def test_a_labels_expected_value_needs_a_number_for_each():
    answer = read(OneOf(["Yes", "No"]), {" Yes": 0.75, " No": 0.25})
    assert answer.expected("pick", {"Yes": 1, "No": -1}) == pytest.approx(0.5)
    with pytest.raises(ValueError, match="a number for each of its labels"):
        answer.expected("pick", {"Yes": 1})
    assert read(OneOf(["Yes", "No"]), {" Hm": 1}).expected("pick", {"Yes": 1, "No": 0}) is None


@pytest.mark.parametrize(("spans", "flags"), [(2, set()), (3, {"most_spans"})])
def test_reaching_the_most_spans_is_counted(spans, flags):
    model = scripted_backend("tagger", " ".join(['<Ask> "Why?"'] * spans))
    model.capabilities = {"generate", "prefill", "grammar"}
    assert fill(model, Form(said=Spans({"act": ["Ask"]})), decoding={"max_tokens": 8})[1:] == ({"grammar"}, flags)


@pytest.mark.parametrize(
    ("field", "text", "flags"),
    [
        (Spans({"act": ["Ask"]}), '<Ask> "What do you mean by "', {"cut_off"}),
        (Spans({"act": ["Ask"]}), '<Ask> "I see. " <Ask> "Why?"', set()),
        (Speech(heading="Said"), 'Said: "Tell her:"', {"cut_off"}),
        (Speech(heading="Said"), 'Said: "Tell her: "no""', set()),
        (Text(3), "Said: they feel that", {"most_words"}),
        (Text(3), "Said: very low", set()),
        (Repeat(Text(3)), "Said:\n1. listen\n2. ask them what", {"most_words"}),
    ],
)
def test_text_that_the_grammar_ended_is_counted(field, text, flags):
    model = scripted_backend("ended", text)
    model.capabilities = {"generate", "prefill", "grammar"}
    assert fill(model, Form(said=field))[1:] == ({"grammar"}, flags)


@pytest.mark.parametrize(
    ("arguments", "fields", "message"),
    [(("Hi", Speech()), {}, "Give each field a name"), (("Hi",), {"top_k": Number(1, 5)}, "'top_k' is a setting")],
)
def test_a_wrong_call_is_explained(arguments, fields, message):
    with pytest.raises(TypeError, match=message):
        with_context(scripted_backend("any", ""), lambda ctx: ctx.fill(*arguments, **fields))


def test_a_label_that_takes_nearly_every_turn_is_told_once():
    def notes(**labels):
        return _collapses([*[Sample("", "", "", "", **labels)] * 19, Sample("", "", "", "")])

    assert notes(emotion="private words") == ["The method named one emotion on 19 of 20 turns."]
    assert notes(concepts=(Concept("Ask", "topic"),)) == ["The method opened with one concept, Ask, on 19 of 20 turns."]
    assert (len(notes(strategy="Ask", concepts=(Concept("Ask"),))), notes()) == (1, [])


@pytest.mark.parametrize(
    ("has_grammar", "is_trained", "format", "asked_in"),
    [
        (True, False, "constrained", "system"),
        (False, True, "free", "system"),
        (True, False, "free", "user"),
        (False, False, "constrained", "user"),
    ],
)
def test_the_wording_stands_up_front_only_for_a_model_that_cannot_forget_it(has_grammar, is_trained, format, asked_in):
    backend = ScriptedModel(LINES)
    backend.is_trained = is_trained
    backend.can = lambda capability: capability in ("generate", "prefill") or (capability == "grammar" and has_grammar)
    prompt = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]
    _, trace = with_context(backend, lambda ctx: ctx.fill(prompt, FORM.up_front()), format=format)
    assert [said["role"] for said in trace.calls[0].prompt if "Grade:" in said["content"]] == [asked_in]


def test_a_dialogues_turns_share_the_wording_up_front_and_dialogues_differ_in_its_order():
    form = Form(strategy=OneOf(list("ABCD")), response=Speech()).up_front()

    def system_messages(opening):
        history = (Utterance("user", opening), Utterance("agent", "Why?"), Utterance("user", "Work."))
        turns = [Turn("", "", history[:length]) for length in (1, 2, 3)]
        return {form.ask(turn.messages("Be kind.", f"Request {at}"))[0]["content"] for at, turn in enumerate(turns)}

    dialogues = [system_messages(f"It is day {day}.") for day in range(40)]
    assert {len(each) for each in dialogues} == {1}
    assert {each.pop().partition("one of: ")[2][0] for each in dialogues} == set("ABCD")


@pytest.mark.parametrize(
    ("form", "max_tokens", "sent"),
    [
        (Form(response=Speech()), 64, 64),
        (Form(response=Speech(heading="Response")), 64, 64 + 9),
        (Form(response=Speech(heading="Response")), 512, 512),
        (Form(plan=Text(), response=Speech()), 160, 160),
    ],
)
def test_max_tokens_limits_the_whole_unless_speech_would_lose_its_room_to_headings(form, max_tokens, sent):
    model = ScriptedModel("Why?")
    fill(model, form, max_tokens=max_tokens)
    assert model.requests[0].sampling.max_tokens == sent


def test_a_label_that_is_written_freely_has_room_for_a_preamble():
    model = ScriptedModel("Sure! Based on the conversation so far, the best answer is **yes**.")
    answer, _, _ = fill(model, Form(verdict=OneOf(["yes", "no"])))
    assert answer.verdict == "yes"
    assert model.requests[0].sampling.max_tokens >= 32
