from contextlib import closing
from pathlib import Path

import pytest

import harness
from tests.support.helpers import read_lines
from tests.support.servers import VllmStandIn
from tests.support.stub_server import failure
from tests.support.tosca import arguments

RUN = "run --method direct --task sample --judge none --set decoding.max_tokens=2 --out run --model"


@pytest.fixture
def first(wide):
    with closing(VllmStandIn(wide)) as server:
        yield server


@pytest.fixture
def second(wide):
    with closing(VllmStandIn(wide)) as server:
        yield server


def test_servers_share_a_run_and_each_keeps_its_dialogues(cli, first, second):
    assert cli(RUN, f"{first.model},{second.url}").status == 0
    assert len(first.bodies) + len(second.bodies) == 43
    assert min(len(first.bodies), len(second.bodies)) >= 8
    turns = read_lines("run/samples.jsonl")
    tokenizer = first._tokenizer
    seen = [
        {
            turn["dialogue"]
            for turn in turns
            for body in server.bodies
            if turn["description"] in tokenizer.decode(body["prompt"])
        }
        for server in (first, second)
    ]
    assert len(seen[0] & seen[1]) <= 1
    assert len({body["seed"] for body in first.bodies + second.bodies}) == 43
    assert first.bodies[0]["top_k"] == 10


def test_a_named_deployment_resumes_on_another_server(cli, first, second):
    named = "--limit", 4, "--set", "models.responder.deployment=float32"
    assert cli(RUN, first.model, *named, "--set", "models.responder.budget_calls=3").status == 1
    assert "other settings" in cli(RUN, second.model, "--limit", 4).err
    assert cli(RUN, second.model, *named).status == 0
    assert (len(first.bodies), len(second.bodies)) == (3, 1)


def test_servers_that_run_something_else_are_refused(cli, first, second, wide):
    second.cards[0]["root"] = "other/weights"
    assert "run different models" in cli(RUN, f"{first.model},{second.url}").err
    second.cards[0]["id"] = "chat"
    assert "Choose from: chat" in cli(RUN, second.model).err
    assert "models.responder.source" in cli(RUN, f"vllm:chat@{second.url}").err
    assert "not an option for vLLM servers" in cli(RUN, first.model, "--set", "models.responder.dtype=float16").err
    assert first.bodies == second.bodies == []


def test_an_alias_works_with_its_source(cli, first, wide):
    first.cards[0]["id"] = "chat"
    first.answer = lambda body: (200, {"choices": [{"token_ids": [70, 0], "finish_reason": "stop"}]})
    assert cli(RUN, f"vllm:chat@{first.url}", "--limit", 1, "--set", f"models.responder.source={wide}").status == 0
    assert first.bodies[0]["model"] == "chat"
    assert str(wide.parent) not in Path("run/config.json").read_text()


def test_an_aborted_request_is_a_failure(cli, first):
    first.answer = lambda body: (200, {"choices": [{"token_ids": [70], "finish_reason": "abort"}]})
    assert "2 of 2 turns failed" in cli(RUN, first.model, "--limit", 2).err


def test_a_checkpoints_responder_runs_on_a_server(cli, first, wide):
    harness.run(**arguments(wide, {"train.iterations": 1}, out="trained"))
    evaluate = "run --checkpoint trained --task sample --limit 3 --judge none"
    evaluate += " --set decoding.temperature=0 --set decoding.max_tokens=6"
    answer, first.answer = first.answer, lambda body: failure(404, "Not Found")
    assert "--enable-lora" in cli(evaluate, "--model", first.model, "--out", "served").err
    first.answer = answer
    assert (
        cli(evaluate, "--model", first.model, "--out", "served").status == cli(evaluate, "--out", "local").status == 0
    )
    assert first.bodies[-1]["model"].startswith("harness-")
    served, local = ([line["response"] for line in read_lines(f"{run}/samples.jsonl")] for run in ("served", "local"))
    assert served == local
