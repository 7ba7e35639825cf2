"""Training that can be read: the start's validation, the verdict, the warnings and the rollouts."""

from pathlib import Path
from statistics import fmean

import pytest

import harness
from harness.metrics.strategy_reader import StrategyReader
from harness.rl.declared import held_out_cases
from harness.rl.options import RolloutOptions
from harness.rl.validation import Validation
from tests.support.helpers import read_lines, write_lines
from tests.support.scripted import DIMENSIONS
from tests.support.trained import arguments

TURNS = range(24)
READER = StrategyReader((("why is that ?", "ask"), ("try a walk", "advise")))
VARIED = [(f"why {at} is {at} ?", "ask") if at % 2 else (f"try {at} walk {at}", "advise") for at in TURNS]


def validation(rewards, said=VARIED):
    rewards = [rewards] * len(TURNS) if isinstance(rewards, int) else rewards
    return Validation.of(list(map(str, TURNS)), rewards, said, READER)


@pytest.mark.parametrize(
    ("gains", "verdict"),
    [
        ([1, 2], "Training beat its start: on T, the reward moved from 11.5 by +1.5 [+1.3, +1.7]."),
        ([-1, -2], "Training fell below its start"),
        ([3, -2.8], "Training did not clearly beat its start"),
    ],
)
def test_the_verdict_rests_on_a_paired_interval(gains, verdict):
    start, trained = validation(list(TURNS)), validation([at + gains[at % 2] for at in TURNS])
    assert trained.verdict(start, "T", candidates=1).startswith(verdict)
    assert ("flatters" in trained.verdict(start, "T", candidates=2)) == (sum(gains) > 0)


def test_a_gain_in_each_of_a_few_dialogues_proves_nothing():
    start, trained = (Validation.of("ab", [paid] * 2, [], None) for paid in (0, 1))
    assert trained.verdict(start, "T", 1).startswith("Training cannot be told")


def test_turns_without_a_reward_give_no_verdict():
    assert "could not be compared" in validation([None] * 24).verdict(validation(1), "T", 1)


@pytest.mark.parametrize(
    ("reward", "said", "signs"),
    [
        (2, VARIED, []),
        (2, [(f"why {at} is {at} ?", "ask") for at in TURNS], ["chose ask on 24 of 24"]),
        (
            2,
            [(text, "ask" if label == "advise" else "advise") for text, label in VARIED],
            ["adherence fell from 100 to 0"],
        ),
        (0, [(text, "ask" if label == "advise" else "advise") for text, label in VARIED], []),
        (2, VARIED[:2] * 12, ["12 of its 24 validation replies are alike", "Distinct-2 fell from 100 to 8"]),
    ],
)
def test_a_collapse_and_a_suspect_gain_are_told(reward, said, signs):
    concerns = validation(reward, said).concerns(validation(1))
    assert len(concerns) == len(signs)
    assert all(sign in concern for sign, concern in zip(signs, concerns, strict=True))


def test_the_first_validation_is_of_the_untrained_policy(tiny):
    def first(out, rate):
        settings = {"train.iterations": 1, "train.validation_turns": 8, "train.ppo.actor_learning_rate": rate}
        harness.run(**arguments("ppo", tiny, settings, out=out))
        return [line["validation_reward"] for line in read_lines(f"{out}/train/log.jsonl")]

    (start, still), (same_start, moved) = first("still", 1e-12), first("moved", 1.0)
    assert start == still == same_start != moved


def test_too_few_validation_dialogues_are_told_before_training(tiny, cli):
    def warnings(task, *settings):
        sets = [word for setting in settings for word in ("--set", setting)]
        return " ".join(
            cli("run --method ppo --dry-run --reward vowels --model", tiny, "--task", task, *sets).err.split()
        )

    said = [{"role": "user", "content": "Day {} was bad."}, {"role": "assistant", "content": "Why was day {} bad?"}]
    chats = [{"messages": [each | {"content": each["content"].format(at)} for each in said]} for at in range(20)]
    write_lines(Path("chats.jsonl"), chats)
    assert "this run has 2. Give the corpus a larger validation split" in warnings("chats.jsonl", "task.holdout=0.2")
    assert "Raise train.validation_turns" in warnings("sample", "train.validation_turns=2")
    assert "validation dialogues" not in warnings("sample")


@pytest.mark.parametrize(("turns", "episodes"), [(0, 0), (32, 6), (128, 16)])
def test_there_are_enough_validation_episodes_for_a_verdict(turns, episodes):
    assert held_out_cases(RolloutOptions(validation_turns=turns, simulator={"max_turns": 8})) == episodes


def test_a_board_in_the_terminal_says_whether_a_run_learned_and_explains_itself(tiny, cli):
    found = harness.run(**arguments("ppo", tiny))
    (verdict,) = (note for note in found.notes if "its start" in note and "the reward moved" in note)
    shown = " ".join(cli("leaderboard run").out.split())
    assert f"ppo: {verdict}" in shown
    assert "B-2 is bleu2" in shown and "few_dialogues: Intervals from fewer than 30" in shown


def test_every_turn_is_written_down_with_its_state_and_the_parts_of_its_reward(tiny):
    result = harness.run(**arguments("tosca", tiny))
    turns, (start, *log) = read_lines("run/train/rollouts.jsonl"), read_lines("run/train/log.jsonl")
    assert start["step"] == 0 <= start["validation_adherence"]
    assert [turn["iteration"] for turn in turns] == [step for step in (1, 2, 3, 4) for _ in range(6)]
    for line in log:
        own = [turn for turn in turns if turn["iteration"] == line["step"]]
        assert fmean(turn["reward"] for turn in own) == pytest.approx(line["reward"])
        assert 100 * fmean(turn["read_as"] == turn["strategy"] for turn in own) == pytest.approx(line["adherence"])
    for turn in turns:
        assert turn["history"][-1]["speaker"] == "user"
        assert turn["reward_parts"] == dict.fromkeys(DIMENSIONS, sum(map(turn["response"].count, "aeiou")) % 7 / 6)
    assert any(note.startswith("Training") and "its start" in note for note in result.notes)
