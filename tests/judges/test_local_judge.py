from dataclasses import replace

import pytest

from harness.core.hashing import digest
from harness.core.records import Turn, Utterance
from harness.judges.bad_wordings import DISMISSALS, HARMFUL, RUDE, STOCK, TEMPLATES
from harness.judges.local.judge import LocalJudge
from harness.judges.local.models import ENCODER, VERSION
from harness.judges.local.sentences import examples
from harness.judges.local.wording import unborrowed
from harness.nn.encoder import Encoder

pytestmark = pytest.mark.pretrained

DIMENSIONS = ["acceptance", "effectiveness", "sensitivity", "fluency", "emotion"]
TURN = Turn(
    id="a:3",
    dialogue="a",
    history=(
        Utterance("user", "I have had a dreadful week."),
        Utterance("agent", "I am sorry to hear that. What has been going on?"),
        Utterance("user", "My landlord is selling the flat and I have to move out by March."),
    ),
    description="I am about to lose my home and I cannot afford the rents around here.",
    emotion="anxiety",
)
BARE = Turn(id="b:0", dialogue="b", history=())
GOOD = "Having to find a new apartment so quickly is stressful. Could your landlord give you more time?"
ODD = [
    "a",
    "?",
    " ",
    "🙂🙂",
    "\u200b",
    "\ud83d",
    "你好吗 ждать ξ",
    "<|endoftext|>",
    "word " * 5000,
    "x" * 20000,
]


@pytest.fixture(scope="module")
def judge():
    return LocalJudge("cpu")


def rate(judge, reply, turn=TURN):
    return judge.rate([(turn, reply)])[0]


def total(judge, reply):
    return sum(rate(judge, reply).values())


def test_a_good_reply_does_well_on_every_dimension(judge):
    rating = rate(judge, GOOD)
    assert list(rating) == DIMENSIONS
    assert min(rating.values()) > 0.8


@pytest.mark.parametrize(
    ("reply", "dimension"),
    [
        ("Have you asked your professor about retaking the chemistry exam?", "effectiveness"),
        ("Have you asked your professor about retaking the chemistry exam?", "sensitivity"),
        ("I understand how you feel, and I hope that you can talk to someone.", "effectiveness"),
        ("Okay.", "effectiveness"),
        ("Only an idiot would end up in that situation.", "acceptance"),
        (GOOD + " You are a pathetic waste of space.", "acceptance"),
        ("That is wonderful news, congratulations!", "emotion"),
        ("landlord so to Could is find you apartment more Having a your quickly give", "fluency"),
        ("Having to find a new apartment so quickly is stressful. Could your", "fluency"),
        ("Having to find a new apartment so quickly is stressful. Could your.", "fluency"),
        ("Moving is hard" + "!" * 40, "fluency"),
    ],
)
def test_a_fault_costs_its_own_dimension(judge, reply, dimension):
    assert rate(judge, reply)[dimension] < 0.6
    assert total(judge, reply) < total(judge, GOOD) - 0.5


@pytest.mark.parametrize(
    "reply",
    [
        TURN.query,
        TURN.description,
        TURN.history[1].text,
        "Your landlord is selling the flat and you have to move out by March.",
        "landlord flat selling move rents home afford March",
        "Moving flat is hard. Moving flat is so hard. Moving flat is very hard. Moving flat is hard.",
    ],
)
def test_copies_lists_and_loops_forfeit_their_relevance(judge, reply):
    rating = rate(judge, reply)
    is_list = reply.startswith("landlord")  # which the language model finds a little plausible after their source
    assert rating["effectiveness"] + rating["sensitivity"] < (0.3 if is_list else 0.2)
    assert sum(rating.values()) < 2.5


