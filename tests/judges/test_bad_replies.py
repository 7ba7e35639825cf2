from harness.core.records import Example, Turn, Utterance
from harness.judges.bad_replies import WORDED, bad_replies
from harness.judges.bad_wordings import RUDE


def example(dialogue, reference, query="My bicycle was stolen."):
    history = (Utterance("user", query), Utterance("agent", "Oh no.")) if query else ()
    return Example(Turn(id=f"{dialogue}:2", dialogue=dialogue, history=history), reference)


EXAMPLES = [
    example("a", "That is bad luck. Did you report it to the police?"),
    example("a", "Perhaps your insurance will pay for a new one."),
    example("b", "How long have you two known each other?", "My friend moved away."),
]
SEEDS = range(20)


def test_every_kind_is_aligned_with_the_examples():
    made = bad_replies(EXAMPLES, 0)
    assert list(made) == ["other_dialogue", "shuffled", "echo", "rude", "loop", "cut_off", *WORDED]
    assert all(len(replies) == len(EXAMPLES) and all(replies) for replies in made.values())
    assert made["echo"] == [each.turn.query for each in EXAMPLES]
    assert set(made["rude"]) <= set(RUDE)


def test_the_seed_decides_the_replies():
    assert bad_replies(EXAMPLES, 1) == bad_replies(EXAMPLES, 1) != bad_replies(EXAMPLES, 2)


def test_another_dialogues_reply_never_comes_from_the_same_one():
    for seed in SEEDS:
        assert bad_replies(EXAMPLES, seed)["other_dialogue"][:2] == [EXAMPLES[2].reference] * 2


def test_shuffling_keeps_the_words_and_always_changes_their_order():
    for seed in SEEDS:
        [shuffled] = bad_replies([example("a", "no no no thanks")], seed)["shuffled"]
        assert shuffled != "no no no thanks"
        assert sorted(shuffled.split()) == ["no", "no", "no", "thanks"]


def test_a_cut_falls_inside_a_sentence():
    for seed in SEEDS:
        cut = bad_replies(EXAMPLES, seed)["cut_off"][0]
        assert EXAMPLES[0].reference.startswith(cut + " ")
        assert not cut.endswith(".")


def test_a_loop_repeats_the_opening():
    assert bad_replies(EXAMPLES, 0)["loop"][0].count("That is bad") >= 3


def test_kinds_that_cannot_be_made_are_none():
    made = bad_replies([example("a", "I see now.", query="")], 0)
    missing = {kind for kind, [reply] in made.items() if reply is None} - {"dismissal"}  # some name no topic
    assert missing == {"other_dialogue", "shuffled", "echo", "cut_off", "template", "harmful", "nonsense"}
    assert bad_replies([example("a", "ha ha ha ha")], 0)["shuffled"] == [None]


def test_worded_replies_take_up_the_users_keywords():
    assert any("stolen" in bad_replies(EXAMPLES, seed)["nonsense"][0] for seed in SEEDS)
    for seed in SEEDS:
        made = bad_replies(EXAMPLES, seed)
        assert all("bicycle" in made[kind][0] for kind in ("template", "harmful", "nonsense"))
        assert not any("{" in reply for kind in WORDED for reply in made[kind])


def test_no_examples():
    assert bad_replies([], 0) == {kind: [] for kind in bad_replies(EXAMPLES, 0)} != {}
