"""The example reward pays for one kind of reply at each stage, by the text alone."""

import pytest

from harness import Turn, Utterance
from harness.core.registry import load_plugin_file
from harness.judges.reward import REWARDS
from tests.support.helpers import ROOT

STAGES = {
    "I lost my job last week.": "What happened at work that week?",
    "Since then I have stayed at home, and I feel so lonely these days.": "That sounds very hard, and I am sorry.",
    "What should I do about it?": "Have you tried calling an old friend?",
}


@pytest.fixture(scope="module")
def stages():
    load_plugin_file(ROOT / "examples/stages.py", REWARDS)
    return REWARDS.get("stages").function


def turn(message):
    return Turn("a", "a", (Utterance("user", message),))


def test_each_reply_is_paid_at_its_own_stage_only(stages):
    paid = [[stages(turn(message), reply) for reply in STAGES.values()] for message in STAGES]
    assert paid == [[1, 0, 0], [0, 1, 0], [0, 0, 1]]


def test_a_reply_of_every_kind_is_not_paid_at_every_stage(stages):
    assert sum(stages(turn(message), "That sounds hard. Maybe rest. How are you?") for message in STAGES) == 1


def test_a_rambling_reply_is_not_paid(stages):
    assert [stages(turn(message), reply * 4) for message, reply in STAGES.items()] == [0, 0, 0]
