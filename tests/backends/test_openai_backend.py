import threading
from pathlib import Path

import pytest

from harness.backends import openai
from harness.runs.results.folder import RunFolder
from tests.support.helpers import read_lines
from tests.support.scripted import with_context
from tests.support.stub_server import completion, failure

RUN = "run --method direct --task sample --limit 4 --judge none --out run --model"
KEY = "sk-test-not-a-real-key"
PLAIN = "--set", "decoding.format=free", "--set", "method.ask_strategy=false"  # the limit is decoding.max_tokens
# Or else the first call goes alone.
UNPROBED = "--set", "models.responder.check_weights=false", "--set", "decoding.format=free"


def test_a_server_gets_the_settings_and_its_tokens_are_counted(cli, server):
    result = cli(RUN, server.model, *PLAIN, "--json").json
    assert result["usage"] == {"calls": 4, "prompt_tokens": 44, "completion_tokens": 28}
    body = server.bodies[0]
    assert (body["model"], body["temperature"], body["top_p"], body["max_tokens"]) == ("stub", 0.7, 0.9, 128)
    assert "top_k" not in body
    assert len({body["seed"] for body in server.bodies}) == 4
    settings = RunFolder(Path("run")).config().settings
    assert settings.models["responder"].left_out == ["top_k"]
    assert any("not sent: top_k" in note for note in result["notes"])
    assert settings.decoding.prefill is False


def test_top_k_and_the_length_parameter_on_request(cli, server):
    options = "models.responder.send_top_k=true", "models.responder.length_parameter=max_completion_tokens"
    assert cli(RUN, server.model, *PLAIN, "--set", options[0], "--set", options[1]).status == 0
    assert (server.bodies[0]["top_k"], server.bodies[0]["max_completion_tokens"]) == (10, 128)
    assert "max_tokens" not in server.bodies[0]


