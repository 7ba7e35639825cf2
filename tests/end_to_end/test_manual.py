"""The manual's walkthroughs and links."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support.forks import run_module
from tests.support.helpers import ROOT, read_lines

WALKTHROUGHS = (ROOT / "docs/walkthroughs.md").read_text().split("\n## ")[1:]
STAND_INS = """
from harness import reward

reward("vowels")(lambda turn, reply: sum(map(reply.count, "aeiou")))
reward("next-sentence")(lambda turn, reply: len(reply))
"""
SMALL = "profile: quick\nlimit: 4\nreward: vowels\njudge: vowels\nplugins: [stand_ins.py]\ndecoding.max_tokens: 6\n"
SHORT = {"iterations": 2, "turns_per_iteration": 4, "reply_tokens": 6, "validation_turns": 4, "start": "none"}


def follow(walkthrough, tiny):
    """What each command printed. A configuration file makes the runs small, and yields to the commands' own flags."""
    for code, name in re.findall(r"```python\n(# (\S+)\n.*?)```", walkthrough, re.DOTALL):
        Path(name).write_text(code)
    Path("stand_ins.py").write_text(STAND_INS)
    Path("direct.yaml").write_text(f"{SMALL}model: {tiny}\n")
    Path("trained.yaml").write_text(f"{SMALL}model: {tiny}\ntrain: {SHORT}\n")
    printed = []
    for line in "".join(re.findall(r"```sh\n(.*?)```", walkthrough, re.DOTALL)).splitlines():
        program, *words = shlex.split(line.replace("examples/next_sentence.py", "stand_ins.py"))
        if program == "cp":
            shutil.copy(ROOT / words[0], words[1])
            continue
        config = "trained.yaml" if re.search(r"--method (tosca|ppo|better-half)", line) else "direct.yaml"
        done = run_module(program, *words, *["--config", config] * (words[0] == "run"))
        assert done.returncode == 0, f"{line}\n{done.stderr}"
        printed.append(done.stdout)
    return printed


def test_a_prompting_method_is_compared_and_tabled(tiny):
    *_, compared, board, marked, plain = follow(WALKTHROUGHS[0], tiny)
    assert "A: need-first" in compared and "mean win rate" in board
    assert r"\dagger" in marked and r"{tiny} & need-first & " in plain


def test_tosca_trains_on_a_file_and_is_compared_with_its_start(tiny):
    _, trained, _, _, compared, _ = follow(WALKTHROUGHS[1], tiny)
    assert "its start" in trained and "B: start" in compared and "reward/next-sentence" in compared
    assert any('id="rollouts"' in page.read_text() for page in Path("runs/own-site/pages").iterdir())
    played = read_lines("runs/own/tosca/train/rollouts.jsonl")
    assert {line["iteration"] for line in played} == {1, 2}, "the steps of its curves"


def test_an_environment_a_reward_and_a_trainer_work_together(tiny):
    *_, compared, board = follow(WALKTHROUGHS[2], tiny)
    assert "A: better-half" in compared and "rounds" in compared
    assert all(words in board for words in ("better-half", "ppo", "direct", "ending/left", "‡", "in Rounds"))
    assert "–. better-half" not in board, "it takes a rank"


def anchors(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in re.findall(r"(?m)^#+ (.*)", prose)}


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]), ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"
