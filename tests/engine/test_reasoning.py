import pytest

import harness
from harness import ConfigError
from harness.nn.chat import ChatTokenizer
from harness.testing import ScriptedModel, answer
from tests.support.helpers import read_lines
from tests.support.scripted import with_context
from tests.support.stub_server import completion
from tests.support.tiny import TEMPLATE, make_tokenizer, save_tiny, tiny_backend

BARE = {"method.ask_strategy": False}


@pytest.mark.parametrize(
    "text",
    ["<think>Response: no</think>\n\nI see.", "Response: no</think>I see.", " [THINK]Response: no[/THINK] I see."],
)
def test_thoughts_are_kept_apart_from_the_reply(text):
    sample = answer("direct", "Hi", model=ScriptedModel(text), set=BARE)
    assert (sample.response, sample.calls[0].reasoning, sample.flags) == ("I see.", "Response: no", ())


@pytest.mark.parametrize("text", ["<think>I should say hello", "<think>"])
def test_an_unclosed_block_gives_an_empty_flagged_reply(text):
    sample = answer("direct", "Hi", model=ScriptedModel(text), set=BARE)
    assert sample.response == ""
    assert {"unclosed_reasoning", "empty_response", "fallback"} <= set(sample.flags)


def test_stop_strings_apply_only_after_thinking():
    model = ScriptedModel("<think>First", "<think>First. Then.</think>Hello. Bye.")
    done, _ = with_context(model, lambda ctx: ctx.generate("Hi", stop="."))
    assert (done.text, done.reasoning, done.stop_reason) == ("Hello", "First. Then.", "stop")
    first, second = (request.sampling for request in model.requests)
    assert (first.stop, second.stop, second.seed) == ((".",), (), first.seed)


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_a_servers_own_reasoning_field_is_stored(server, field):
    server.answer = lambda body: completion("Response: Hi", **{field: "Greet them."})
    result = harness.run(method="direct", task="sample", limit=1, judge="none", model=server.model)
    (line,) = read_lines(result.folder / "samples.jsonl")
    assert (line["response"], line["calls"][0]["reasoning"]) == ("Hi", "Greet them.")


def test_a_template_that_opens_the_block_is_never_prefilled_or_trained(tmp_path):
    folder = save_tiny(tmp_path / "thinker")
    make_tokenizer(TEMPLATE + "<think>\n").save_pretrained(folder)
    done, _ = with_context(tiny_backend(folder), lambda ctx: ctx.generate("Hi", max_tokens=5, prefill="Strategy:"))
    assert done.text == "" and done.reasoning and "Strategy" not in done.reasoning
    with pytest.raises(ConfigError, match="thinks before it replies"):
        harness.run(method="tosca", task="sample", model=folder, judge="none", reward=ScriptedModel("x"))


def test_thinking_is_off_unless_asked_for_and_its_markers_survive_decoding():
    tokenizer = make_tokenizer(TEMPLATE + "{% if enable_thinking %}[THINK]{% endif %}")
    tokenizer.add_special_tokens({"additional_special_tokens": ["[THINK]", "[/THINK]"]})
    off, on = (ChatTokenizer(tokenizer, 100, thinking) for thinking in (False, True))
    assert (off.opening, on.opening) == ("", "[THINK]")
    assert on.text(on.tokens("so[/THINK]Hi</s>")) == "so[/THINK]Hi"


@pytest.mark.parametrize(
    ("text", "reply"), [("<think>a</think><think>b", ""), ("I see. <think>a\nb</think>", "I see.")]
)
def test_a_later_block_is_kept_apart_too(text, reply):
    sample = answer("direct", "Hi", model=ScriptedModel(text), set=BARE)
    assert (sample.response, sample.calls[0].reasoning) == (reply, "a\nb")
