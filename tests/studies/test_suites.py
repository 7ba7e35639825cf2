import json
import shutil
from pathlib import Path

import pytest

import harness
from harness.core.yaml_text import dump_yaml
from harness.runs.method import METHODS
from harness.runs.resolve.request import Request
from harness.studies.suites.jobs import make_jobs, read_suite
from harness.studies.suites.matches import make_matches
from tests.support.helpers import ROOT, read_lines
from tests.support.runs import prefers_longer, varied
from tests.support.scripted import REQUESTS, script
from tests.support.trained import VARIANTS, arguments, trained_weights

SHIPPED = sorted((ROOT / "suites").glob("*.yaml"))


def write(runs, compare=None, **defaults):
    usual = {"task": "sample", "judge": "none", "limit": 6, "model": script("m", varied)}
    Path("s.yaml").write_text(dump_yaml({"defaults": usual | defaults, "runs": runs, "compare": compare}))
    return Path("s.yaml")


def jobs_of(*runs, **defaults):
    return make_jobs(read_suite(write(list(runs), **defaults)), Request())


def test_lists_multiply_and_runs_of_one_model_stay_together():
    jobs = jobs_of({"method": ["direct", "coct"], "model": ["scripted:a", "scripted:b"], "seed": [0, 1]})
    assert [job.traits["model"] for job in jobs] == ["scripted:a"] * 4 + ["scripted:b"] * 4
    assert len({job.title for job in jobs}) == 8


def test_an_option_that_takes_a_list_is_varied_only_by_a_list_of_lists():
    (one,) = jobs_of({"method": "coct", "set": {"method.concept_types": ["emotion", "topic"]}})
    assert one.plan.method_options.concept_types == ("emotion", "topic")
    assert len(jobs_of({"method": "coct", "set": {"method.concept_types": [["emotion"], ["topic"]]}})) == 2


def test_swept_settings_show_in_the_names():
    jobs = jobs_of(
        {"method": "direct", "set": {"decoding.top_k": [1, 5]}},
        {"method": "coct", "set": {"method.free": [True, False]}},
    )
    names = ["direct (decoding.top_k=1)", "direct (decoding.top_k=5)", "coct(free=True)", "coct"]
    assert [job.plan.name for job in jobs] == names


def test_defaults_apply_only_where_they_can(tiny):
    direct, sft, ppo, floor = jobs_of(
        {"method": ["direct", "sft", "constant", "ppo"]},
        model=str(tiny),
        set={"train.epochs": 7},
        roles={"teacher": "scripted:t"},
    )
    assert (sft.plan.train_options.epochs, ppo.plan.method.name) == (7, "ppo")
    assert direct.plan.profile == floor.plan.profile == "standard"


def test_a_run_that_needs_a_checkpoint_is_planned_with_its_model_and_profile(tiny):
    runs = [
        {"method": "sft", "model": str(tiny)},
        {"method": "archer", "start_from": "sft"},
        {"checkpoint_from": "sft"},
    ]
    assert {(job.traits["model"], job.plan.profile) for job in jobs_of(*runs, model=None)} == {("tiny", "standard")}


@pytest.mark.parametrize("defaults", [{}, {"method": "direct"}])
def test_a_checkpoints_folder_supplies_its_method(tiny, defaults):
    folder = harness.run(**arguments("sft", tiny)).folder
    (job,) = jobs_of({"checkpoint": str(folder)}, **defaults)
    assert (job.plan.method.name, job.traits["model"], job.plan.trainer) == ("sft", "tiny", None)


def test_a_bare_adapter_takes_the_shared_method_and_model(tiny):
    adapter = next(Path(harness.run(**arguments("sft", tiny)).folder).glob("**/checkpoint/responder"))
    (job,) = jobs_of({"checkpoint": str(shutil.copytree(adapter, "bare"))}, method="direct", model=str(tiny))
    responder = job.plan.backends["responder"]
    assert (job.plan.method.name, responder.name, responder.options.adapter) == ("direct", str(tiny), "bare")


def test_a_swept_model_is_named_without_its_path(tiny):
    jobs = jobs_of({"method": "dqn", "planner": [str(tiny), "org/other"]})
    assert [job.plan.name for job in jobs] == ["dqn (planner=tiny)", "dqn (planner=org/other)"]


