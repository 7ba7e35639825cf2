import json
import random
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

from harness import DataError, reward
from harness.data.rated_replies import read_rated_replies
from harness.metrics.rank_correlation import rank_correlation
from tests.support.helpers import write_lines

DICE = random.Random(0)
# People like warmth and length alike.
ROWS = [
    {"context": f"I lost game {at}.", "response": "Oh" + " dear" * words + "!" * warmth, "rating": warmth + words}
    for at, (warmth, words) in enumerate((DICE.randrange(9), DICE.randrange(9)) for _ in range(40))
]


@reward("exclaiming")
def exclaiming(turn, reply):
    return None if turn.query == "Skip me." else reply.count("!")


@reward("wordy")
def wordy(turn, reply):
    return len(reply.split())


def probed(cli, judge, rows=ROWS):
    write_lines(Path("rated.jsonl"), rows)
    return cli("probe --json --ratings rated.jsonl --judge", judge).json["ratings"]


def test_the_correlation_is_spearmans_beside_that_of_word_count(cli):
    found = probed(cli, "exclaiming")["correlations"]
    ratings, texts = [row["rating"] for row in ROWS], [row["response"] for row in ROWS]
    assert found["judge"]["rho"] == pytest.approx(spearmanr(ratings, [text.count("!") for text in texts])[0])
    assert found["word_count"]["rho"] == pytest.approx(spearmanr(ratings, [len(text.split()) for text in texts])[0])
    assert 0 < found["judge"]["low"] < found["judge"]["rho"] < found["judge"]["high"] < 1
    assert found["judge_given_word_count"]["rho"] > 0.9


def test_a_judge_of_length_has_nothing_left_once_length_is_partialled_out(cli):
    found = probed(cli, "wordy")["correlations"]
    assert (found["judge"], found["judge_given_word_count"]["rho"]) == (found["word_count"], None)


def test_what_is_left_out_is_counted_and_a_task_can_be_probed_too(cli):
    found = probed(cli, "exclaiming", [*ROWS, ROWS[0] | {"context": "Skip me."}, ROWS[0] | {"rating": None}])
    assert (found["replies"], found["unscored"], found["unrated"]) == (41, 1, 1)
    shown = cli("probe --ratings rated.jsonl --judge exclaiming --task sample").out
    assert all(part in shown for part in ("harmful", "word count", "1 unscored replies"))


def test_sets_are_ranked_apart_so_that_their_scales_do_not_correlate():
    ratings, scores, sets = [1, 2, 3, 11, 12, 13], [3, 2, 1, 13, 12, 11], "aaabbb"
    assert rank_correlation(ratings, scores, "aaaaaa", "uvwxyz").rho > 0
    assert rank_correlation(ratings, scores, sets, "uvwxyz").rho == pytest.approx(-1)
    assert rank_correlation(ratings, [1] * 6, sets, "uvwxyz").rho is None


def test_the_partial_correlation_follows_the_textbook_formula():
    x, y, z = np.random.default_rng(0).normal(size=(3, 12)).cumsum(axis=0)
    xy, xz, yz = (spearmanr(*pair)[0] for pair in ((x, y), (x, z), (y, z)))
    found = rank_correlation(x, y, "a" * 12, "a" * 12, given=z)
    assert found.rho == pytest.approx((xy - xz * yz) / np.sqrt((1 - xz**2) * (1 - yz**2)))
    assert found.low is None  # one dialogue gives no interval


def read(text):
    Path("rated.csv").write_text(text)
    return read_rated_replies(Path("rated.csv"))[0]


def test_raters_are_averaged_and_a_history_ends_with_the_user():
    history = json.dumps(["Hello.", "I am sad."]).replace('"', '""')
    one, other = read(f'Our study\n\nHistory;Reply;RATING\n"{history}";Why?;3,5\n"{history}";Why?;4.5\nHi;Hi!;-1\n')
    assert (one.rating, other.rating) == (4, -1)
    assert [(said.speaker, said.text) for said in one.turn.history] == [("agent", "Hello."), ("user", "I am sad.")]
    assert one.turn.dialogue != other.turn.dialogue


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("context,response\nHi,Hello\n", "no 'rating' column"),
        ("response,rating\nHello,1\n", "no 'context' column"),
        ("context,response,rating\nHi,Hello,good\n", "line 2: the rating must be a number"),
        ("context;response;rating\nHi;Hello;1,234\n", "thousands or decimals"),
        ("context,response,rating\n,Hello,1\n", "line 2: the context is empty"),
        ("context,response,rating,set\nHi,Hello,1,a\nHi,Yes,2,\n", "Only some rows"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(text, message):
    with pytest.raises(DataError, match=message):
        read(text)


def test_chat_messages_are_a_context_and_unspaced_text_has_a_length(cli):
    context = [{"role": "user", "content": "我很难过"}, {"role": "Assistant", "content": "嗯"}]
    rows = [{"context": context, "response": "好" * at + "!" * at, "rating": at} for at in range(1, 12)]
    found = probed(cli, "exclaiming", rows)["correlations"]
    assert (found["word_count"]["rho"], found["judge_given_word_count"]["rho"]) == (pytest.approx(1), None)
    assert [said.speaker for said in read_rated_replies(Path("rated.jsonl"))[0][0].turn.history] == ["user", "agent"]


def test_too_few_replies_and_stray_settings_are_refused(cli):
    write_lines(Path("rated.jsonl"), ROWS[:3])
    assert "at least 10" in cli("probe --ratings rated.jsonl --judge wordy").err
    assert "'limit' does not apply" in cli("probe --ratings rated.jsonl --judge wordy --limit 5").err
