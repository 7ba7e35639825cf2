import json
from pathlib import Path

import pytest

from tests.support.helpers import read_lines
from tests.support.stub_server import failure

RUN = "run --method direct --task sample --limit 3 --judge none --out run --model"
KEY = "not-a-real-key"


def arguments(**values):
    return [part for key, value in values.items() for part in ("--set", f"models.responder.{key}={value}")]


def test_an_api_model_gets_messages_and_seeds_and_its_key_is_never_stored(cli, server):
    given = arguments(
        model="stub", base_url=f"{server.url}/chat/completions", auth_token=KEY, num_concurrent=2, deployment="one"
    )
    outcome = cli(RUN, "lm-eval:local-chat-completions", *given)
    assert outcome.status == 0, outcome.err
    assert [line["response"] for line in read_lines("run/samples.jsonl")] == ["How are you?"] * 3
    assert server.bodies[0]["messages"][0]["role"] == "system"
    assert len({body["seed"] for body in server.bodies}) == 3
    assert "not sent: top_k" in outcome.out
    assert not [path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.parametrize("fault", [(200, {"error": "Down"}), failure(429, f"Not for {KEY}")])
def test_an_api_failure_is_never_scored_and_loses_no_answer(cli, server, caplog, fault):
    given = arguments(
        model="stub", base_url=f"{server.url}/chat/completions", auth_token=KEY, max_retries=1, deployment="one"
    )
    healthy = server.answer
    server.answer = lambda body: fault if len(server.bodies) == 3 else healthy(body)
    failed = cli(RUN, "lm-eval:local-chat-completions", *given)
    assert (failed.status, KEY in failed.err + caplog.text) == (1, False)
    assert (cli(RUN, "lm-eval:local-chat-completions", *given).status, len(server.bodies)) == (0, 4)


@pytest.mark.parametrize(
    ("model", "message"), [("lm-eval:hff", "Did you mean 'hf'"), ("lm-eval:hf", "pretrained=NAME")]
)
def test_a_wrong_type_or_missing_model_is_named(cli, model, message):
    outcome = cli(RUN, model)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_a_local_model_is_recorded_by_content_and_batch_size_may_change(cli, tiny):
    def planned(**values):
        return cli(RUN, "lm-eval:hf", "--dry-run", "--json", *arguments(pretrained=tiny, **values)).json["settings"]

    assert planned(batch_size=1) == planned(batch_size=8) != planned(dtype="bfloat16")
    assert str(tiny.parent) not in json.dumps(planned())
