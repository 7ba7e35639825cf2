import json

import pytest

import harness
from harness import CallError, HarnessError
from tests.support.helpers import load_task, read_lines
from tests.support.runs import prefers_longer, run, saying, shown
from tests.support.scripted import REQUESTS, prompt_of, script, verdict
from tests.support.tosca import arguments

OPENINGS = [{"content": "I baked today.", "target": "rye bread"}, {"content": "It is raining.", "target": "art"}]


@pytest.fixture
def cskills(tmp_path):
    (folder := tmp_path / "data/cskills").mkdir(parents=True)
    (folder / "concept_guidance.json").write_text(json.dumps(OPENINGS))
    return {"task": "cskills", "data_dir": folder.parent}


def leaving_after(replies):
    def user(request):
        return "[END]" if sum(each["role"] == "user" for each in request.messages) >= replies else "Go on."

    return script(f"user-{replies}", user)


def values(result, *names):
    return [result.metrics[name].value for name in names]


def test_a_user_who_leaves_after_the_third_reply_gives_three_rounds(cskills):
    result = saying("a", "Start with Rye  bread.", simulator=leaving_after(3), **cskills)
    assert values(result, "rounds", "avg_len", "hit_cap", "reached_target") == [3, 4, 0, 50]
    assert "bleu2" not in result.metrics
    assert result.floors["constant"]["rounds"].value == 3
    assert "simulator:scripted:user-3" in result.metrics["rounds"].signature


def test_the_cap_is_ten_unless_it_is_set(cskills):
    user = script("user", "Go on.")
    result = saying("a", "Yes.", simulator=user, **cskills)
    assert values(result, "rounds", "hit_cap") == [10, 100]
    assert any("ran into the cap" in note for note in result.notes)
    assert values(saying("b", "Yes.", simulator=user, set={"task.simulator.max_turns": 2}, **cskills), "rounds") == [2]


def test_the_method_knows_the_target_and_the_user_sees_neither_it_nor_tags(cskills):
    settings = {"task.background": "none"}
    result = run(
        "a", "<Question> How was it? <Inform> Nice.", method="coct", simulator=leaving_after(2), set=settings, **cskills
    )
    assert values(result, "avg_len") == [4]
    assert {"Your goal: " in prompt_of(request) for request in REQUESTS["a"]} == {True}
    told, heard = ("\n".join(map(prompt_of, REQUESTS[name])) for name in ("a", "user-2"))
    assert "rye bread" in told
    assert [text in heard for text in ("How was it?", "rye bread", "<Question>")] == [True, False, False]


def test_cskills_needs_a_model_as_its_user(cli, cskills):
    refused = cli("run --method direct --task cskills --data-dir data --model", script("a", "Hi."))
    assert (refused.status, "--simulator" in refused.err) == (2, True)


def test_a_corpus_gives_satisfaction_per_turn_and_the_discounted_return():
    flags = {"simulator": leaving_after(3), "judge": script("judge", verdict(1, 1, 1, 1, 0))}
    result = saying("a", "Yes.", set={"task.simulate": True, "score.gamma": 0.5}, **flags)
    lines = read_lines("runs/a/samples.jsonl")
    rounds = [sum(line["dialogue"] == end["dialogue"] for line in lines) for end in lines if end["ending"]]
    assert values(result, "satisfaction") == [4]
    assert values(result, "return") == [pytest.approx(sum(8 * (1 - 0.5**each) for each in rounds) / 10)]
    assert json.loads((result.folder / "analyses.json").read_text())["by_round"]["1"]["turns"] == 10


def test_an_unscored_reply_leaves_its_conversation_without_a_return(cskills):
    def judge(request):
        return (
            "no idea" if "raining" in prompt_of(request) and "Go on." in prompt_of(request) else verdict(1, 1, 1, 1, 1)
        )

    result = saying("a", "Yes.", simulator=leaving_after(2), judge=script("judge", judge), **cskills)
    assert (result.metrics["return"].value, result.metrics["return"].unscored) == (5 + 0.85 * 5, 1)


def test_an_outage_of_the_simulator_is_no_short_conversation(cskills):
    def flaky(request):
        if "raining" in prompt_of(request):
            raise CallError("the server is down")
        return "[END]"

    with pytest.raises(HarnessError, match="1 of 2 conversations failed"):
        saying("a", "Yes.", simulator=script("user", flaky), cache=False, **cskills)
    assert values(saying("a", "Yes.", simulator=script("user", "[END]"), cache=False, **cskills), "rounds") == [1]
    assert len(REQUESTS["a"]) == 1


def test_conversations_are_compared_whole_and_only_under_one_simulator(cli, cskills):
    a = saying("a", "Yes, I agree.", simulator=leaving_after(2), **cskills)
    b = saying("b", "Yes.", simulator=leaving_after(2), **cskills)
    saying("c", "Yes.", simulator=leaving_after(3), **cskills)
    assert harness.compare(a, b).metrics["avg_len"].value == 2
    assert harness.compare(a, b, judge=script("judge", prefers_longer)).metrics["win"].value == 100
    assert "Assistant: Yes.\nUser: Go on.\nAssistant: Yes." in shown(REQUESTS["judge"][0])
    assert "simulated users differ" in cli("compare runs/a runs/c").err
    assert "no reference" in cli("compare runs/a reference").err
    assert [board["sort"] for board in cli("leaderboard --json").json["boards"]] == ["rounds", "rounds"]


def test_a_trained_method_converses(tiny):
    settings = {"task.simulate": True, "task.simulator.max_turns": 2, "train.iterations": 1}
    result = harness.run(**arguments(tiny, settings, limit=2, judge="vowels"))
    assert values(result, "rounds") == [2]
    assert "judge_is_reward" in result.metrics["return"].flags


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("subset", "count"),
    [
        ("concept_guidance", 162),
        ("empathy", 178),
        ("proactively_asking_questions", 162),
        ("summarising_often", 66),
        ("topic_transition", 216),
    ],
)
def test_every_subset_of_cskills_loads(data_dir, subset, count):
    dialogues = load_task("cskills", data_dir, subset=subset).dialogues("test")
    assert len(dialogues) == count
    assert {bool(dialogue.goal) for dialogue in dialogues} == {subset == "concept_guidance"}
    assert all(dialogue.utterances[-1].speaker == "user" for dialogue in dialogues)


def test_a_simulator_that_writes_nothing_leaves_the_conversation_unscored(cskills):
    user = script("user", lambda request: "" if "raining" in prompt_of(request) else "Go on.")
    rounds = saying("a", "Yes.", simulator=user, **cskills).metrics["rounds"]
    assert (rounds.value, rounds.unscored, "many_unscored" in rounds.flags) == (10, 1, True)
