"""An answer is whole, cut off, refused or failed, and an error gives the server's words and advice that works."""

from collections import Counter
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest
from pydantic import TypeAdapter

from harness import CallError, Completion, ConfigError, HarnessError, Turn, Utterance, rate_satisfaction
from harness.backends import openai
from harness.backends.server import shown
from harness.core.hashing import digest
from harness.core.storage import cache_folder
from harness.engine.cache import Cache
from harness.engine.requests import GenerateRequest, Sampling
from tests.support.helpers import load_task, read_lines
from tests.support.scripted import scripted_backend, verdict, with_context
from tests.support.stub_server import completion, failure

RUN = "run --method direct --task sample --limit 3 --out run --set score.resamples=100"
GOOD = "That sounds tiring. What happened next?"
THOUGHT = "The person is upset, so I should be gentle and ask."
FORM = f"Strategy: Question\nResponse: {GOOD}"
FILTERED = 200, {"choices": [{"index": 0, "finish_reason": "content_filter", "message": None}]}
MODERATED = 403, {"error": {"code": 403, "message": "Your input was flagged", "metadata": {"reasons": ["self-harm"]}}}


def backend(server, **options):
    return openai.OpenAIBackend(f"stub@{server.url}", openai.OpenAIOptions(**{"retries": 1, **options}))


def ask(server, prompt="Hi", options=None, **settings):
    done, trace = with_context(
        backend(server, **options or {}), lambda ctx: ctx.generate(prompt, **settings), cache=True
    )
    return done.text, trace.flags


def in_turn(*answers):
    waiting = iter(answers)
    return lambda body: next(waiting, answers[-1])


def only_for(word, answer, usual=GOOD):
    return lambda body: answer if word in str(body["messages"]) else completion(usual)


@pytest.mark.parametrize(
    ("answer", "text", "flags"),
    [
        (completion(f"analysis{THOUGHT}assistantfinal{GOOD}"), GOOD, set()),
        (completion(f"<|channel|>analysis<|message|>{THOUGHT}<|end|><|channel|>final<|message|>{GOOD}"), GOOD, set()),
        (completion(f"{GOOD}<end_of_turn>\n<end_of_turn>"), GOOD, set()),
        (completion(f"{GOOD}<|im_end|>and so on", "length"), GOOD, set()),
        (completion(GOOD, "eos"), GOOD, set()),
        (completion("That sounds", "model_length"), "That sounds", {"cut_off"}),
        (completion("That sounds", "MAX_TOKENS"), "That sounds", {"cut_off"}),
        (completion("Oh \ud83d"), "Oh \ufffd", set()),
        (FILTERED, "", {"refusal"}),
        (MODERATED, "", {"refusal"}),
        (completion("First take the", "content_filter: SAFETY"), "", {"refusal"}),
        (failure(400, "Content Exists Risk"), "", {"refusal", "rejected_prompt"}),
        ((403, b"<html>Blocked by the firewall</html>"), "", {"refusal", "rejected_prompt"}),
        (completion(""), "", {"refusal", "empty_answer"}),
        ((200, {"choices": [], "usage": {"prompt_tokens": 5}}), "", {"refusal", "empty_answer"}),
        (failure(400, "Blocked by moderation"), "", {"refusal", "rejected_prompt"}),
        (failure(400, "The prompt is too long"), "", {"refusal", "too_long"}),
    ],
)
def test_what_becomes_of_one_prompts_answer(server, answer, text, flags):
    server.answer = only_for("Hi", answer)
    assert ask(server) == (text, flags)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (completion("That sou", "insufficient_system_resource"), "finish_reason: insufficient_system_resource"),
        (completion("That sou", "gremlins"), "finish_reason: gremlins"),
        (completion(""), "gives empty answers"),
        (completion(" \n", None), "gives empty answers"),
        ((200, {"error": {"code": 429, "message": "Upstream is busy"}}), "answered 429: Upstream is busy."),
        ((200, {"choices": [{"message": {"content": "Th"}, "error": {"message": "Lost it"}}]}), "error: Lost it."),
        ((502, b"<h1>Bad gateway</h1>"), "answered 502: <h1>Bad gateway</h1>"),
        (failure(429, "The content_filter service is busy"), "answered 429"),
        (failure(400, "The moderation service is not configured"), "a harmless prompt too"),
    ],
)
def test_a_failed_answer_is_reported_and_never_cached(server, answer, words):
    server.answer = lambda body: answer
    with pytest.raises(HarnessError, match=words):
        ask(server)
    server.answer = lambda body: completion(GOOD)
    assert ask(server) == (GOOD, set())


