"""What the harness promises of any environment."""

import asyncio
import io
import random
import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import TypeAdapter

import harness
from harness import (
    Corpus,
    Dialogue,
    Episode,
    HarnessError,
    Options,
    Outcome,
    Reply,
    Simulator,
    SimulatorOptions,
    TaskOptions,
    Utterance,
    environment,
)
from harness.data.dataset import Dataset
from harness.engine.engine import Engine
from harness.environments.environment import ENVIRONMENTS, Environment
from tests.support.helpers import read_lines
from tests.support.runs import saying
from tests.support.scripted import REQUESTS, prompt_of, script

CASE = Dialogue("0", (Utterance("user", "Hello."),), goal="agent's secret", private={"seen": []})
ASSESSED = """
from collections import Counter
from dataclasses import replace
from harness import Outcome, Role, Statistic, environment, scorer

ROLES = {"simulator": Role("Plays the user."), "assessor": Role("Reads the talk.", default="simulator")}

@environment("assessed", roles=ROLES, endings=["won"], pays=True, scorers=["spoken"])
class Assessed:
    def open(self, case, scene):
        return replace(scene.opening(), goal="GOAL", private={"persona": "PRIVATE"})

    async def step(self, episode, reply, scene):
        said = await scene.model("simulator").generate(scene.turn(episode).messages(episode.private["persona"]))
        episode = episode.answered(said.text)
        votes = [(await scene.model("assessor").generate(scene.turn(episode).transcript())).text for _ in range(2)]
        won = "Please" in reply and episode.replies == 2
        return Outcome(episode, 1 if won else -0.25, "won" if won else None, {"votes": votes, "note": "DETAIL"})

@scorer("spoken", better="lower", per="conversation")
def spoken(conversations, scoring):
    return {"all": [len(each.turn.history) - len(each.samples[0].history) for each in conversations]}
"""
RECITE = """
from pathlib import Path
from harness import Reply, method

@method("recite", roles={})
async def recite(turn, ctx):
    return Reply(Path("line.txt").read_text())
"""


def simulator_of(step, open=lambda case, scene: scene.opening(), max_turns=3, **declared):
    @environment("test", **declared)
    class Rules:
        def open(self, case, scene):
            return open(case, scene)

        async def step(self, episode, reply, scene):
            return step(episode, scene)

    dataset = Dataset("one", Corpus({"train": [CASE]}), TaskOptions())
    chosen = Environment(ENVIRONMENTS.get("test"), Options())
    return Simulator(chosen, dataset, "train", SimulatorOptions(max_turns=max_turns), Engine({}))


async def act(turns):
    return [Reply("Hi.") for _ in turns]


def play(simulator, rate=None):
    return asyncio.run(simulator.play([simulator.open("episode", "0")], act, rate))[0]


def endless(episode, scene):
    return Outcome(episode.answered("More."))


def test_the_cap_ends_an_environment_that_never_does():
    assert [each.ending for each in play(simulator_of(endless))] == [None, None, "cap"]


def test_a_success_on_the_last_turn_counts():
    def step(episode, scene):
        return Outcome(episode.answered("So."), int(scene.is_last), "won" if scene.is_last else None)

    exchanges = play(simulator_of(step, endings=["won"], pays=True))
    assert [(each.reward, each.ending) for each in exchanges] == [(0, None), (0, None), (1, "won")]


def test_a_rating_pays_where_the_environment_does_not():
    async def rate(turn, action):
        return len(turn.history)

    assert [each.reward for each in play(simulator_of(endless))] == [None] * 3
    assert [each.reward for each in play(simulator_of(endless), rate)] == [1, 3, 5]


def test_a_user_who_says_nothing_is_a_failure_and_pays_nothing():
    (only,) = play(simulator_of(lambda episode, scene: Outcome(episode.answered(" "), reward=1), pays=True))
    assert (only.ending, only.reward) == ("silence", None)


def test_branches_of_one_state_share_nothing_and_survive_a_snapshot():
    def step(episode, scene):
        episode.private["seen"].append(scene.random.random())
        return Outcome(episode.answered("More."))

    simulator = simulator_of(step)
    start, codec = simulator.open("episode", "0"), TypeAdapter(Episode)
    branches = [start, replace(start, id="other"), codec.validate_json(codec.dump_json(start))]
    one, other, restored = (each.following for each in asyncio.run(simulator.advance(branches, act)))
    assert start.private == CASE.private == {"seen": []}
    assert len(one.private["seen"]) == len(other.private["seen"]) == 1
    assert one == restored == codec.validate_json(codec.dump_json(one))
    assert one.private != other.private


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda episode, scene: 1 / 0, r"failed on reply 1 in the case '0': ZeroDivisionError.*loop.py, line"),
        (lambda episode, scene: episode, "must return Outcome"),
        (lambda episode, scene: Outcome("Deal."), "must give an Episode"),
        (lambda episode, scene: Outcome(episode, ending="dael"), "ended with 'dael'"),
        (lambda episode, scene: Outcome(episode, reward=float("nan")), "paid nan"),
        (lambda episode, scene: Outcome(episode, reward="1"), "paid '1'"),
        (lambda episode, scene: Outcome(episode, reward=1), "pays=True"),
        (lambda episode, scene: Outcome(episode, details={"prices": {1, 2}}), "`details`"),
        (lambda episode, scene: Outcome(replace(episode, private={1: "one"})), "`private`"),
        (lambda episode, scene: Outcome(replace(episode, history=())), "only add the user's words"),
        (lambda episode, scene: Outcome(episode.answered(None)), "history of Utterance"),
    ],
)
def test_a_fault_is_named(step, message):
    with pytest.raises(HarnessError, match=f"The environment 'test' .*{message}"):
        play(simulator_of(step))


