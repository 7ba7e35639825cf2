"""Through lm-eval too, what is recorded is what was sent, and an answer is whole, cut off, refused or failed."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.torch import load_file, save_file

from harness.backends.lm_eval import LmEvalBackend, LmEvalOptions
from harness.backends.lm_eval.chat import chat_of, end_settings
from harness.backends.lm_eval.local import CUT_OFF, keep_markers
from harness.testing import answer
from tests.support.helpers import read_lines
from tests.support.reciters import HARMONY, REPLY, RUN_ON, THOUGHT, save_channels, save_reciter, save_unlisted_end
from tests.support.scripted import with_context
from tests.support.stub_server import completion, failure
from tests.support.tiny import TEMPLATE, make_tokenizer

RUN = "run --method direct --task sample --limit 2 --judge none --out run --set method.ask_strategy=false"
BARE = {"method.ask_strategy": False}
LLAMA_DATE = "{{ date_string if date_string is defined else strftime_now('%d %b %Y') }}"
KEY = "not-a-real-key"


@pytest.fixture
def served(cli, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def run(kind="local-chat-completions", *flags, **more):
        given = {"model": "stub", "base_url": f"{server.url}/chat/completions", "max_retries": 1, "thinking": False}
        given |= {"check_weights": False, **more}
        settings = [part for key, value in given.items() for part in ("--set", f"models.responder.{key}={value}")]
        return cli(RUN, "--model", f"lm-eval:{kind}", *settings, *flags)

    return run


def local(folder, **more):
    return LmEvalBackend("hf", LmEvalOptions(pretrained=str(folder), dtype="float32", **more))


def exported(cli, model, *flags):
    """The requests that plain lm-eval would make of the model."""
    from lm_eval.tasks import TaskManager

    assert cli("data export sample --format lm-eval --out tasks --limit 2", *flags).status == 0
    task = TaskManager(include_path="tasks", include_defaults=False).load("harness_sample")["tasks"]["harness_sample"]
    task.build_all_requests(apply_chat_template=True, chat_template=model.apply_chat_template)
    return task.instances


def recorded():
    settings = json.loads(Path("run/config.json").read_text())["settings"]
    return settings["decoding"]["temperature"], settings["models"]["responder"]["left_out"]


@pytest.mark.parametrize("name", ["qwen2.5-7b", "gpt-3.5-turbo"])
def test_a_5_in_the_name_changes_no_setting(served, server, name):
    assert served("openai-chat-completions", "--set", "decoding.temperature=0.3", model=name).status == 0
    assert ({body["temperature"] for body in server.bodies}, recorded()) == ({0.3}, (0.3, ["top_k"]))
    options = LmEvalOptions(model=name, base_url=f"{server.url}/chat/completions", check_weights=False, thinking=False)
    with_context(LmEvalBackend("openai-chat-completions", options), lambda ctx: ctx.generate("Hi", stop="\n"))
    assert server.bodies[-1]["stop"] == ["\n"]


@pytest.mark.parametrize("name", ["gpt-5-mini", "o3"])
def test_what_a_reasoning_model_is_not_sent_is_recorded(served, server, name):
    outcome = served("openai-chat-completions", model=name)
    assert recorded()[1] == ["stop", "temperature", "top_k", "top_p"]
    assert not {"stop", "temperature", "top_k", "top_p"} & set(server.bodies[0])
    assert "not sent: temperature" in outcome.out


@pytest.mark.parametrize(
    ("said", "response", "flag"),
    [
        (completion("That sounds", "length"), "That sounds", "cut_off"),
        (completion(None, "length", reasoning_content=THOUGHT), "", "unclosed_reasoning"),
        (completion("That sounds", "content_filter"), "", "refusal"),
        (failure(400, "The prompt was filtered.", "content_filter"), "", "refusal"),
    ],
)
def test_a_cut_off_or_refused_answer_is_flagged(served, server, said, response, flag):
    server.answer = lambda body: said
    assert served().status == 0
    assert [(line["response"], flag in line["flags"]) for line in read_lines("run/samples.jsonl")] == [
        (response, True)
    ] * 2


@pytest.mark.parametrize(
    "fault", [completion("That sou", "insufficient_system_resource"), completion("That sou", "odd"), completion("")]
)
def test_a_failed_answer_is_neither_scored_nor_cached(served, server, fault):
    server.answer = lambda body: fault
    assert served().status == 1
    server.answer = lambda body: completion(REPLY)
    assert served().status == 0
    assert [line["response"] for line in read_lines("run/samples.jsonl")] == [REPLY] * 2


def test_the_advice_on_a_rejected_setting_works(served, server):
    server.answer = lambda body: failure(400, 'Unknown name "seed".') if "seed" in body else completion(REPLY)
    assert "--set models.responder.omit=seed" in served().err
    shutil.rmtree("run")
    assert (served(omit="seed").status, recorded()[1]) == (0, ["seed", "top_k"])


def test_a_server_gets_only_the_key_that_was_named_for_it(served, server):
    served()
    assert set(server.keys) == {"Bearer no-key"}
    served("local-chat-completions", "--out", "other", api_key_env="OPENAI_API_KEY", model="other")
    assert server.keys[-1] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("local-completions", {"choices": [{"index": 0, "text": REPLY, "finish_reason": "length"}]}),
        ("anthropic-chat", {"content": [{"type": "text", "text": REPLY}], "stop_reason": "max_tokens"}),
    ],
)
def test_other_apis_say_how_an_answer_ended(served, server, monkeypatch, kind, body):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    server.answer = lambda request: (200, body)
    assert served(kind, tokenizer_backend="None").status == 0
    assert [(line["response"], line["flags"]) for line in read_lines("run/samples.jsonl")] == [(REPLY, ["cut_off"])] * 2


def test_a_completions_server_gets_the_pinned_date(served, server, tmp_path):
    tokenizer = make_tokenizer(LLAMA_DATE + TEMPLATE)
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    server.answer = lambda request: (200, {"choices": [{"index": 0, "text": REPLY, "finish_reason": "stop"}]})
    assert served("local-completions", tokenizer_backend="huggingface", tokenizer=tmp_path / "tokenizer").status == 0
    assert tokenizer.decode(server.bodies[0]["prompt"][0]).startswith("26 Jul 2024<s>")


@pytest.mark.parametrize(("save", "thought"), [(save_unlisted_end, ""), (save_channels, THOUGHT)])
def test_a_local_model_stops_at_its_end_of_turn_and_keeps_its_thought(tmp_path, save, thought):
    sample = answer("direct", "Hi", model=local(save(tmp_path)), set=BARE)
    assert (sample.response, sample.calls[0].reasoning, sample.flags) == (REPLY, thought, ())


def test_a_local_answer_is_cut_off_by_its_own_tokens_and_not_by_their_text(tmp_path):
    model = local(save_reciter(tmp_path, TEMPLATE, ["<|silent|>"], ["<|silent|>", REPLY, RUN_ON, "</s>"]))

    def ending(**settings):
        done, _ = with_context(model, lambda ctx: ctx.generate("Hi", temperature=0, **settings))
        return done.text, done.stop_reason

    assert ending(max_tokens=2) == (REPLY, "length")
    assert ending(max_tokens=4) == (REPLY + RUN_ON, "end")
    assert ending(max_tokens=3, stop=" I also") == (REPLY, "end")


def test_lm_evals_vllm_is_told_the_end_of_turn_and_shows_a_cut():
    class VLLM:
        tokenizer, max_length = make_tokenizer(TEMPLATE.replace("</s>", "<system>")), 99

        def _model_generate(self, requests):
            return [
                SimpleNamespace(outputs=[SimpleNamespace(token_ids=ids, finish_reason=why)]) for ids, why in requests
            ]

    model = VLLM()
    keep_markers(model, chat := chat_of(model))
    results = model._model_generate(requests=[(chat.tokens("Hi<system>"), "stop"), (chat.tokens("Hi"), "length")])
    assert [result.outputs[0].text for result in results] == ["Hi", f"Hi{CUT_OFF}"]
    assert end_settings(model, chat) == {"stop_token_ids": [0, 2]}


@pytest.mark.parametrize(
    ("template", "start", "end"),
    [
        (LLAMA_DATE + TEMPLATE.replace("</s>", "<|return|>"), "26 Jul 2024<s>", "<assistant>Strategy:"),
        (HARMONY, "<|start|>system<|message|>Current date: 2024-07-26", "<|channel|>final<|message|>Strategy:"),
    ],
)
def test_the_export_has_our_date_channel_and_end_of_turn(cli, tmp_path, template, start, end):
    from lm_eval.models.huggingface import HFLM

    folder = save_reciter(tmp_path / "model", template, ["<|return|>"], [REPLY, "<|return|>", RUN_ON, "</s>"])
    model = HFLM(str(folder), device="cpu", dtype="float32")
    requests = exported(cli, model)
    prompt = requests[0].args[0]
    assert (prompt.startswith(start), prompt.endswith(end)) == (True, True)
    assert model.generate_until(requests) == [REPLY] * 2


def test_the_export_keeps_its_temperature_and_leaves_other_tasks_alone(cli, server, monkeypatch):
    from lm_eval.api.instance import Instance
    from lm_eval.models.openai_completions import OpenAIChatCompletion

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    model = OpenAIChatCompletion(f"{server.url}/chat/completions", model="qwen2.5")
    ours = exported(cli, model, "--set", "decoding.temperature=0.3")[0]
    for request in (ours, Instance("generate_until", {}, (ours.args[0], {"temperature": 0.3}), 0)):
        model.generate_until([request])
    assert [body["temperature"] for body in server.bodies] == [0.3, 1]


def test_a_local_model_with_a_tensor_missing_is_refused(cli, tmp_path):
    file = save_unlisted_end(tmp_path / "model") / "model.safetensors"
    save_file({name: each for name, each in load_file(file).items() if "down_proj" not in name}, file)
    outcome = cli(RUN, "--model", "lm-eval:hf", "--set", f"models.responder.pretrained={file.parent}")
    assert (outcome.status, "down_proj" in outcome.err) == (2, True)