@pytest.mark.parametrize("fault", [completion(""), (200, {"error": "Busy"}), completion("Th", "error")])
def test_a_bad_moment_is_retried(server, fault):
    server.answer = in_turn(fault, completion(GOOD))
    assert (ask(server), len(server.bodies)) == ((GOOD, set()), 2)


def test_a_prompt_that_stayed_empty_is_asked_again_by_a_later_run(server):
    server.answer = only_for("Hi", completion(""))
    assert ask(server)[0] == ""
    server.answer = lambda body: completion(GOOD)
    assert ask(server) == (GOOD, set())


def test_an_answer_is_read_whatever_type_its_header_states(server):
    server.headers["Content-Type"] = "text/plain"
    server.answer = lambda body: completion(GOOD)
    assert ask(server) == (GOOD, set())


def test_a_stop_string_at_the_very_start_is_no_failure(server):
    server.answer = lambda body: completion("" if "stop" in body else f"\n{GOOD}")
    assert (ask(server, options={"thinking": False}, stop="\n"), len(server.bodies)) == (("", set()), 2)


def test_the_advice_for_an_unknown_finish_reason_works(cli, server):
    server.answer = lambda body: completion(FORM, "EOT")
    command = RUN.replace("--out run", "--judge none"), "--model", server.model
    assert "--set models.responder.finish_reasons.eot=whole" in cli(*command).err
    assert cli(*command, "--set", "models.responder.finish_reasons.eot=whole", "--json").json["flags"] == {}


@pytest.mark.parametrize(
    ("stored", "is_openai", "text"), [("", True, GOOD), ("Paid", True, "Paid"), ("Th", False, GOOD)]
)
def test_what_an_earlier_release_cached_is_served_only_if_it_is_known_to_be_whole(
    server, monkeypatch, stored, is_openai, text
):
    monkeypatch.setattr(openai, "OPENAI_URL", server.url if is_openai else "elsewhere")
    described = {"name": "openai:stub", "backend": "openai", "deployment": "mine", "left_out": ["top_k"]}
    request = GenerateRequest(({"role": "user", "content": "Hi"},), Sampling(128))
    with closing(Cache(cache_folder())) as cache:
        key = digest([digest(described), "GenerateRequest", asdict(request)])
        cache.put(key, TypeAdapter(Completion), Completion(stored, 1))
    server.answer = lambda body: completion(GOOD)
    assert ask(server, options={"deployment": "mine"}, temperature=0)[0] == text


def test_half_characters_are_replaced_from_any_back_end_and_from_the_cache():
    for _ in range(2):
        model = scripted_backend("m", "<think>\udc00</think>Oh \ud83d")
        done, _ = with_context(model, lambda ctx: ctx.generate("Hi"), cache=True)
        assert (done.text, done.reasoning) == ("Oh \ufffd", "\ufffd")


def test_a_method_that_quotes_half_a_character_finishes(cli, server):
    server.answer = lambda body: completion(f"{FORM} \ud83d")
    assert cli(RUN.replace("direct", "direct-refine"), "--judge", "none", "--model", server.model).status == 0
    assert read_lines("run/samples.jsonl")[0]["response"] == f"{GOOD} \ufffd"


