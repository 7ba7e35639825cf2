from pathlib import Path

import pytest

from tests.support.stub_server import completion

GRADES = "Acceptance: 1\nEffectiveness: 1\nSensitivity: 1\nFluency: 1\nEmotion: 1"
ANSWER = "Emotion: sadness\nStrategy: Question\n1. a\n2. b\n3. c\n4. d\nBest number: 1\nResponse: Why?"


@pytest.mark.parametrize("method", ["direct", "self-refine", "fsm", "ps", "sot", "tot"])
def test_the_estimate_calls_nothing_and_matches_the_run(cli, server, method):
    special = {"You grade": GRADES, "Turn only point": "Why?"}
    server.answer = lambda body: completion(next((text for cue, text in special.items() if cue in str(body)), ANSWER))
    command = (
        f"run --method {method} --task sample --limit 6 --no-cache --json --model {server.model} --judge {server.model}"
    )
    estimate = cli(command, "--dry-run").json["estimate"]
    assert server.bodies == [] and not Path("runs").exists()
    assert estimate["responder"]["calls"] == cli(command).json["usage"]["calls"]
    assert estimate["responder"]["calls"] + estimate["judge"]["calls"] == len(server.bodies)
    assert estimate["responder"]["min_cost"] is None


def test_tokens_follow_the_real_prompts_and_prices_give_a_range(cli, tiny, server):
    command = "run --method direct --task sample --judge none --json --set decoding.max_tokens=2 --model"
    estimate = cli(command, tiny, "--dry-run").json["estimate"]["responder"]
    assert estimate["prompt_tokens"] == pytest.approx(cli(command, tiny).json["usage"]["prompt_tokens"], rel=0.1)
    prices = "--set", "models.responder.input_price=2000", "--set", "models.responder.output_price=1e6"
    priced = cli(command, server.model, "--dry-run", *prices).json["estimate"]["responder"]
    assert priced["min_cost"] == pytest.approx(priced["prompt_tokens"] * 0.002)
    cli(command, server.model)
    limits = [body.get("max_completion_tokens") or body["max_tokens"] for body in server.bodies]
    assert priced["max_cost"] - priced["min_cost"] == pytest.approx(sum(limits))
    assert f"{priced['max_cost']:,.2f}" in cli(command.replace(" --json", ""), server.model, "--dry-run", *prices).out
