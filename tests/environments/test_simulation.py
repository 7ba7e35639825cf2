from harness import Episode, Options, Utterance
from harness.environments.replay import ReplayBackend
from tests.support.scripted import REQUESTS, prompt_of, scripted_backend, with_context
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