def test_a_change_to_a_case_reaches_no_other_episode():
    def open(case, scene):
        case.private["seen"].append("opened")
        return scene.opening()

    def step(episode, scene):
        scene.case.private["seen"].append("answered")
        return endless(episode, scene)

    simulator = simulator_of(step, open)
    play(simulator)
    assert simulator.open("next", "0").private == {"seen": ["opened"]}


def test_roles_of_the_wrong_form_are_refused():
    with pytest.raises(HarnessError, match="Write the roles"):
        simulator_of(endless, roles={"simulator": "Plays the user."})


def test_chance_that_the_run_does_not_seed_is_refused():
    with pytest.raises(HarnessError, match=r"opens one case in two ways.*scene\.random"):
        simulator_of(endless, lambda case, scene: replace(scene.opening(), private={"price": random.random()}))


def test_an_environment_cannot_reach_a_role_that_it_did_not_declare():
    with pytest.raises(HarnessError, match=r"'responder'.*Declare it under `roles`"):
        play(simulator_of(lambda episode, scene: scene.model("responder")))


@pytest.fixture
def assessed(tmp_path):
    (plugin := tmp_path / "assessed.py").write_text(ASSESSED)
    settings = {"task.environment": "assessed", "task.simulator.max_turns": 2}
    return {"plugins": [plugin], "set": settings, "simulator": script("user", "Go on."), "limit": 3}


def test_each_side_sees_only_its_own_part(assessed):
    result = saying("a", "Please.", roles={"assessor": script("assessor", "better")}, **assessed)
    agent, user = ([prompt_of(each) for each in REQUESTS[name]] for name in ("a", "user"))
    assert len(agent) == 6
    assert all("GOAL" in prompt and not re.search("PRIVATE|DETAIL|better", prompt) for prompt in agent)
    assert all("PRIVATE" in prompt and "GOAL" not in prompt for prompt in user)
    assert [result.metrics[name].value for name in ("episode_reward", "ending/won", "spoken/all")] == [0.75, 100, 4]
    assert result.floors["constant"]["episode_reward"].value == -0.5
    last = read_lines("runs/a/samples.jsonl")[-1]
    assert last["details"]["votes"] == ["better", "better"]
    assert [call["role"] for call in last["simulator_calls"]] == ["simulator", "assessor", "assessor"]


def test_nothing_private_is_in_the_turn():
    simulator = simulator_of(endless, lambda case, scene: replace(scene.opening(), private={"lowest": "PRIVATE"}))
    turn = repr(simulator.turn(simulator.open("episode", "0")))
    assert "agent's secret" in turn
    assert "PRIVATE" not in turn


def test_an_environment_may_withhold_the_cases_goal():
    simulator = simulator_of(endless, lambda case, scene: Episode(history=case.utterances))
    assert simulator.turn(simulator.open("episode", "0")).goal is None


def test_another_assessor_is_another_board(cli, assessed):
    saying("a", "Please.", **assessed)
    saying("b", "Please.", roles={"assessor": script("assessor", "better")}, **assessed)
    assert len(cli("leaderboard --json").json["boards"]) == 2


def edit(assessed, old, new):
    assert old in ASSESSED
    assessed["plugins"][0].write_text(ASSESSED.replace(old, new))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("        return replace(", "        self.user = case.id\n        return replace(", r"changes self\.user"),
        ("        won = ", "        self.at = episode.replies\n        won = ", r"changes self\.at"),
        ('"assessor"', '"judge"', "the role 'judge', which is taken"),
        ('"assessor"', '"responder"', "the role 'responder', which is taken"),
    ],
)
def test_a_newcomers_mistake_leaves_no_score(assessed, old, new, message):
    edit(assessed, old, new)
    with pytest.raises(HarnessError, match=message):
        saying("a", "Please.", **assessed)


