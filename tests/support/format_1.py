"""What the trained methods ask of a model on two small turns. tests/stored/format-1-prompts.json came from this."""

import asyncio
from dataclasses import replace

from harness import Label, Turn, Utterance
from harness.engine.context import Context, Trace
from harness.engine.engine import Engine
from harness.testing import ScriptedModel

SAID = (Utterance("user", "I lost my job."), Utterance("agent", "Oh no."), Utterance("user", "Yes."))
LABELLED = Turn(
    "a:4",
    "a",
    (*SAID, Utterance("agent", "I see.")),
    "Out of work",
    "fear",
    strategies=(Label("Ask", "ask a question"), Label("Advise")),
    emotions=(Label("fear"), Label("joy")),
    topics=(Label("Work"),),
)
TURNS = {"labelled": LABELLED, "bare": replace(LABELLED, history=SAID, strategies=(), emotions=(), topics=())}
DIRECT = 'Strategy: Ask\nResponse: "Why?"'
CASES = {
    "sft": ({}, [DIRECT]),
    "archer": ({"request": False, "history": 1}, [DIRECT]),
    "ecot-sft": ({}, ['User\'s emotion: fear\nStrategy name: Ask\nResponse: "Why?"']),
    "emofsm": ({}, ["Emotion: Fear", "Strategy: Ask", "Why?"]),
    "emofsm/repaired": (
        {"show_emotion": True},
        ["Emotion: I really cannot tell", "Emotion: joy", "Strategy: Ask", "Why?"],
    ),
    "coct-distill": ({}, ["<fear> Oh. <Ask> Why?"]),
    "coct-distill/other": ({"concept_types": ["emotion"], "extra_concepts": ["Wit"], "delimiter": "#"}, ["#Wit# Why?"]),
    "tosca": ({}, ["Why?"]),
    "dqn": ({"history": 1}, ["Why?"]),
    "ppo": ({}, ["Why?"]),
}
PAIRS = [(case, turn) for case in CASES for turn in TURNS if (case, turn) not in (("tosca", "bare"), ("dqn", "bare"))]


def ask(methods, decoding, case, turn, answers=None):
    """The requests that a checkpoint of format 1 gets, its reply and the turn's flags."""
    method, (options, usual) = methods.get(case.partition("/")[0]), CASES[case]
    model = ScriptedModel(*(answers or usual), scores=lambda prompt, choice: choice == "(1)")
    model.prompt_format, model.capabilities = 1, model.capabilities | {"grammar"}
    trace = Trace(turn)

    async def go():
        async with Engine({"responder": model, "planner": model}, decoding, 0, False) as engine:
            return await method.reply(TURNS[turn], Context(engine, trace, method.options(**options)))

    reply = asyncio.run(go())
    return list(map(_sent, model.requests)), reply, trace.flags


def _sent(request):
    """The seed is a hash of the whole request, so it also stands for the sampling settings."""
    settings = [request.prefill, request.sampling.seed] if hasattr(request, "sampling") else list(request.choices)
    return [*(f"{message['role']}: {message['content']}" for message in request.messages), *settings]