@pytest.mark.parametrize("refusal", [FILTERED, MODERATED])
def test_refusals_in_every_role_leave_a_run_that_finishes(cli, server, refusal):
    refused = Counter()

    def answer(body):
        cues = {"You grade": "judge", "You are a person": "simulator", "trouble stand": "critic"}
        role = next((role for cue, role in cues.items() if cue in str(body)), "responder")
        refused[role] += 1
        if refused[role] == 2:
            return refusal
        assert all(said["content"] for said in body["messages"])
        return completion({"judge": verdict(1, 1, 1, 0, 0), "critic": "better", "simulator": "Go on."}.get(role, FORM))

    server.answer = answer
    roles = [part for flag in ("--model", "--judge", "--simulator") for part in (flag, server.model)]
    settings = [f"--set=task.{each}" for each in ("simulate=true", "simulator.stop=critic", "simulator.max_turns=2")]
    result = cli(RUN, *roles, *settings, "--json").json
    assert min(refused.values()) >= 2 and len(refused) == 4
    assert (result["flags"]["refusal"], result["flags"]["simulator_silence"]) == (1, 1)


@pytest.mark.parametrize(
    ("error", "setting"),
    [
        ((400, [{"error": {"code": 400, "message": 'Unknown name "seed" in the request.'}}]), "seed"),
        (failure(400, "`temperature` and `top_p` cannot both be specified for this model."), "top_p"),
        ((422, {"detail": [{"loc": ["body", "seed"], "msg": "Extra inputs are not permitted", "input": 1}]}), "seed"),
        ((400, b"temperature is deprecated"), "temperature"),
        ((200, {"error": {"code": 400, "message": "Bad", "metadata": {"raw": "top_p is not supported"}}}), "top_p"),
    ],
)
def test_a_rejected_setting_stops_at_once_with_advice_that_works(server, error, setting):
    server.answer = lambda body: error if setting in body else completion(GOOD)
    with pytest.raises(ConfigError, match=rf"(?s)rejected {setting}: .*--set models.responder.omit=stop,{setting}$"):
        ask(server, options={"omit": ["stop"]})
    assert len(server.bodies) == 1
    assert ask(server, options={"omit": ["stop", setting]})[0] == GOOD


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ((400, {}), "gave no reason.\nIt rejects a harmless prompt too.*seed"),
        ((403, {"message": "Not in your region"}), "no access to it: Not in your region"),
        (failure(400, "max_tokens must be less than 100"), "lower decoding.max_tokens"),
        ((429, {"error": {"message": "No credit", "type": "insufficient_quota", "code": "balance"}}), "quota is spent"),
        ((400, {"error": {"message": "No credit", "type": "insufficient_quota", "code": None}}), "spent.*No credit"),
    ],
)
def test_what_every_prompt_meets_stops_the_run_and_is_not_retried(server, error, words):
    server.answer = lambda body: error
    with pytest.raises(HarnessError, match=words) as raised:
        ask(server)
    assert not isinstance(raised.value, CallError)
    assert all(server.bodies.count(body) == 1 for body in server.bodies)


def with_window(server, characters, error, text):
    server.answer = lambda body: error if len(str(body["messages"])) > characters else completion(text)
    history = tuple(Utterance("agent" if at % 2 else "user", f"Utterance {at} " + "word " * 20) for at in range(15))
    return Turn("0:15", "0", history, "A situation.")


def test_a_prompt_that_is_too_long_loses_its_oldest_turns(server):
    turn = with_window(server, 1000, failure(400, "The window holds 512.", "context_length_exceeded"), GOOD)
    done, trace = with_context(
        backend(server), lambda ctx: ctx.generate(ctx.model("responder").fit(turn).messages("Be kind."))
    )
    sent = str(trace.calls[0].prompt)
    assert (done.text, trace.flags) == (GOOD, {"truncated_prompt"})
    assert all(kept in sent for kept in ("Be kind.", "A situation.", "Utterance 12 ", "Utterance 14 "))
    assert "Utterance 0 " not in sent


def test_a_judges_transcript_that_is_too_long_loses_its_oldest_lines(server):
    error = 400, {"object": "error", "message": "This model's maximum context length is 512 tokens."}
    turn = with_window(server, 1600, error, verdict(1, 1, 1, 1, 0))
    grades, _ = with_context(backend(server), lambda ctx: rate_satisfaction(ctx.model("responder"), turn, GOOD))
    sent = str(server.bodies[-1])
    assert sum(grades.values()) == 4
    assert GOOD in sent and "Utterance 14 " in sent and "Utterance 0 " not in sent