def test_a_budget_holds_for_the_whole_suite(cli, server):
    write([{"method": "direct", "seed": [0, 1, 2]}], model=f"openai:stub@{server.url}")
    outcome = cli("suite s.yaml --json --set models.responder.budget_calls=11")
    assert (outcome.status, len(json.loads(outcome.out)["runs"])) == (1, 1)
    assert "11 calls used" in outcome.err


def test_a_suite_runs_compares_resumes_and_ends_with_the_leaderboard(cli):
    judge = script("judge", prefers_longer)
    write(
        [{"method": ["direct", "coct"], "seed": [0, 1]}], [{"a": "coct", "b": ["direct", "reference"], "judge": judge}]
    )
    (board,) = (found := cli("suite s.yaml --json --no-cache").json)["boards"]
    assert (len(found["runs"]), len(board["aggregates"]), len(board["comparisons"])) == (4, 2, 4)
    assert all(each["a"]["seeds"] == each["b"]["seeds"] for each in board["comparisons"] if each["b"]["seeds"])
    REQUESTS.clear()
    again = cli("suite s.yaml --no-cache")
    assert (again.status, again.err.count("already finished"), dict(REQUESTS)) == (0, 4, {})
    assert "2 seeds" in again.out


def test_a_failure_is_listed_and_stops_only_what_needs_it(cli):
    def outage(request):
        raise ConnectionError("the server is down")

    flaky = script("flaky", outage)
    write(
        [{"name": "x", "method": "direct", "model": flaky}, {"method": "coct"}],
        [{"a": "coct", "b": "x"}, {"a": "coct", "b": "constant"}],
    )
    outcome = cli("suite s.yaml --json")
    failed = json.loads(outcome.out)["failed"]
    assert (outcome.status, len(failed)) == (1, 2)
    assert "the server is down" in failed[0]["reason"] and "It needs x on sample" in failed[1]["reason"]
    assert len(list(Path("runs/s").glob("*/comparisons/constant-*.json"))) == 1
    script("flaky", varied)
    assert cli("suite s.yaml --json").json["failed"] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("runs: [{method: direct, task: sample}, {method: dircet, task: sample}]", "entry 2: Unknown method"),
        ("run: [{method: direct}]", "Did you mean 'runs'"),
        ("defaults: {task: sample}", "lists no runs"),
        ("defaults: {roles: {teachr: x}}\nruns: [{method: direct, task: sample}]", "Did you mean 'teacher'"),
        ("defaults: {train.epoch: 1}\nruns: [{method: sft, task: sample}]", "No run of this suite has"),
        ("runs: [{method: direct, task: sample}]\ncompare: [{a: direct, b: constant, limit: 3}]", "without --judge"),
        ("runs: [direct]", "not a suite"),
        ("runs: [{method: direct}]", "Name a task"),
        ("runs: [{method: [], task: sample}]", "is empty"),
        ("runs: [{method: direct, task: sample, seed: 1, seed: 2}]", "repeats 'seed'"),
        ("runs: [{method: direct, task: sample, set: {train.epochs: 1}}]", "is not trained"),
        ("runs: [{method: sft, task: sample, checkpoint_from: nothing}]", "Unknown earlier run"),
        ("runs: [{method: direct, task: sample}, {task: sample, checkpoint_from: direct}]", "trains nothing"),
        ("runs: [{method: sft, task: sample}, {method: ppo, task: sample, checkpoint_from: sft}]", "cannot use"),
        (
            "runs: [{method: sft, task: sample, train.epochs: [1, 2]}, {task: sample, checkpoint_from: sft}]",
            "could mean",
        ),
        ("runs: [{method: direct, task: sample}]\ncompare: [{a: direct}]", "Name both sides"),
        ("runs: [{method: direct, task: sample}]\ncompare: [{a: direct, b: cot}]", "compare, entry 1"),
        (
            f"runs: [{{method: direct, task: sample, seed: {list(range(99))}, limit: {list(range(1, 99))}}}]",
            "at most 5,000",
        ),
    ],
)
def test_a_bad_file_is_refused_before_any_run(cli, text, message):
    Path("s.yaml").write_text(text)
    outcome = cli("suite s.yaml")
    assert (outcome.status, message in outcome.err, Path("runs").exists()) == (2, True, False), outcome.err


