"""Replies that differ only in typographic form get equal scores."""

import json
import shutil
import unicodedata
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import Label, Sample, match_label
from harness.core.typography import plain_text
from harness.judges.local.wording import tidy
from harness.metrics.tokens import tokenisers
from tests.support.helpers import ROOT, measure, read_lines, text_samples, write_lines

REPLIES = [
    "I'm sorry - that's a \"fine\" mess... You can't fix self-doubt in 5-10 days.",
    "Let's find a café first. It's difficult, isn't it?",
]
REFERENCES = [
    "I'm so sorry - it's a \"fine\" line... You can't fix self-doubt fast.",
    "Let's find a café. It's not difficult, is it?",
]
FORMS = {
    "curly": lambda text: text.replace("'", "’").replace(' "', " “").replace('"', "”"),
    "german quotes": lambda text: text.replace(' "', " „").replace('" ', "“ "),
    "guillemets": lambda text: text.replace(' "', " «\u202f").replace('" ', "\u202f» "),
    "modifier apostrophe": lambda text: text.replace("'", "\u02bc"),
    "accent for apostrophe": lambda text: text.replace("'", "\u00b4"),
    "backtick for apostrophe": lambda text: text.replace("'", "`"),
    "closed em dash": lambda text: text.replace(" - ", "—"),
    "open em dash": lambda text: text.replace(" - ", "\u2009—\u2009"),
    "typewriter dash": lambda text: text.replace(" - ", "--"),
    "en dash": lambda text: text.replace("-", "–"),
    "no-break hyphen": lambda text: text.replace("-", "\u2011"),
    "ellipsis": lambda text: text.replace("...", "…"),
    "spaced ellipsis": lambda text: text.replace("...", ".\xa0.\xa0."),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "double spaces": lambda text: text.replace(". ", ".  "),
    "line breaks": lambda text: text.replace(". ", ".\r\n\r\n"),
    "zero-width": lambda text: "\ufeff" + text.replace("i", "i\u200b").replace(" ", " \u2060 "),
    "soft hyphens": lambda text: text.replace("r", "r\xad"),
    "ligatures": lambda text: text.replace("ffi", "\ufb03").replace("fi", "\ufb01"),
    "full width": lambda text: "".join(chr(ord(each) + 0xFEE0) if "!" <= each <= "~" else each for each in text),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}
METRICS = ("bleu2", "bleu2/sentence", "rouge_l", "rouge_l/sentence", "cider", "distinct2", "length", "avg_len")


def scores(replies, references):
    return {name: measure(name, text_samples(replies, references)).value for name in METRICS}


def values(metrics):
    return {name: metric["value"] for name, metric in metrics.items()}


@pytest.mark.parametrize("form", FORMS)
def test_no_form_of_the_replies_or_the_references_moves_a_score(form):
    replies, references = (list(map(FORMS[form], texts)) for texts in (REPLIES, REFERENCES))
    assert replies != REPLIES
    assert scores(replies, REFERENCES) == scores(REPLIES, references) == scores(REPLIES, REFERENCES)
    assert list(map(tidy, replies)) == list(map(tidy, REPLIES))  # all that the local judge reads


@pytest.mark.parametrize(
    ("language", "typed", "typeset"),
    [
        ("fr", 'C\'est un "coup dur", hélas...', "C’est un «\xa0coup dur\xa0», he\u0301las…"),
        ("zh", '他说"好",然后走了...你呢?', "他说「好」\uff0c然后走了……你呢\uff1f"),
    ],
)
def test_other_languages_ignore_typography_too(cli, language, typed, typeset):
    write_lines(Path("a.jsonl"), [{"response": typeset, "reference": typed}])
    found = values(cli(f"score a.jsonl --set task.language={language} --json").json["metrics"])
    assert [found[name] for name in METRICS[:4]] == pytest.approx([100] * 4)


@given(st.text("a.-—…'’`« »\n\u200b\xa0"))
def test_plain_text_keeps_every_letter(text):
    assert plain_text(text).count("a") == text.count("a")
    assert plain_text(text).isascii()


