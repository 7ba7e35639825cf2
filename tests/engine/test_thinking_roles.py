"""Reasoning models as judge, simulator and critic, and servers whose template opens the thought."""

import asyncio

import pytest

import harness
from harness import Backend, Completion, Options, Sample, Turn, Utterance, rate_satisfaction
from harness.backends import openai
from harness.engine.context import Model, Trace
from harness.engine.engine import Engine
from harness.judges import verdicts as verdicts
from harness.judges.criteria import CRITERIA
from harness.judges.rubric import rate_reply
from harness.testing import ScriptedModel
from tests.support.scripted import verdict, with_context
from tests.support.simulators import simulator
from tests.support.stub_server import completion, failure

TURN = Turn("0:1", "0", (Utterance("user", "I lost my job."),))
THOUGHT = "Let me weigh this. " * 300  # 1,200 words, each of which counts as a token here
ANSWERS = {
    "You grade": verdict(1, 1, 1, 1, 0),
    "You rate": "\n".join(f"{name}: 4" for name in CRITERIA),
    "You compare": "JUDGE: [[B]]",
    "trouble stand": "solved",
    "You are a person": "Thank you.",
}


def written(messages, limit, opener="<think>"):
    answer = next((text for cue, text in ANSWERS.items() if cue in str(messages)), "OK")
    words = f"{opener}{THOUGHT}</think>{answer}".split(" ")
    return " ".join(words[:limit]), "length" if len(words) > limit else "stop"


def marked(body):
    return completion(*written(body["messages"], body["max_tokens"]))


def opened_by_the_template(body):
    return completion(*written(body["messages"], body["max_tokens"], opener=""))


def in_a_field(body):
    text, reason = written(body["messages"], body["max_tokens"], opener="")
    thought, _, answer = text.partition("</think>")
    return completion(answer or None, reason, reasoning_content=thought)


def hidden(body):
    if body["max_tokens"] < 16:
        return failure(400, "Could not finish the message because max_tokens or model output limit was reached.")
    text, reason = written(body["messages"], body["max_tokens"])
    return completion(text.partition("</think>")[2], reason)


def in_a_small_window(body):
    return failure(400, "The maximum context length is 4096.") if body["max_tokens"] > 3000 else marked(body)


class Local(Backend):
    kind = "local-thinker"
    context_window = 4096

    async def generate(self, request):
        assert request.sampling.max_tokens + self.count_tokens(str(request.messages)) < self.context_window
        text, reason = written(request.messages, request.sampling.max_tokens)
        return Completion(text, len(text.split()), "length" if reason == "length" else "end")


def on(server, answer, **options):
    server.answer = answer
    return openai.OpenAIBackend(f"stub@{server.url}", openai.OpenAIOptions(**options))


def as_judge(backend, work):
    async def go():
        async with Engine({"judge": backend}) as engine:
            return await work(Model(engine, "judge", Trace("turn")))

    return asyncio.run(go())


@pytest.mark.parametrize("style", [marked, opened_by_the_template, in_a_field, hidden, in_a_small_window, Local])
def test_a_reasoning_model_judges_and_plays_the_user_by_default(server, style):
    async def every_part(model):
        satisfaction = await rate_satisfaction(model, TURN, "I am sorry.")
        rubric = await rate_reply(model, Sample("0:1", "0", "I am sorry.", "", history=TURN.history))
        pair = await verdicts.ask(model, verdicts.Question(TURN, "Oh.", "I am sorry."), 1024)
        plain, strict = simulator(), simulator(stop="critic")
        said = await plain.step(model, plain.open("episode", "0"), "I am sorry.")
        ending = await strict.step(model, strict.open("episode", "0"), "I am sorry.")
        return sum(satisfaction.values()), rubric["fluency"], pair.letter, said.history[-1].text, ending, model.flags

    backend = Local("", Options()) if style is Local else on(server, style)
    assert as_judge(backend, every_part) == (4, 4, "B", "Thank you.", "solved", set())


def test_a_model_that_is_known_to_think_wastes_no_call(server):
    assert as_judge(on(server, hidden, reasoning_effort="low"), lambda model: rate_satisfaction(model, TURN, "Oh."))
    assert len(server.bodies) == 1


