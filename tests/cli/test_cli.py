import subprocess
import sys
from pathlib import Path

import pytest

import harness
from harness import Options, option
from harness.core.options import parse
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import merge_request
from tests.support.scripted import script

TOSCA = "run --method tosca --task sample"


def plan(settings=None, config=None, **flags):
    return make_plan(merge_request(config, settings or {}, {"method": "tosca", "task": "sample", **flags}))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --method toska --task sample", "Unknown method 'toska'. Did you mean 'tosca'?"),
        ("run --method tosca --task esconf", "Did you mean 'esconv'?"),
        ("run --task sample", "--method"),
        (f"{TOSCA} --set train.dqn.gama=0.9", "Did you mean 'train.dqn.gamma'?"),
        (f"{TOSCA} --set trian.iterations=3", "Did you mean 'train.iterations'?"),
        (f"{TOSCA} --set train.dqn.gamma=2", "Bad value '2' for train.dqn.gamma"),
        (f"{TOSCA} --set train.dqn.gamma.x=2", "train.dqn.gamma"),
        (f"{TOSCA} --set train.dqn.replay_size=2", "at least train.dqn.batch_size"),
        (f"{TOSCA} --set models.responder.dtpe=float32", "Did you mean 'models.responder.dtype'?"),
        (f"{TOSCA} --set decoding", "NAME=VALUE"),
        (f"{TOSCA} --limit 0", "limit"),
        (f"{TOSCA} --split dev", "'validation'"),
        (f"{TOSCA} --profile qick", "Did you mean 'quick'?"),
        (f"{TOSCA} --profile standard", "--model"),
        (f"{TOSCA} --profile tosca-paper", "--reward"),
        (f"{TOSCA} --model opnai:gpt-4o", "Did you mean 'openai'?"),
        (f"{TOSCA} --model openai:gpt-4o", "must be trained"),
        (f"{TOSCA} --model ./no/such/folder --reward vowels --judge none", "Unknown model './no/such/folder'"),
        (f"{TOSCA} --simulator local", "local cannot be the simulator"),
        (f"{TOSCA} --role techer=x", "Unknown model role 'techer'"),
        (f"{TOSCA} --scorer blue2", "Did you mean 'bleu2'?"),
        (f"{TOSCA} --checkpoint nowhere", "no finished checkpoint"),
        (f"{TOSCA} --config nowhere.yaml", "Cannot read nowhere.yaml"),
        (f"{TOSCA} --plugin nowhere.py", "no plugin file at nowhere.py"),
        (f"{TOSCA} --set max_tokens=9", "Did you mean 'decoding.max_tokens'?"),
        (f"{TOSCA} --set models.responder.top_k=9", "Did you mean 'decoding.top_k'?"),
        ("run --method mine --task sample", "add --plugin FILE.py"),
        (f"{TOSCA} --reward openai:gpt-4o", "OPENAI_API_KEY"),
        ("run --method direct --task sample --set train.iterations=3", "is not trained"),
        ("train --method direct --task sample", "nothing to train"),
        (f"{TOSCA} --model=", "'model' is empty"),
        (f"{TOSCA} --set train.weights=full --set train.lora_layers=2", "only with train.weights=lora"),
        ("score nowhere", "no run folder or file"),
        ("leaderboard", "no folder at runs"),
        ("list tosk", "Did you mean"),
    ],
)
def test_bad_input_gives_one_message_and_status_two(cli, command, message):
    outcome = cli(command)
    assert (outcome.status, outcome.out) == (2, "")
    assert outcome.err.startswith("Error: ")
    assert outcome.err.count("\n") == 1
    assert message in outcome.err
    assert not Path("runs").exists()


def test_an_output_budget_that_leaves_no_room_is_refused(cli, tiny):
    outcome = cli("run --method direct --task sample --judge none --set decoding.max_tokens=2040 --model", tiny)
    assert (outcome.status, "leaves no room" in outcome.err) == (2, True)


@pytest.mark.parametrize("command", ["--help", "run --help", "list", "list trainers", "score run", "leaderboard run"])
def test_light_commands_do_not_import_torch(command):
    harness.run(method="constant", task="sample", judge="none", out="run")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "harness", *command.split()], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert "typer" in imported
    assert not imported & {"torch", "transformers"}