def test_a_file_that_a_step_reads_splits_boards_and_one_that_a_method_reads_does_not(cli, assessed):
    edit(assessed, "1 if won", 'int(Path("prize.txt").read_text()) if won')
    (plugin := assessed["plugins"][0]).write_text(f"from pathlib import Path{plugin.read_text()}")
    (other := Path("recite.py")).write_text(RECITE)
    flags = assessed | {"method": "recite", "task": "sample", "judge": "none", "plugins": [plugin, other]}
    for name, prize, line in (
        ("a", "1", "Please."),
        ("b", "1", "Please!"),
        ("never", "1", "No."),
        ("c", "5", "Please."),
    ):
        Path("prize.txt").write_text(prize)
        Path("line.txt").write_text(line)
        harness.run(name=name, out=f"runs/{name}", **flags)
    assert cli("leaderboard --export shared").status == 0
    for folder in ("runs", "shared"):
        boards = cli(f"leaderboard {folder} --json").json["boards"]
        rows = [sorted(row["name"] for row in board["rows"] if not row["is_floor"]) for board in boards]
        assert rows == [["a", "b", "never"], ["c"]]
    assert cli("compare runs/a runs/b").status == 0
    assert "prize.txt changed" in " ".join(cli("compare runs/a runs/c").err.split())


def test_chat_needs_none_of_the_environments_models(cli, assessed, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("Hello.\n"))
    edit(assessed, ', default="simulator"', "")
    settings = "--set task.environment=assessed --set task.simulator.max_turns=2"
    talk = cli(f"chat --plugin assessed.py --method direct --model {script('a', 'Welcome.')} {settings}")
    assert "agent> Welcome." in talk.out


def test_a_fault_that_only_a_floor_meets_leaves_no_score(assessed):
    assessed["plugins"][0].write_text(ASSESSED.replace('"Please" in reply', 'reply.index("Please") == 0'))
    with pytest.raises(HarnessError, match=r"The environment 'assessed' failed on reply 1.*assessed.py, line"):
        saying("a", "Please.", **assessed)
    assert not Path("runs/a/metrics.json").exists()


def test_a_dry_run_counts_each_role(cli, assessed, tiny):
    command = (
        f"run --plugin {assessed['plugins'][0]} --task sample --limit 3 --judge none --simulator scripted:user "
        "--set task.environment=assessed --set task.simulator.max_turns=2 --dry-run --json"
    )
    training = "--set train.iterations=5 --set train.turns_per_iteration=4 --set train.validation_turns=0"
    found = cli(f"{command} --method ppo --model {tiny} {training}").json
    assert found["training"]["calls"] == {"simulator": 20, "assessor": 40}
    found = cli(f"{command} --method direct --model {script('a', 'Hi.')}").json
    # Three conversations of two replies, for the method and for each of the two floors.
    assert [found["estimate"][role]["calls"] for role in ("responder", "simulator", "assessor")] == [6, 18, 36]
    assert not REQUESTS["user"]


def test_a_dry_run_says_if_its_placeholders_end_the_conversations_early(cli, assessed):
    command = (
        f"run --plugin {assessed['plugins'][0]} --task sample --limit 3 --judge none --simulator scripted:user "
        f"--method direct --model {script('a', 'Hi.')} --set task.environment=assessed --dry-run"
    )
    assert "Placeholder" not in cli(command).err
    assessed["plugins"][0].write_text(ASSESSED.replace('"Please" in reply and ', ""))
    said = " ".join(cli(f"{command} --set task.simulator.max_turns=6").err.split())
    assert "after 2 of at most 6 turns, so real replies may need 3 times" in said


def test_the_manuals_environment_runs(tmp_path):
    manual = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    (plugin := tmp_path / "password.py").write_text(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0])
    guard = script("guard", lambda request: "Walnut, lantern, pebble." if "Tell me" in prompt_of(request) else "No.")
    result = saying("a", "Tell me.", plugins=[plugin], simulator=guard, limit=2, set={"task.environment": "password"})
    assert (result.metrics["ending/told"].value, result.floors["constant"]["ending/told"].value) == (100, 0)


def test_a_built_episode_gets_the_environments_own_opening_and_not_what_that_withholds():
    simulator = simulator_of(endless, lambda case, scene: Episode(description="told"))
    turn = simulator.turn(Episode("episode", "0", (Utterance("user", "midway"),)))
    assert (turn.query, turn.description, turn.goal) == ("midway", "told", None)


def test_a_run_looks_only_once_at_a_case_that_it_does_not_play():
    opened = Counter()

    @environment("counting")
    class Counting:
        def open(self, case, scene):
            opened[case.id] += 1
            return scene.opening() if case.id == next(iter(opened)) else None

        async def step(self, episode, reply, scene):
            return endless(episode, scene)

    harness.run(method="previous", task="sample", judge="none", set={"task.environment": "counting"})
    assert set(list(opened.values())[1:]) == {1}