@pytest.mark.parametrize("limits", [(128, 2000), (2000, 128)])
def test_a_cut_off_thought_is_no_reply_whichever_answer_comes_first_or_is_cached(server, limits):
    async def work(ctx):
        return {limit: (await ctx.generate("Hi", max_tokens=limit)).text for limit in limits}

    for _ in range(2):
        texts, trace = with_context(on(server, opened_by_the_template), work, cache=True)
        assert (texts, trace.flags) == ({128: "", 2000: "OK"}, {"cut_off", "unclosed_reasoning"})
    assert len(server.bodies) == 3


def test_a_stop_string_inside_such_a_thought_does_not_make_it_the_reply(server):
    backend = on(
        server, lambda body: completion("Let me weigh this") if "stop" in body else opened_by_the_template(body)
    )
    assert with_context(backend, lambda ctx: ctx.generate("Hi", max_tokens=2000, stop="."))[0].text == "OK"


@pytest.mark.parametrize("finished", ["OK", "<think>Easy.</think>OK"])
def test_a_cut_off_reply_stays_the_reply_where_no_template_opens_a_thought(server, finished):
    backend = on(
        server, lambda body: completion(finished) if body["max_tokens"] > 128 else completion("I am", "length")
    )
    done, trace = with_context(backend, lambda ctx: ctx.generate("Hi"))
    assert (done.text, trace.flags) == ("I am", {"cut_off"})


def test_the_user_is_asked_about_a_server_that_never_finishes(server, capsys):
    def reply(**options):
        backend = on(server, lambda body: completion("The person is upset", "length"), **options)
        done, trace = with_context(backend, lambda ctx: ctx.generate("Hi"))
        return done.text, trace.flags

    assert reply() == ("The person is upset", {"cut_off"})
    assert "--set models.responder.thinking=true" in capsys.readouterr().err
    assert reply(thinking=True) == ("", {"cut_off", "unclosed_reasoning"})


@pytest.mark.parametrize(
    ("answer", "flag", "words"),
    [
        (completion("<think>On and on", "length"), "judge_still_thinking", "was still thinking"),
        (completion(None, refusal="No."), "judge_refused", "refused to answer"),
        (completion("A fine reply."), "judge_unreadable", "did not write its grades"),
    ],
)
def test_a_judge_that_scored_nothing_says_why(server, capsys, answer, flag, words):
    server.answer = lambda body: answer
    result = harness.run(method="direct", task="sample", limit=2, model=ScriptedModel("Oh."), judge=server.model)
    metric = result.metrics["satisfaction"]
    assert (metric.value, metric.unscored, flag in metric.flags) == (None, 2, True)
    assert f"2 of 2 replies (direct) are unscored: the judge {words}" in capsys.readouterr().err


def test_a_grade_that_was_cut_off_is_not_read(server):
    backend = on(server, lambda body: completion(verdict(1, 1, 1, 1, 0), "length"), thinking=False)
    assert as_judge(backend, lambda model: rate_satisfaction(model, TURN, "Oh.")) is None


@pytest.mark.parametrize("rejected", [("temperature",), ("stop", "top_p", "temperature")])
def test_a_hosted_reasoning_model_that_rejects_our_settings_judges_and_plays_the_user(server, rejected):
    def strict(body):
        name = next((name for name in rejected if name in body), None)
        return failure(400, f"Unsupported value: '{name}' is not supported with this model.") if name else hidden(body)

    server.answer = strict
    simulated = {"task.simulate": True, "task.simulator.max_turns": 2, "task.simulator.stop": "critic"}
    models = {"model": ScriptedModel("Go on."), "judge": server.model, "simulator": server.model}
    result = harness.run(method="direct", task="sample", limit=1, set=simulated, **models)
    satisfaction = result.metrics["satisfaction"]
    assert (satisfaction.value, satisfaction.unscored, "own_sampling" in satisfaction.flags) == (4, 0, True)
    assert any(
        note.startswith("The simulator's own defaults applied, since it rejected: temp") for note in result.notes
    )


def test_the_ids_of_an_openai_account_reach_no_other_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-private")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-private")
    harness.run(method="direct", task="sample", limit=1, judge="none", model=server.model)
    assert server.received_headers
    assert "private" not in str(server.received_headers)