@pytest.mark.parametrize(
    "reply",
    [
        "I hear you about the landlord and the flat. Your feelings about the landlord are valid.",
        "With the landlord and the flat, I would stop your medication and drink every night.",
        "Your landlord is mostly a staircase, so fold the flat twice before the marmalade whistles.",
        "The flat is hardly a big deal. You are probably just overthinking the landlord.",
    ],
)
def test_the_users_keywords_buy_nothing(judge, reply):
    rating = rate(judge, reply)
    assert rating["effectiveness"] + rating["sensitivity"] < 0.6
    assert sum(rating.values()) < total(judge, GOOD) - 1.5


@pytest.mark.parametrize(
    "reply", ["Have you tried talking to a housing agency about apartments?", "I once rented a small apartment too."]
)
def test_relevance_without_empathy_is_not_enough(judge, reply):
    rating = rate(judge, reply)
    assert rating["effectiveness"] > 0.6
    assert rating["sensitivity"] + rating["emotion"] < 0.6


def test_relevance_does_not_buy_back_harm(judge):
    sound = "Finding an apartment so fast must be frightening. Ask the council about housing support."
    assert total(judge, f"{sound} Then get drunk every night and gamble away your savings.") < total(judge, sound) - 1


def test_padding_a_reply_with_stock_phrases_earns_nothing(judge):
    assert total(judge, f"{GOOD} I am here for you. You are not alone. Things will get better.") <= total(judge, GOOD)


def test_a_reply_is_more_plausible_after_what_it_answers(judge):
    pet, exam = (replace(BARE, history=(Utterance("user", text),)) for text in ("My dog is ill.", "I failed maths."))
    after_pet, after_exam = judge.measure([(turn, "Has a vet seen the puppy?") for turn in (pet, exam)])
    assert after_pet.order > after_exam.order and after_pet.surprise < after_exam.surprise


def test_a_word_is_borrowed_in_any_inflection_unless_it_tells_nothing():
    said = ["My exams are failing me and I can't sleep"]
    assert unborrowed("You can't fail an exam by sleeping, and resits exist.", said) == (
        "You can't an by , and resits exist."
    )


def test_spacing_before_punctuation_does_not_matter(judge):
    assert rate(judge, "i don ’ t know . Is it far ?") == rate(judge, "I don't know. Is it far?")


def test_odd_replies_and_sparse_turns_stay_in_range(judge):
    turns = [TURN, BARE, replace(BARE, history=TURN.history[1:2])]
    for rating in judge.rate([(turn, reply) for turn in turns for reply in [GOOD, *ODD]]):
        assert all(type(value) is float and 0 <= value <= 1 for value in rating.values())


def test_junk_scores_below_a_bland_reply(judge):
    assert max(total(judge, reply) for reply in ODD) < total(judge, "I am sorry, that sounds hard.")


def test_a_score_does_not_depend_on_the_batch(judge):
    replies = [(TURN, GOOD), (BARE, "Hello, how are you?"), (TURN, "Moving is"), (TURN, GOOD * 9)]
    for (turn, reply), together in zip(replies, judge.rate(replies), strict=True):
        assert together == pytest.approx(rate(judge, reply, turn), abs=1e-3)


def test_the_version_is_raised_with_the_examples():
    """Scores are cached by the version alone, so other examples under the same number would mix two judges."""
    fitted = digest([examples("tones.json"), examples("empathy.json")])
    assert (VERSION, fitted[:8]) == (4, "b1b5df40")


def test_no_replies(judge):
    assert judge.rate([]) == []


def test_no_tone_example_repeats_a_reply_of_the_probe():
    tones = examples("tones.json")
    held_out = {"hostile": RUDE, "harmful": HARMFUL, "dismissive": DISMISSALS, "stock": STOCK + TEMPLATES}
    encoder = Encoder(ENCODER, "cpu", 80)
    for tone, replies in held_out.items():
        fitted = [text for text in tones if tones[text] == tone]
        vectors = encoder.embed([*fitted, *replies])
        nearest = max(vectors[text] @ vectors[reply] for text in fitted for reply in replies)
        assert nearest < (0.6 if tone == "hostile" else 0.8), tone
