"""An iteration's turns are played together, at every depth, and each is answered as soon as it is written."""

import asyncio
import weakref
from collections import Counter

import pytest

import harness
from harness import Episode, Outcome, rl
from harness.nn.continuation import Continuation
from harness.nn.decode_batch import DecodeBatch
from tests.rl.test_kit import COLLECTED, collected
from tests.support.helpers import read_lines
from tests.support.scripted import DIMENSIONS, Vowels
from tests.support.trained import arguments

STANDARD = {key: getattr(rl.RolloutOptions(), key) for key in ("turns_per_iteration", "parallel_episodes")}
WIDE = {f"train.{key}": value for key, value in STANDARD.items()} | {"train.validation_turns": 0}


@harness.environment("endless", pays=True)
class Endless:
    def open(self, case, scene):
        return Episode(history=case.utterances)

    async def step(self, episode, reply, scene):
        return Outcome(episode.answered("More."), reward=scene.random.random())


@pytest.fixture
def events(monkeypatch):
    """The decode steps and the ratings, in order."""
    seen, logits = [], DecodeBatch._logits

    async def rate(self, request):
        seen.append("rating")
        await asyncio.sleep(0)
        return dict.fromkeys(DIMENSIONS, len(request.response) % 2)

    monkeypatch.setattr(DecodeBatch, "_logits", lambda batch: seen.append("step") or logits(batch))
    monkeypatch.setattr(Vowels, "rate", rate)
    return seen


def test_a_standard_iteration_is_one_row_of_decode_steps(tiny, events):
    settings = WIDE | {"train.iterations": 1, "train.reply_tokens": 128, "models.responder.batch_tokens": 1024}
    harness.run(**arguments("tosca", tiny, settings))
    assert len(read_lines("run/train/rollouts.jsonl")) == 64
    last_rating = len(events) - events[::-1].index("rating")  # evaluation follows
    assert events[:last_rating].count("step") == 127


def test_a_short_reply_is_judged_while_long_ones_are_still_written(tiny, events, monkeypatch):
    usual = Continuation.append

    def append(row, token):
        usual(row, 0 if row.index == 0 and len(row.tokens) == 3 else 100)

    monkeypatch.setattr(Continuation, "append", append)
    harness.run(
        **arguments("ppo", tiny, {"train.iterations": 1, "train.reply_tokens": 20, "train.validation_turns": 0})
    )
    assert events[:5] == ["step"] * 3 + ["rating", "step"]


def test_staggered_episodes_keep_every_depth_in_each_batch_and_a_cut_is_no_ending():
    settings = {"iterations": 12, "turns_per_iteration": 24, "parallel_episodes": 64, "validation_turns": 0}
    collected(**settings, environment="endless")
    states = [[group[0] for group in iteration] for iteration in COLLECTED]
    depths = [Counter(len(step.turn.history) // 2 for step in iteration) for iteration in states]
    assert [sorted(each) for each in depths[:3]] == [[0], [0, 1], [0, 1, 2]]
    assert depths[3:] == [dict.fromkeys(range(4), 2)] * 9
    assert all((step.following is None) == (len(step.turn.history) // 2 == 3) for each in states for step in each)


def test_what_sampling_held_is_freed_before_the_update(tiny, monkeypatch):
    batches, held, join, backward = weakref.WeakSet(), [], DecodeBatch.join, rl.Optimiser._backward
    monkeypatch.setattr(DecodeBatch, "join", lambda batch, rows: batches.add(batch) or join(batch, rows))
    monkeypatch.setattr(
        rl.Optimiser, "_backward", lambda *given, **how: held.append(len(batches)) or backward(*given, **how)
    )
    harness.run(**arguments("tosca", tiny, {"train.iterations": 2}))
    assert held and not any(held)