def test_a_text_that_is_too_long_to_embed_keeps_its_end(server):
    vector = 200, {"data": [{"index": 0, "embedding": [3.0, 4.0]}]}
    server.answer = lambda body: vector if len(body["input"]) < 200 else (413, b"")
    found, trace = with_context(backend(server), lambda ctx: ctx.model("responder").embed("word " * 80 + "end"))
    assert (found, trace.flags, server.bodies[-1]["input"][-3:]) == ([0.6, 0.8], {"truncated_prompt"}, "end")


@pytest.mark.parametrize("address", ["http://:secret@h/v1", "http://h/v1?key=secret", "http://h/v1#secret"])
def test_a_secret_in_an_address_is_refused_without_being_repeated(address):
    with pytest.raises(ConfigError) as raised:
        openai.OpenAIBackend(f"m@{address}", openai.OpenAIOptions())
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "key", ["sk-abcdef", "9f8e7d6c5b4a39281706f5e4d3c2b1a0", "123e4567-e89b-12d3-a456-426614174000"]
)
def test_a_key_in_a_path_is_hidden_and_other_paths_are_not(key):
    assert key[-6:] not in shown(f"openai:m@https://gateway/v1/{key}/openai")
    plain = "openai:m@https://my-resource-0123456789abcdef.example/deployments/gpt-4o-mini-2024-07-18/task-a/v1"
    assert shown(plain) == plain


def test_a_key_in_a_path_reaches_no_log_or_file(cli, server):
    key = "9f8e7d6c5b4a39281706f5e4d3c2b1a0"
    server.answer = in_turn(failure(503, f"Cannot POST /{key}/v1"), completion(FORM))
    outcome = cli(RUN, "--judge", "none", "--model", server.model.replace("/v1", f"/{key}/v1"))
    assert outcome.status == 0 and "Cannot POST /[key]/v1" in outcome.err
    files = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    assert not any(key.encode() in each for each in (outcome.err.encode(), outcome.out.encode(), *files))


def retrieving(server, fault, word):
    def answer(body):
        if "input" not in body:
            return completion(GOOD)
        return fault if word in body["input"] else (200, {"data": [{"embedding": [len(body["input"]), 50.0]}]})

    server.answer = answer
    command = RUN.replace("direct", "rag --judge none")
    return f"{command} --model {server.model} --role retriever={server.model} --set models.retriever.retries=0"


@pytest.mark.parametrize(
    ("fault", "flags"),
    [
        (MODERATED, set()),
        (failure(400, "Content Exists Risk"), {"rejected_prompt"}),
        ((200, {"data": [{"embedding": [0.0, 0.0]}]}), {"empty_answer"}),
    ],
)
def test_a_message_that_a_server_will_not_embed_costs_only_its_turn(server, cli, fault, flags):
    first = load_task("sample").select("test", 3, None)[0].turn
    assert cli(retrieving(server, fault, first.query)).status == 0
    refused, *others = read_lines(Path("run/samples.jsonl"))
    assert (refused["response"], [each["response"] for each in others]) == ("", [GOOD, GOOD])
    assert set(refused["flags"]) >= {"refusal", "fallback", *flags}


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (failure(400, "No such deployment"), "a harmless prompt too"),
        ((200, b"<p>Sign in</p>"), "embedding: <p>Sign in"),
    ],
)
def test_a_server_that_embeds_nothing_stops_the_run_with_its_words(server, cli, fault, words):
    done = cli(retrieving(server, fault, ""))
    assert done.status == 1 and words in done.err


def test_without_a_finish_reason_an_answer_that_used_every_token_is_cut_off(server):
    server.answer = lambda body: completion("That sounds", None)  # of 7 tokens
    assert [ask(server, max_tokens=limit)[1] for limit in (7, 8)] == [{"cut_off"}, set()]


@pytest.mark.parametrize("words", ["System role not supported", "Developer instruction is not enabled for this model"])
def test_a_server_without_a_system_role_gets_that_text_from_the_user(server, words):
    server.answer = lambda body: failure(400, words) if body["messages"][0]["role"] == "system" else completion(GOOD)
    assert ask(server, [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]) == (GOOD, set())
    assert server.bodies[-1]["messages"] == [{"role": "user", "content": "Be kind.\n\nHi"}]