def test_a_goal_and_a_label_are_found_in_any_form():
    said = Sample("0", "0", "Try a farmer’s\xa0market.", "", goal="farmer's market", ending="user")
    assert measure("reached_target", [said, replace(said, id="1", dialogue="1", response="No.")]).value == 50
    assert match_label("Self\u2011dis\xadclosure", [Label("Self-disclosure")]) == "Self-disclosure"


def test_a_chat_judge_is_asked_the_same_about_every_form(cli, server):
    def asked(form):
        server.bodies.clear()
        path = write_lines(Path("a.jsonl"), [{"id": turn["id"], "response": form(REPLIES[0])}])
        assert cli(f"score --task sample --no-cache --judge {server.model}", path).status == 0
        return {json.dumps(request["messages"]) for request in server.bodies}

    turn = json.loads(cli("data export sample --limit 1").out)
    plain = asked(str)
    assert any("self-doubt" in prompt for prompt in plain)
    assert asked(FORMS["curly"]) == asked(FORMS["closed em dash"]) == plain


@pytest.mark.slow
@pytest.mark.pretrained
def test_the_local_judge_gives_every_form_one_score():
    from harness.core.records import Turn, Utterance
    from harness.judges.local.judge import LocalJudge

    turn = Turn("0", "0", (Utterance("user", "I doubt myself at work, and I can't sleep."),))
    plain, *others = LocalJudge("cpu").rate([(turn, form(REPLIES[0])) for form in (str, *FORMS.values())])
    assert sum(plain.values()) > 1
    assert all(each == plain for each in others)


def test_the_floor_is_tokenised_when_the_outputs_already_are(cli):
    def floor(tokens, flags=""):
        write_lines(Path("a.jsonl"), [{"response": each, "reference": each} for each in tokens])
        return values(cli(f"score a.jsonl --json {flags}").json["floors"]["constant"])

    first = ["i 'm sorry to hear that . how are you feeling ?", "that sounds hard . can you tell me more about it ?"]
    second = ["i am so sorry , sam . how do you feel ?", "do n't give up ! can you tell me more ?"]
    assert floor(first, "--set score.tokenizer=spaces")["bleu2"] == pytest.approx(5.82, abs=0.005)
    assert floor(second, "--set score.tokenizer=spaces") == floor(second)


def test_given_tokens_are_kept_as_they_are():
    given = tokenisers(None, "spaces").words.split_all(["ask mr. lee . . .", "don’t -- ever !"])
    assert given == [["ask", "mr.", "lee", ".", ".", "."], ["don't", "--", "ever", "!"]]


def test_a_tasks_references_are_tokenised_when_the_outputs_already_are(cli):
    cli("data export sample --out turns.jsonl")
    words = tokenisers(None, "esconv").words.split
    lines = [{"id": each["id"], "response": " ".join(words(each["reference"]))} for each in read_lines("turns.jsonl")]
    found = cli("score --task sample --set score.tokenizer=spaces --json", write_lines(Path("a.jsonl"), lines)).json
    assert found["metrics"]["bleu2"]["value"] == pytest.approx(100)


def test_a_stored_score_that_typography_moved_stays_beside_the_new_one(cli):
    shutil.copytree(ROOT / "tests/stored/format-1/runs/direct", "run")
    stored = json.loads(Path("run/metrics.json").read_text())
    stored["floors"]["constant"]["bleu2"]["value"] += 1  # as if its references had curly quotes
    Path("run/metrics.json").write_text(json.dumps(stored))
    found = cli("score run --json").json
    assert found["metrics"].keys() - stored["metrics"].keys() - {"bleu1", "bleu3", "bleu4", "distinct1"} == {
        "bleu2/plain-text"
    }
    assert found["floors"]["constant"]["bleu2"].items() >= stored["floors"]["constant"]["bleu2"].items()
    renewed = {
        name for name, each in stored["metrics"].items() if found["metrics"][name]["signature"] != each["signature"]
    }
    assert renewed == set(METRICS) - {"bleu2", "avg_len"}
    assert any("/plain-text" in note for note in found["notes"])
    assert cli("score run --json").json == found
