"""The example environment, loaded from outside the package as a user's would be."""

import ast
import json
import re
import shutil
from pathlib import Path

import pytest

import harness
from harness.core import registry
from tests.support.helpers import read_lines
from tests.support.runs import saying
from tests.support.scripted import REQUESTS, prompt_of, script
from tests.support.tosca import SETTINGS
from tests.support.trained import arguments

ROOT = Path(__file__).parents[2]
HAGGLE = ROOT / "examples/haggle.py"


def buyer(name, share, plugin=HAGGLE, **flags):
    """A run of `direct` that always offers a share of the asking price."""

    def offer(request):
        asked = int(re.search(r"for (\d+) dollars", prompt_of(request))[1])
        return f"Strategy: Offer\nResponse: I offer {share * asked}"

    usual = {"method": "direct", "task": "market", "judge": "none", "out": f"runs/{name}", "name": name, "limit": 10}
    return harness.run(**usual | {"model": script(name, offer), "plugins": [plugin]} | flags)


def settings_of(path):
    return json.loads(path.read_text())["settings"]


def values(metrics, *names):
    return [metrics[name].value for name in names]


def test_the_example_is_short_and_it_and_the_built_in_ones_use_public_names_only():
    assert len(HAGGLE.read_text().splitlines()) <= 40
    folder, plain_strings = ROOT / "harness/environments", {"ASSESSOR", "BRIEFLY", "SILENCE", "SUCCESS"}
    helpers = [path.stem for path in folder.glob("_[a-z]*.py")]  # which the built-in ones share
    for name in ("replay", "simulated", "emotional_support", "persuasion", "bargaining", *helpers, None):
        source = (folder / f"{name}.py" if name else HAGGLE).read_text()
        imports = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ImportFrom)]
        ours = (node for node in imports if node.module.startswith("harness") and "._" not in node.module)
        names = {each.name for node in ours for each in node.names}
        assert names and names - {*helpers, *plain_strings} <= set(harness.__all__)


def test_what_it_paid_and_how_it_ended_are_stored_and_reported():
    result = buyer("fair", 0.75, set={"task.simulator.max_turns": 3})
    lines = read_lines("runs/fair/samples.jsonl")
    deals = [line for line in lines if line["ending"] == "deal"]
    assert 0 < len(deals) < 10
    assert len(lines) == len(deals) + 3 * (10 - len(deals))
    assert {(line["reward"], line["answer"]) for line in deals} == {(0.25, "Deal.")}
    assert all(line["details"] == {"paid": float(line["response"].split()[-1])} for line in deals)
    assert values(result.metrics, "episode_reward", "ending/deal", "ending/insulted", "ending/cap") == pytest.approx(
        [0.25 * len(deals) / 10, 10 * len(deals), 0, 100 - 10 * len(deals)]
    )
    assert result.metrics["episode_reward"].low < result.metrics["episode_reward"].value
    assert values(result.floors["constant"], "episode_reward", "ending/cap") == [0, 100]
    assert "rounds" not in result.metrics


def test_the_run_seeds_the_secret_prices():
    def deals(name, seed):
        buyer(name, 0.75, seed=seed)
        return [line["dialogue"] for line in read_lines(f"runs/{name}/samples.jsonl") if line["ending"] == "deal"]

    assert deals("a", 0) == deals("b", 0) != deals("c", 1)


def test_runs_are_compared_and_ranked_only_within_one_environment(cli, tmp_path):
    copy = Path(shutil.copy(HAGGLE, tmp_path))
    fair, mean = buyer("fair", 0.75, copy), buyer("mean", 0.1, copy)
    buyer("fair", 0.75, copy, seed=1, out="runs/fair-again")
    buyer("option", 0.75, copy, set={"environment.discount": 0.4})
    copy.write_text(HAGGLE.read_text().replace("reward=-1", "reward=-2"))
    buyer("edited", 0.75, copy)

    difference = harness.compare(fair, mean).metrics["episode_reward"]
    assert difference.value == pytest.approx(fair.metrics["episode_reward"].value + 1)
    assert difference.p < 0.001
    assert "environments differ" in cli("compare runs/fair runs/option").err
    boards = cli("leaderboard --json").json["boards"]
    rows = [[row["name"] for row in board["rows"] if not row["is_floor"]] for board in boards]
    assert sorted(rows) == [["edited"], ["fair", "fair", "mean"], ["option"]]
    assert {board["sort"] for board in boards} == {"episode_reward"}


def test_an_edit_makes_a_new_run(tmp_path):
    copy = Path(shutil.copy(HAGGLE, tmp_path))
    first = buyer("a", 0.1, copy, out=None)
    assert buyer("a", 0.1, copy, out=None).folder == first.folder
    copy.write_text(HAGGLE.read_text().replace("reward=-1", "reward=-2"))
    second = buyer("a", 0.1, copy, out=None)
    assert second.folder != first.folder
    assert [each.metrics["episode_reward"].value for each in (first, second)] == [-1, -2]