def test_a_dry_run_totals_the_calls_that_a_run_then_makes(cli):
    write([{"method": ["direct", "csim"]}], [{"a": "csim", "b": "direct", "judge": script("judge", prefers_longer)}])
    expected = cli("suite s.yaml --dry-run --json").json["calls"]
    assert not Path("runs").exists() and not REQUESTS["m"]
    assert cli("suite s.yaml --no-cache").status == 0
    assert expected == {"scripted:m": len(REQUESTS["m"]), "scripted:judge": len(REQUESTS["judge"])}


def test_a_dry_run_names_the_models_that_are_not_at_hand(cli):
    write([{"method": "direct", "model": "openai:gpt-4o"}])
    outcome = cli("suite s.yaml --dry-run --json")
    assert outcome.json["calls"] == {"openai:gpt-4o": 6}
    assert "OPENAI_API_KEY" in outcome.json["unavailable"]["openai:gpt-4o"]


def test_a_model_loads_once_and_no_run_is_changed_by_those_before(cli, tiny, monkeypatch):
    from harness.nn.weights import Weights

    def entry(variant, **more):
        return {key: value for key, value in arguments(variant, tiny).items() if key != "out"} | more

    plain = {"decoding.max_tokens": 6, "models.responder.dtype": "float32"}
    loads, load = [], Weights.__init__
    monkeypatch.setattr(Weights, "__init__", lambda self, *given: loads.append(load(self, *given)))
    archer = {key: value for key, value in VARIANTS["archer"].items() if key != "train.sft"}
    write(
        [
            entry("sft", **{"train.gradient_checkpointing": True}),
            entry("ppo"),
            entry("archer", start_from="sft", set=archer | {"models.critic.name": str(tiny.with_name("encoder"))}),
            {"name": "moved", "checkpoint_from": "sft", "split": "validation"},
            {"method": "direct", "model": str(tiny), "set": plain},
        ]
    )
    sft, ppo, archer, moved, direct = map(Path, cli("suite s.yaml --json --no-cache").json["runs"])
    assert len(loads) == 1
    settings = {run: json.loads((run / "config.json").read_text())["settings"] for run in (archer, moved)}
    assert settings[moved]["checkpoint"]["sha256"] == settings[archer]["train"]["start"] == trained_weights(sft)
    assert trained_weights(harness.run(**arguments("ppo", tiny)).folder) == trained_weights(ppo)
    alone = harness.run(method="direct", task="sample", model=tiny, judge="none", limit=6, cache=False, set=plain)
    assert read_lines(alone.folder / "samples.jsonl") == read_lines(direct / "samples.jsonl")


def test_training_first_leaves_the_checkpoints_that_the_suite_then_evaluates(cli, tiny):
    write([{"method": "sft", "model": str(tiny), "set": VARIANTS["sft"]}, {"method": "direct"}])
    (trained,) = cli("suite s.yaml --train-only --json").json["runs"]
    assert not Path(trained, "metrics.json").exists()
    outcome = cli("suite s.yaml --json")
    assert trained in outcome.json["runs"] and "Training" not in outcome.err


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_the_shipped_suites_are_valid_and_say_what_they_need(path, monkeypatch):
    monkeypatch.chdir(ROOT)  # where a suite's plugins are found
    suite = read_suite(path)
    jobs = make_jobs(suite, Request())
    assert suite.about and suite.hardware
    assert len({job.title for job in jobs}) == len(jobs) > 1
    assert len(make_matches(suite, jobs, Request())) >= len(suite.compare)
    follows_a_paper = path.stem.startswith(("tosca", "coct", "ppdpp"))
    formats = {"free", "constrained"} if path.stem == "forms" else {"free" if follows_a_paper else "constrained"}
    assert {job.plan.decoding.format for job in jobs} == formats


def test_the_laptop_suite_has_every_built_in_method():
    built_in = {name for name, spec in METHODS.all().items() if spec.reply.__module__.startswith("harness.")}
    assert {job.plan.method.name for job in make_jobs(read_suite(ROOT / "suites/laptop.yaml"), Request())} == built_in