def test_the_profiles():
    quick, standard = plan(), plan(model="org/big")
    assert (quick.profile, quick.selection.limit, quick.task_options.turns_per_dialogue) == ("quick", 150, 5)
    assert (standard.profile, standard.selection.limit, standard.train_options.weights) == ("standard", None, "lora")
    assert standard.train_options.iterations * standard.train_options.turns_per_iteration == 12_800
    assert {role: backend.label for role, backend in standard.backends.items()} == {
        "responder": "org/big",
        "planner": "org/big",
        "reward": "local",
        "simulator": "replay",
        "judge": "local",
    }
    everything = plan(limit="all")
    assert (everything.selection.limit, everything.task_options.turns_per_dialogue) == (None, None)

    paper = plan(profile="tosca-paper", reward="openai:gpt-4o", simulator="openai:gpt-4o")
    dqn, ppo = paper.train_options.dqn, paper.train_options.ppo
    assert paper.backends["planner"].label == "meta-llama/Llama-3.2-1B-Instruct"
    assert (paper.train_options.weights, ppo.satisfaction, dqn.epsilon_start) == ("full", "dense", 0)
    assert (dqn.learning_rate, ppo.actor_learning_rate, ppo.critic_learning_rate) == (5e-6, 9e-7, 9e-4)
    raw = [plan({"train.dqn.centred": spelling}).train_options.dqn.learning_rate for spelling in (False, "no", "True")]
    assert raw == [5e-4, 5e-4, 2e-3]
    assert plan({"train.weights": "full"}).train_options.ppo.actor_learning_rate is None


def test_flags_win_over_set_which_wins_over_the_file():
    Path("run.yaml").write_text(
        "\ufeffseed: 1\r\nlimit: 7\r\ntrain:\r\n  iterations: 2\r\n  dqn: {gamma: 0.5, learning_rate: 1e-5}\r\n"
    )
    found = plan({"train.iterations": "3", "seed": "2"}, Path("run.yaml"), seed=3)
    assert (found.selection.seed, found.selection.limit, found.train_options.iterations) == (3, 7, 3)
    assert (found.train_options.dqn.gamma, found.train_options.dqn.learning_rate) == (0.5, 1e-5)


def test_scorers_add_up_and_a_repeated_key_is_refused():
    Path("run.yaml").write_text("scorers: [bias]\n")
    assert merge_request(Path("run.yaml"), {}, {"scorers": ["cider"]}).scorers == ("bias", "cider")
    Path("run.yaml").write_text("decoding: {temperature: 0}\ndecoding: {top_k: 1}\n")
    with pytest.raises(harness.ConfigError, match="line 2 repeats 'decoding'"):
        plan(config=Path("run.yaml"))


def test_option_names_ignore_case_but_the_keys_of_a_mapping_stay_as_typed():
    class Mapped(Options):
        K: int = option(1, "")
        top_k: int = option(1, "")
        names: dict[str, str] = option({}, "")

    values = merge_request(
        None, {"Method": {"k": 2, "Top-K": 3, "names": {"Seeker-A": "user", "Dr. B": "agent"}}}, {}
    ).options
    names = {"Seeker-A": "user", "Dr. B": "agent"}
    assert parse(Mapped, "method.", values).model_dump() == {"K": 2, "top_k": 3, "names": names}


def test_the_default_name_shows_changed_options():
    assert plan().name == "tosca"
    assert plan({"method.history": "4"}).name == "tosca(history=4)"


def test_a_value_is_read_by_its_declared_type():
    class Mixed(Options):
        delimiter: str = option("<>", "")
        points: tuple[int, int] = option((2, 4), "")
        kinds: list[str] = option([], "")
        free: bool = option(False, "")
        most: int | None = option(3, "")

    given = {"delimiter": "[]", "points": "[3, 10]", "kinds": "emotion,topic", "free": "TRUE", "most": "none"}
    expected = {"delimiter": "[]", "points": (3, 10), "kinds": ["emotion", "topic"], "free": True, "most": None}
    assert parse(Mixed, "", given).model_dump() == expected


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli, tiny):
    outcome = cli(f"{TOSCA} --reward vowels --judge none --dry-run --model", tiny)
    assert outcome.status == 0
    assert all(part in outcome.err for part in ("standard", "tiny", "12,800 rewarded turns", "name a stronger one"))
    assert not Path("runs").exists()


def test_the_closing_table_shows_floors_failures_and_names_as_text(cli):
    name = "[bold]x\x1b[2J"
    shown = cli(
        "run --method direct --task sample --limit 9 --judge none --name", name, "--model", script("m", "?")
    ).out
    parts = (
        "constant (floor)",
        "previous (floor)",
        "invalid_strategy 9 (100%)",
        "9 of 43 turns",
        "▼",
        "[bold]x\\x1b[2J",
    )
    assert all(part in shown for part in parts)
    assert "\x1b" not in shown


def test_list_shows_plugins_and_their_options(cli):
    assert {"constant", "direct", "previous", "tosca"} <= {each["name"] for each in cli("list --json").json["methods"]}
    shown = cli("list tosca").out
    assert all(part in shown for part in ("method.history", "train.dqn.gamma", "0.85", "profile=quick"))


def test_data_commands(cli):
    assert "model-written" in cli("data show sample").out
    assert "40 dialogues" in cli("data fetch --task sample").out
    assert len(cli("data export sample --split validation").out.splitlines()) == 24
    Path("mine.jsonl").write_text("precious")
    assert cli("data export sample --out mine.jsonl").status == 2
    assert Path("mine.jsonl").read_text() == "precious"
