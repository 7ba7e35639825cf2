"""A server that ignores structured outputs wraps its answers, and no wrapper is scored without a flag."""

from itertools import cycle

import pytest

import harness
from tests.support.helpers import read_lines
from tests.support.stub_server import completion
from tests.support.wrapped import SAID, STYLES

FORMS, REPLIES, LABELS = zip(*STYLES.values(), strict=True)
TAGGED = [reply.replace(SAID, f"<Question> {SAID}") for reply in REPLIES]


def outcomes(server, method, texts, strategy, **options):
    """For each style, whether its answer was read rightly, and whether its turn fell back."""
    answers = cycle(texts)
    server.answer = lambda body: completion(next(answers))
    settings = {f"method.{name}": value for name, value in options.items()}
    result = harness.run(method=method, task="sample", limit=len(texts), model=server.model, judge="none", set=settings)
    assert all("response_format" in body for body in server.bodies), "the server was asked for a schema"
    samples = read_lines(result.folder / "samples.jsonl")
    assert len(samples) == len(server.bodies) == len(STYLES)
    return [((each["response"], each["strategy"]) == (SAID, strategy), "fallback" in each["flags"]) for each in samples]


@pytest.mark.parametrize(
    ("method", "texts", "strategy", "options", "flagged"),
    [
        ("direct", FORMS, "Question", {}, 0),
        # "Certainly! You could say: …" may be advice, so it is read but flagged.
        ("direct", REPLIES, None, {"ask_strategy": False}, 1),
        ("direct", FORMS, None, {"ask_strategy": False}, 0),
        ("coct", TAGGED, "Question", {}, 1),
    ],
    ids=["direct", "bare direct", "bare direct given a form", "coct"],
)
def test_every_wrapped_answer_is_read_rightly(server, method, texts, strategy, options, flagged):
    found = outcomes(server, method, texts, strategy, **options)
    assert all(is_right for is_right, _ in found)
    assert sum(fell_back for _, fell_back in found) == flagged


@pytest.mark.parametrize("texts", [FORMS, REPLIES], ids=["forms", "replies"])
def test_coct_keeps_the_speech_of_an_answer_without_tags_and_flags_it(server, texts):
    assert set(outcomes(server, "coct", texts, harness.INVALID)) == {(True, True)}


def test_every_wrapped_label_is_read():
    form = harness.Form(strategy=harness.OneOf(["Question", "Information", "Others"]))
    spoken = [text.rpartition("</think>")[2] for text in LABELS]  # the engine keeps thoughts from the reader
    assert {form.read(text).strategy for text in spoken} == {"Question"}
