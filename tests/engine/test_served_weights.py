"""Other weights behind the same URL and name."""

import asyncio
from itertools import count, cycle
from pathlib import Path

import pytest

from harness import ConfigError
from harness.backends import openai
from harness.engine.context import Model, Trace
from harness.engine.engine import Engine
from harness.engine.served import same_weights
from harness.runs.results.fingerprint import configuration_id
from harness.runs.results.folder import RunFolder
from tests.support.helpers import read_lines
from tests.support.stub_server import completion

RUN = "run --method direct --task sample --judge none --set score.resamples=100 --set method.ask_strategy=false --model"
LONG = "That is a big change, and it takes time to feel at home in a place where every face is new, so"


def serve(server, text, **card):
    """`text` may be a function, for a server whose answers vary."""
    server.answer = server.answer_probe = lambda body: completion(text() if callable(text) else text)
    server.listing = 200, {"data": [{"id": "stub", "created": len(server.bodies), **card}]}


def ask(server, run, embed=False, **options):
    """One call for a piece of work, through the cache."""
    backends = {"responder": openai.OpenAIBackend(f"stub@{server.url}", openai.OpenAIOptions(**options))}
    backends["responder"].check()

    async def go():
        async with same_weights(Path(run, "servers.json"), backends), Engine(backends, use_cache=True) as engine:
            model = Model(engine, "responder", Trace("turn"))
            return await model.embed("Hi") if embed else (await model.generate("Hi")).text

    return asyncio.run(go())


def replies(folder):
    return [line["response"] for line in read_lines(f"{folder}/samples.jsonl")]


def test_a_longer_run_holds_no_answer_of_the_earlier_weights(cli, server):
    serve(server, "Old.")
    assert cli(RUN, server.model, "--limit", 2, "--out", "short").status == 0
    serve(server, "New.")
    assert cli(RUN, server.model, "--limit", 4, "--out", "long").status == 0
    assert replies("long") == ["New."] * 4


@pytest.mark.parametrize("first", [(), ("--set", "models.responder.budget_calls=5")], ids=["finished", "unfinished"])
def test_a_run_is_neither_resumed_nor_returned_under_other_weights(cli, server, first):
    command = RUN, server.model, "--limit", 4
    serve(server, "Old.")
    assert cli(*command, *first).status == len(first) // 2
    (folder,) = Path("runs").iterdir()
    before = replies(folder)
    serve(server, "New.")
    refused = cli(*command)
    assert (refused.status, "now runs other weights" in refused.err, replies(folder)) == (2, True, before)
    assert cli(*command, "--set", "models.responder.deployment=new").status == 0
    serve(server, "Old.")
    assert cli(*command).status == 0
    assert sorted(map(replies, Path("runs").iterdir())) == [["New."] * 4, ["Old."] * 4]


def test_a_hosted_model_that_never_repeats_itself_resumes_and_its_seeds_group(cli, server):
    numbers = count()

    def restarted_and_run(*flags):
        serve(server, lambda: f"Reply {next(numbers)}.")
        return cli(*command, *flags).status

    command = RUN, server.model, "--limit", 4
    assert (restarted_and_run("--dry-run"), server.bodies + server.probes) == (0, [])
    assert (restarted_and_run("--set", "models.responder.budget_calls=5"), restarted_and_run()) == (1, 0)
    assert len(server.bodies) == 4
    assert "already finished" in cli(*command).err
    assert cli(*command, "--seed", 1).status == 0
    first, second = (configuration_id(RunFolder(folder).config()) for folder in Path("runs").iterdir())
    assert first == second


def test_each_set_of_weights_keeps_its_own_cache(server):
    for run, text in enumerate(["Old.", "New.", "Old.", "New."]):
        serve(server, text)
        assert ask(server, f"run{run}") == text
    assert len(server.bodies) == 2


def test_weights_that_the_probe_cannot_tell_apart_differ_by_their_listing(server):
    serve(server, "Same.", root="/models/step-100")
    ask(server, "first")
    serve(server, "Same.", root="/models/step-200")
    ask(server, "second")
    assert len(server.bodies) == 2
    with pytest.raises(ConfigError, match="other weights"):
        ask(server, "first")
    assert ask(server, "first", check_weights=False) == "Same."


def test_a_server_whose_answers_drift_late_shares_its_cache_until_its_weights_change(server):
    numbers = count()
    serve(server, lambda: f"{LONG} {next(numbers)}")
    assert ask(server, "first") == ask(server, "second")
    serve(server, lambda: f"{LONG.replace('big', 'huge')} {next(numbers)}")
    assert "huge" in ask(server, "third")
    with pytest.raises(ConfigError, match="other weights"):
        ask(server, "first")


def test_a_server_that_wavers_is_not_taken_for_another(server):
    serve(server, "Hello there.")
    first = ask(server, "run")
    serve(server, cycle(["Hi there."] * 6 + ["Hello there."]).__next__)
    assert ask(server, "run") == first


def test_answers_of_weights_that_cannot_be_recognised_stay_within_their_run(server, capsys):
    numbers = count()
    serve(server, lambda: f"{next(numbers)}")
    assert ask(server, "first") == ask(server, "first") != ask(server, "second")
    assert "--set models.responder.deployment=LABEL" in capsys.readouterr().err
    assert ask(server, "third", deployment="mine") == ask(server, "fourth", deployment="mine")


def test_an_embedding_model_is_known_by_a_vector(server):
    for run, vector in enumerate([[0.6, 0.8], [0.6, -0.8], [0.6, 0.8]]):
        answer = 200, {"data": [{"index": 0, "embedding": vector}]}
        server.answer = server.answer_probe = lambda body, answer=answer: answer
        assert ask(server, f"run{run}", embed=True) == vector
    assert len(server.bodies) == 2


def test_an_alias_at_openai_is_known_by_its_snapshot_whatever_it_answers(server, monkeypatch):
    def point_at(snapshot):
        server.answer = server.answer_probe = lambda _: (200, completion(f"{next(numbers)}")[1] | {"model": snapshot})

    numbers = count()
    monkeypatch.setattr(openai, "OPENAI_URL", server.url)
    server.listing = 200, {"data": [{"id": "stub"}]}
    point_at("stub-2024-05-13")
    unprobed = ask(server, "unprobed", check_weights=False)
    assert ask(server, "first") == ask(server, "second") == unprobed
    point_at("stub-2024-08-06")
    assert ask(server, "third") == ask(server, "fourth") != unprobed
    with pytest.raises(ConfigError, match="other weights"):
        ask(server, "first")


def test_a_vllm_server_is_probed_too(cli, server, wide):
    def run_on(token):
        answer = 200, {"choices": [{"token_ids": [token], "finish_reason": "stop"}]}
        server.answer = server.answer_probe = lambda body: answer
        return cli(RUN, f"vllm:{wide}@{server.url}", "--limit", 2)

    server.listing = 200, {"data": [{"id": str(wide), "max_model_len": 2048}]}
    assert run_on(70).status == 0
    assert "now runs other weights" in run_on(71).err
    assert "already finished" in run_on(70).err