def test_an_installed_package_supplies_it(cli, tmp_path, monkeypatch):
    (record := tmp_path / "site/lamps-1.dist-info").mkdir(parents=True)
    (record / "METADATA").write_text("Name: lamps\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[dialogue_harness.plugins]\nlamps = lamps\n")
    shutil.copy(HAGGLE, record.parent / "lamps.py")
    monkeypatch.syspath_prepend(record.parent)
    registry._import_entry_points.cache_clear()
    (listed,) = cli("list haggle --json").json["environments"]
    assert [option["key"] for option in listed["options"]] == ["environment.discount"]
    assert buyer("a", 0.1, plugins=[]).metrics["ending/insulted"].value == 100


def test_a_suite_gives_its_shared_settings_only_to_the_runs_that_have_them(cli):
    shared = {"plugins": [str(HAGGLE)], "method": "direct", "model": script("a", "I offer 1"), "judge": "none"}
    suite = {"defaults": shared | {"limit": 2, "environment.discount": 0.1}, "runs": [{"task": ["market", "sample"]}]}
    Path("suite.yaml").write_text(json.dumps(suite))
    assert cli("suite suite.yaml --out runs").status == 0
    recorded = {
        each["task"]["name"]: each.get("environment") for each in map(settings_of, Path().glob("runs/*/config.json"))
    }
    assert (recorded["market"]["options"], recorded["sample"]) == ({"discount": 0.1}, None)


def test_a_bad_option_is_refused_before_any_call(cli):
    command = f"run --plugin {HAGGLE} --method direct --judge none --model {script('a', 'Hi.')}"
    assert "environment.discount" in cli(f"{command} --task market --set environment.discount=2").err
    assert "Did you mean 'environment.discount'" in cli(f"{command} --task market --set environment.discont=0").err
    assert "Did you mean 'haggle'" in cli(f"{command} --task sample --set task.environment=hagle").err
    assert "has no effect" in cli(f"{command} --task sample --set environment.discount=0.1").err
    assert not REQUESTS["a"]


def test_a_private_part_that_is_not_plain_data_is_refused(tmp_path):
    (copy := tmp_path / "haggle.py").write_text(HAGGLE.read_text().replace('{"price": price}', '{"price": {price}}'))
    with pytest.raises(harness.DataError, match=r"'lamp-10' of 'market' must have a dict of JSON values"):
        buyer("a", 1, copy)


def test_a_finished_run_is_scored_again_without_the_environments_file(cli, tmp_path):
    before = saying("a", "I offer 40", task="market", plugins=[HAGGLE], limit=10)
    (scorer := tmp_path / "price.py").write_text(
        re.findall(r"```python\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.DOTALL)[1]
    )
    after = cli(f"score runs/a --plugin {scorer} --scorer price --json").json["metrics"]
    assert after.keys() - before.metrics.keys() == {"price"}
    assert (after["price"]["value"], after["price"]["unscored"]) == (40, 0)
    assert 10 * after["price"]["n"] == after["ending/deal"]["value"] == before.metrics["ending/deal"].value


@pytest.mark.parametrize("method", ["ppo", "tosca"])
def test_rl_methods_train_on_what_it_pays(tiny, method):
    settings = {key: value for key, value in SETTINGS.items() if method == "tosca" or "dqn" not in key}
    settings |= {"train.iterations": 2, "train.reply_tokens": 24, "task.simulator.max_turns": 2}
    flags = {"task": "market", "model": tiny, "judge": "none", "limit": 2, "plugins": [HAGGLE]}
    result = harness.run(method=method, set=settings, out="run", **flags)
    _, *log = read_lines("run/train/log.jsonl")
    # Random text makes no deal, so each insult costs 1 and the other turns pay nothing.
    insults = [line["endings"].get("insulted", 0) for line in log]
    assert any(insults)
    assert [line["reward"] for line in log] == pytest.approx([-count / 6 for count in insults])
    assert -1 <= log[-1]["validation_reward"] < 0.5
    config = json.loads(Path("run/config.json").read_text())
    assert config["settings"]["models"].keys().isdisjoint({"reward", "simulator"})
    assert config["provenance"]["reward"].startswith("environment:haggle")
    assert result.metrics["episode_reward"].n == 2


def test_dat_trains_on_a_task_without_references(tiny):
    settings = {"train.iterations": 1, "train.td3.updates": 2, "task.simulator.max_turns": 2}
    result = harness.run(**arguments("dat", tiny, settings, task="market", reward=None, limit=2, plugins=[HAGGLE]))
    assert result.metrics["episode_reward"].n == 2


@pytest.mark.parametrize("method", ["sft", "dqn --set train.reward=imitation", "archer --role critic={encoder}"])
def test_a_dry_run_refuses_a_method_that_needs_references(cli, tiny, method):
    method = method.format(encoder=tiny.with_name("encoder"))
    refusal = cli(f"run --plugin {HAGGLE} --task market --model {tiny} --judge none --dry-run --method {method}")
    assert refusal.status == 2
    assert "no reference replies" in refusal.err
