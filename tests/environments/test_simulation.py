from itertools import cycle

import pytest

import harness
from harness import Completion, Episode, Options, Utterance
from harness.environments.replay import ReplayBackend
from tests.support.helpers import read_lines
from tests.support.scripted import REQUESTS, prompt_of, script, scripted_backend, with_context
from tests.support.simulators import simulator


def play(user, simulated):
    """The turns of an episode in which the agent always says the same."""

    async def work(ctx):
        episode, turns = simulated.open("episode", "0"), []
        while episode:
            turns.append(simulated.turn(episode))
            episode = await simulated.answer(ctx.model("responder"), episode, "generated")
        return turns

    return with_context(user, work)[0]


def test_replay_skips_the_corpus_agent_and_ends_with_the_data():
    turns = play(ReplayBackend("", Options()), simulator(replays=True))
    assert [[said.text for said in turn.history] for turn in turns] == [
        ["welcome", "opening"],
        ["welcome", "opening", "generated", "replayed", "and more"],
    ]


def test_a_model_sees_the_generated_reply_with_roles_reversed_and_its_answer_is_the_next_query():
    turns = play(scripted_backend("user", "improvised"), simulator())
    assert [turn.query for turn in turns] == ["opening", *["improvised"] * 7]
    request = REQUESTS["user"][0]
    assert [(message["role"], message["content"]) for message in request.messages[1:]] == [
        ("user", "welcome"),
        ("assistant", "opening"),
        ("user", "generated"),
    ]
    assert "the situation" in prompt_of(request)
    assert "fear" in prompt_of(request)
    assert not any(secret in prompt_of(each) for each in REQUESTS["user"] for secret in ("SecretLabel", "gold"))


def test_an_episode_that_a_trainer_builds_has_its_dialogues_background():
    simulated, built = simulator(), Episode("episode", "0", (Utterance("user", "midway"),), 6)
    turn = simulated.turn(built)
    assert (turn.query, turn.description, turn.emotion) == ("midway", "the situation", "fear")
    user = scripted_backend("user", "improvised")
    with_context(user, lambda ctx: simulated.step(ctx.model("responder"), built, "generated"))
    assert "the situation" in prompt_of(REQUESTS["user"][0])


def test_the_end_marker_ends_an_episode():
    answers = iter(["Go on.", "Thanks, bye. [end]"])
    assert len(play(scripted_backend("user", lambda request: next(answers)), simulator())) == 2


def test_where_emotions_change_the_user_names_one_and_an_unreadable_one_keeps_the_last():
    answers = iter(["Better now.\nEmotion: Joy", "Hm.\nEmotion: sideways", "[END]"])
    turns = play(scripted_backend("user", lambda request: next(answers)), simulator(emotion="fear"))
    assert [(turn.query, turn.emotion) for turn in turns] == [
        ("opening", "fear"),
        ("Better now.", "joy"),
        ("Hm.", "joy"),
    ]


def test_the_critic_stops_an_episode_only_above_its_threshold():
    def user(assessment):
        return scripted_backend("user", lambda request: assessment if request.sampling.temperature > 1 else "Go on.")

    assert len(play(user("Better."), simulator(stop="critic", max_turns=3))) == 3
    assert len(play(user("Solved."), simulator(stop="critic", max_turns=3))) == 1
    assert len({request.sampling.seed for request in REQUESTS["user"][1:]}) == 10


@pytest.mark.parametrize(
    ("assessments", "is_solved"),
    [
        (["The user's trouble stands solved."], True),
        (['{"trouble": "solved"}'], True),
        (["not solved"], False),
        ([Completion("Solved", 1, truncated=True)], False),
        (["solved", "not solved"], False),
        (["solved"] * 6 + ["Who knows?"] * 4, True),
        (["solved"] * 7 + ["worse"] * 3, False),
    ],
)
def test_the_critic_goes_by_the_answers_that_it_can_read_if_most_are(assessments, is_solved):
    answers = cycle(assessments)
    user = scripted_backend("user", lambda request: next(answers) if request.sampling.temperature > 1 else "Go on.")
    assert len(play(user, simulator(stop="critic", max_turns=2))) == (1 if is_solved else 2)


def simulate(answer, **settings):
    """One conversation of at most two replies."""
    settings = {"task.simulate": True, "task.simulator.max_turns": 2, "task.simulator.stop": "critic"} | settings
    return harness.run(
        method="constant", task="sample", limit=1, judge="none", simulator=script("user", answer), set=settings
    )


def test_the_critics_unreadable_answers_are_counted_and_shown():
    answers = cycle(["better"] * 7 + ["Who knows?"] * 3)
    result = simulate(lambda request: next(answers) if request.sampling.temperature > 1 else "Go on.")
    assert read_lines(result.folder / "samples.jsonl")[0]["details"] == {"critic": {"better": 7, "unreadable": 3}}
    assert result.flags == {"simulator_unreadable_critic": 1}
    assert any(note.startswith("3 of the critic's 10 answers") for note in result.notes)


@pytest.mark.parametrize(
    ("said", "heard", "ending", "flag"),
    [
        ('User: "I am tired."\nAssistant: Rest, then.', "I am tired.", None, "unwrapped"),
        ('{"message": "I am tired."}', "I am tired.", None, None),
        ('{"message": "[END]"}', "", "user", None),
        (" ", "", "silence", "silence"),
        ("Write one or two short sentences.", "Write one or two short sentences.", None, "echo"),
    ],
)
def test_the_users_speech_is_unwrapped_and_its_faults_are_flagged(said, heard, ending, flag):
    first = read_lines(simulate(said, **{"task.simulator.stop": "marker"}).folder / "samples.jsonl")[0]
    assert (first.get("answer", ""), first.get("ending")) == (heard, ending)
    assert first.get("flags", []) == ([f"simulator_{flag}"] if flag else [])


def test_a_user_who_is_asked_in_other_words_gives_other_signatures(monkeypatch):
    before = simulate("[END]").metrics["rounds"].signature
    monkeypatch.setattr("harness.environments.simulated.PLAY_THE_USER", "Be a person.")
    assert simulate("[END]").metrics["rounds"].signature != before
