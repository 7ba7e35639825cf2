"""The example trainer, as an outsider's file. tests/rl/test_distributed.py runs it under torchrun."""

import os
import re
import signal
from itertools import count
from pathlib import Path

import pytest

import harness
from harness.rl import Optimiser
from harness.testing import tiny_model
from tests.support.forks import processes
from tests.support.helpers import ROOT
from tests.support.trained import REINFORCE, log_of, trained_weights

POLITE = """
import harness

@harness.reward("polite")
def polite(turn, reply):
    return 100.0 if "please" in reply else -100.0
"""
SETTINGS = {"train.learning_rate": 0.01, "train.reply_tokens": 1, "decoding.max_tokens": 1, "train.save_every": 2}
SETTINGS |= {"train.start": "none"}


@pytest.fixture(scope="module")
def arguments(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reinforce")
    (folder / "polite.py").write_text(POLITE)
    flags = {"method": "reinforce", "task": "sample", "reward": "polite", "judge": "polite", "profile": "quick"}
    flags |= {"model": tiny_model(folder / "model"), "plugins": [REINFORCE, folder / "polite.py"]}
    return flags | {
        "limit": 20,
        "cache": False,
        "set": SETTINGS | {"models.responder": {"device": "cpu", "dtype": "float32"}},
    }


@pytest.fixture(scope="module")
def finished(arguments, tmp_path_factory):
    return harness.run(**arguments, out=tmp_path_factory.mktemp("finished") / "run")


def test_it_is_short_and_has_no_line_about_resuming_or_processes():
    source = REINFORCE.read_text()
    assert len(source.splitlines()) <= 60
    assert not re.search("resum|restor|snapshot|checkpoint|save|team|rank|distrib|process", source, re.IGNORECASE)


def test_the_guide_quotes_it_as_it_is():
    (quoted,) = re.findall(
        r"```python\n(def reinforce_loss.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL
    )
    assert quoted in REINFORCE.read_text()


def test_it_raises_a_known_reward_of_any_range_within_the_common_budget(finished):
    log = log_of(finished.folder)
    assert log[0]["reward"] < 0 and finished.metrics["reward"].value > 80
    assert len(log) == 10 and "reward_histogram" not in log[0]
    assert any("of 10, the best on" in note for note in finished.notes)
    assert not any("nearly constant" in note for note in finished.notes)


def run_until_killed(arguments):
    update, updates = Optimiser.update, count(1)

    def fatal(*given):
        record = update(*given)
        if next(updates) == 4:
            os.kill(os.getpid(), signal.SIGKILL)
        return record

    Optimiser.update = fatal
    harness.run(**arguments)


def test_it_resumes_after_a_kill_to_the_same_weights(arguments, finished, capsys):
    process = processes.Process(target=run_until_killed, args=(arguments | {"out": Path("run").resolve()},))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    harness.run(**arguments, out="run")
    assert "Resuming training after step 2." in capsys.readouterr().err
    assert trained_weights("run") == trained_weights(finished.folder)
    assert log_of("run") == log_of(finished.folder)


def test_its_dry_run_is_grpos(cli, tiny):
    def needs(method):
        return cli(f"train --method {method} --task sample --dry-run --json --plugin", REINFORCE, "--model", tiny).json

    needed = needs("reinforce")["training"]
    assert needed == needs("grpo")["training"]
    assert needed["calls"]["reward"] > 200 * 64