def test_the_openai_key_goes_to_a_named_server_only_on_request(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert cli(RUN, server.model).status == 0
    assert KEY not in str(server.keys)
    asked = cli(
        RUN, server.model, "--out", "asked", "--no-cache", "--set", "models.responder.api_key_env=OPENAI_API_KEY"
    )
    assert asked.status == 0
    assert server.keys[-1] == f"Bearer {KEY}"
    assert not [path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.fixture
def official(server, monkeypatch):
    """The stub, standing in for OpenAI itself."""
    monkeypatch.setattr(openai, "OPENAI_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    server.listing = 200, {"object": "list", "data": [{"id": "gpt-4o"}]}
    return server


def test_openai_itself_gets_the_key_and_its_own_length_parameter(cli, official):
    assert cli(RUN, "openai:gpt-4o", *PLAIN).status == 0
    assert official.bodies[0]["max_completion_tokens"] == 128
    assert set(official.keys) == {f"Bearer {KEY}"}


def test_an_unknown_openai_model_is_caught_before_any_call(cli, official):
    outcome = cli(RUN, "openai:gpt4o")
    assert (outcome.status, official.bodies) == (2, [])
    assert "Did you mean 'gpt-4o'?" in outcome.err


@pytest.mark.parametrize(
    ("answer", "status", "message"),
    [
        (failure(401, f"Incorrect API key provided: {KEY}"), 2, "refused the key"),
        (failure(404, "No such model"), 2, "Unknown model 'gpt-4o'"),
        (failure(400, "temperature is not supported", "unsupported_value"), 2, "temperature is not supported"),
        (failure(429, "Quota", "insufficient_quota"), 1, "quota"),
        (failure(400, f"Bad request from {KEY}"), 1, "Bad request from [key]"),
        (completion("Half an ans", "abort"), 1, "no whole answer"),
        (completion(None, None), 1, "gives empty answers"),
        ((200, {"detail": "not the API"}), 1, 'without a completion: {"detail": "not the API"}'),
    ],
)
def test_faults_are_reported_without_the_key_and_never_scored(cli, official, answer, status, message):
    official.answer = lambda body: answer
    outcome = cli(RUN, "openai:gpt-4o")
    assert outcome.status == status
    assert message in outcome.err
    assert KEY not in outcome.err
    is_retried = any(official.bodies.count(body) > 1 for body in official.bodies)
    assert is_retried == (answer[0] == 200)
    assert not Path("run/metrics.json").exists()


def test_rate_limits_and_server_errors_get_bounded_retries(cli, server):
    answers = iter([failure(429, "Slow down"), failure(503, "Busy")])
    server.answer = lambda body: next(answers, completion("Response: Hi"))
    outcome = cli(RUN, server.model)
    assert (outcome.status, len(server.bodies)) == (0, 6)
    assert "Retry 1 of 5" in outcome.err and "2 retries in all" in outcome.err
    server.answer = lambda body: failure(500, "Down")
    assert cli(RUN, server.model, "--out", "down", "--no-cache", "--set", "models.responder.retries=1").status == 1
    assert len(server.bodies) == 6 + 4 * 2 + 2  # one harmless prompt shows that the schema is not the cause


def test_null_content_and_refusals_are_flagged(cli, server):
    server.answer = lambda body: completion(None, refusal="No.")
    assert cli(RUN, server.model).status == 0
    assert {"refusal", "empty_response"} <= set(read_lines("run/samples.jsonl")[0]["flags"])


def test_requests_run_together_up_to_the_limit(cli, server):
    together, in_flight, most = threading.Barrier(2, timeout=20), [], []

    def answer(body):
        in_flight.append(body)
        most.append(len(in_flight))
        together.wait()
        in_flight.remove(body)
        return completion("Response: Hi")

    server.answer = answer
    assert cli(RUN, server.model, *UNPROBED, "--set", "models.responder.concurrency=2").status == 0
    assert max(most) == 2


def test_a_password_in_the_url_is_refused_without_being_repeated(cli, server):
    outcome = cli(RUN, server.model.replace("//", "//me:secret@"))
    assert outcome.status == 2
    assert "secret" not in outcome.err


def test_a_retry_waits_as_long_as_the_server_asks(cli, server):
    answers = iter([failure(429, "Slow down")])
    server.answer, server.headers = lambda body: next(answers, completion("Response: Hi")), {"Retry-After": "1"}
    assert "answered 429: Slow down. Retry 1 of 5 follows in 1.0 s" in cli(RUN, server.model).err


@pytest.mark.parametrize("accepted", ["max_tokens", "max_completion_tokens"])
@pytest.mark.parametrize("is_openai", [False, True])
def test_the_length_limit_gets_the_name_that_the_server_accepts(cli, server, request, accepted, is_openai):
    other = openai.OTHER_LENGTH_NAME[accepted]
    refusal = failure(400, f"Unsupported parameter: '{other}'. Use '{accepted}' instead.")
    server.answer = lambda body: refusal if other in body else completion("Response: Hi")
    model = "openai:gpt-4o" if is_openai and request.getfixturevalue("official") else server.model
    assert cli(RUN, model, *PLAIN).status == 0
    assert [body[accepted] for body in server.bodies if accepted in body] == [128] * 4


def test_a_limit_that_is_too_large_is_not_mistaken_for_a_wrong_name(cli, server):
    server.answer = lambda body: failure(400, "max_tokens is too large")
    assert "too large" in cli(RUN, server.model).err
    assert {"max_tokens" in body for body in server.bodies} == {True}


def test_a_rejected_setting_is_left_out_only_on_request_and_that_is_shown(cli, server):
    refusal = failure(400, "Unsupported value: 'temperature' does not support 0.7", "unsupported_value")
    server.answer = lambda body: refusal if "temperature" in body else completion("Response: Hi")
    refused = cli(RUN, server.model)
    assert (refused.status, "models.responder.omit=temperature" in refused.err) == (2, True)
    allowed = cli(RUN, server.model, "--out", "allowed", "--set", "models.responder.omit=temperature")
    assert (allowed.status, "not sent: temperature, top_k" in allowed.out) == (0, True)


def test_stops_past_the_apis_four_are_applied_here(server):
    server.answer = lambda body: completion("one two")
    backend = openai.OpenAIBackend(f"stub@{server.url}", openai.OpenAIOptions())
    done, _ = with_context(backend, lambda ctx: ctx.generate("Hi", stop=[*"ABCD", " two"]))
    assert (done.text, server.bodies[0]["stop"]) == ("one", [*"ABCD"])


def test_a_filtered_prompt_is_a_refusal_and_blocks_nothing(cli, server):
    server.answer = lambda body: failure(400, "Filtered", "content_filter")
    assert cli(RUN, server.model, "--json").json["flags"]["refusal"] == 4


def test_content_in_parts_and_missing_counts_are_read(cli, server):
    status, body = completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": "Response: Hi"}])
    server.answer = lambda _: (status, body | {"usage": {"prompt_tokens": 3, "completion_tokens": None}})
    assert cli(RUN, server.model).status == 0
    assert read_lines("run/samples.jsonl")[0]["response"] == "Hi"


def test_a_malformed_answer_is_not_cached(cli, server):
    healthy, server.answer = server.answer, lambda body: completion({"not": "text"})
    assert cli(RUN, server.model).status == 1
    server.answer = healthy
    assert cli(RUN, server.model).status == 0
    assert [line["response"] for line in read_lines("run/samples.jsonl")] == ["How are you?"] * 4


def test_calls_in_flight_are_saved_when_the_quota_runs_out(cli, server):
    together = threading.Barrier(4, timeout=20)

    def answer(body):
        if together.wait() == 0:
            return failure(429, "Quota", "insufficient_quota")
        threading.Event().wait(0.3)
        return completion("Response: Hi")

    server.answer = answer
    assert cli(RUN, server.model, *UNPROBED).status == 1
    server.answer = lambda body: completion("Response: Hi")
    assert (cli(RUN, server.model, *UNPROBED).status, len(server.bodies)) == (0, 5)


@pytest.mark.parametrize("fault", [failure(503, "Down"), completion("Half an ans", "abort")])
def test_an_outage_stops_the_run_early(cli, server, fault):
    server.answer = lambda body: fault
    flags = "--set", "models.responder.retries=0", "--set", "models.responder.concurrency=1"
    outcome = cli(RUN, server.model, "--limit", "all", *flags)
    assert (outcome.status, "32 calls in a row" in outcome.err) == (1, True)
    assert len(server.bodies) < 40


@pytest.mark.parametrize("budget", ["budget_calls=3", "budget_tokens=1200"])
def test_a_budget_stops_the_run_and_resuming_repeats_no_call(cli, server, budget):
    status, body = completion("Strategy: Question\nResponse: Why?")
    server.answer = lambda _: (status, body | {"usage": {"prompt_tokens": 390, "completion_tokens": 10}})
    command = RUN.replace("direct", "direct-refine"), server.model, *UNPROBED, "--set", f"models.responder.{budget}"
    stopped = cli(*command)
    assert (stopped.status, "allows no further call" in stopped.err) == (1, True)
    assert 1 <= len(server.bodies) <= 3
    assert any(cli(*command).status == 0 for _ in range(8))
    assert len(server.bodies) == 8
