import json
import os
import signal
import threading
from pathlib import Path

import pytest

import harness
from harness import CallError, ConfigError, HarnessError
from harness.runs.results.folder import RunFolder
from tests.support.forks import start
from tests.support.helpers import ROOT, read_lines
from tests.support.scripted import REQUESTS, prompt_of, script
from tests.support.stub_server import completion
from tests.support.trained import trained_weights


def answer(request):
    return f"Strategy: Question\nResponse: Reply {request.sampling.seed}."


def run(model=answer, **flags):
    usual = {"method": "direct", "task": "sample", "judge": "none", "out": "run"}
    return harness.run(model=script("m", model), **usual | flags)


def test_a_run_folder_has_the_documented_files_and_fields():
    result = run()
    config, metrics = (json.loads(Path("run", name).read_text()) for name in ("config.json", "metrics.json"))
    assert (config["format"], metrics["format"], metrics["examples"]) == (1, 1, 43)
    assert {"settings", "execution"} <= config.keys()
    assert config["settings"]["task"].items() >= {"name": "sample", "merge": False, "turns": "after-user"}.items()
    assert {"value", "low", "high", "n", "unscored", "flags", "signature"} <= metrics["metrics"]["bleu2"].keys()
    assert metrics["floors"]["previous"]["accuracy"]["value"] is None
    assert "few_dialogues" in result.metrics["bleu2"].flags
    line = read_lines("run/samples.jsonl")[0]
    fields = "id dialogue history response strategy emotion concepts reference gold_strategy flags calls"
    assert set(fields.split()) <= line.keys()
    assert {"prompt", "text", "tokens", "prompt_tokens"} <= line["calls"][0].keys()
    assert line["id"] == f"{line['dialogue']}:{len(line['history'])}"
    assert str(Path.cwd()) not in json.dumps(config)


def test_no_prompt_holds_its_reference_and_the_background_can_be_withheld():
    run(set={"task.background": "none"})
    for line in read_lines("run/samples.jsonl"):
        prompt = " ".join(message["content"] for message in line["calls"][0]["prompt"])
        assert line["reference"] not in prompt
        assert line["description"] not in prompt


def test_a_second_identical_run_makes_no_call():
    first = run()
    assert run(out="again").metrics == first.metrics
    assert not REQUESTS["m"]
    run(out="uncached", cache=False)
    assert len(REQUESTS["m"]) == 43


@pytest.mark.parametrize("error", [CallError("down"), KeyError("bug")])
def test_failed_turns_lose_no_others_and_only_they_are_retried(error):
    def flaky(request):
        if len(REQUESTS["m"]) in (3, 9):
            raise error
        return answer(request)

    with pytest.raises(HarnessError, match="2 of 43 turns failed") as failure:
        run(flaky, cache=False)
    assert failure.value.exit_status == 1
    assert len(read_lines("run/samples.jsonl")) == 41
    assert not Path("run/metrics.json").exists()
    run(cache=False)
    assert len(REQUESTS["m"]) == 2
    run(out="clean")
    assert read_lines("run/samples.jsonl") == read_lines("clean/samples.jsonl")


def test_a_line_cut_short_is_generated_again():
    run()
    whole = Path("run/samples.jsonl").read_text()
    Path("run/samples.jsonl").write_text(whole[:-50])
    Path("run/metrics.json").unlink()
    run(cache=False)
    assert len(REQUESTS["m"]) == 1
    assert Path("run/samples.jsonl").read_text() == whole


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_process_resumes_with_other_concurrency_and_repeats_no_finished_call(cli, server, how):
    reached, release = threading.Event(), threading.Event()

    def hang_at_the_tenth(body):
        if len(server.bodies) == 10:
            reached.set()
            release.wait(60)
        return completion(f"Response: {body['seed']}")

    server.answer = hang_at_the_tenth
    command = f"run --method direct --task sample --judge none --out run --model {server.model}"
    process = start("harness", f"{command} --set models.responder.concurrency=1".split(), Path.cwd(), "out", "err")
    assert reached.wait(60)
    os.kill(process.pid, how)
    process.join(60)
    assert process.exitcode
    said = Path("err").read_text()
    release.set()
    assert ("again to resume" in said) == (how == signal.SIGINT)
    assert cli(command).status == 0
    assert len(server.bodies) == 43 + 1
    ids = [line["id"] for line in read_lines("run/samples.jsonl")]
    assert len(ids) == len(set(ids)) == 43


def test_other_settings_are_refused_by_name_and_nothing_is_lost():
    run()
    before = {path: path.read_bytes() for path in Path("run").glob("*.json*")}
    with pytest.raises(ConfigError, match=r"decoding\.temperature is 0\.7 there and 0\.2 here"):
        run(set={"decoding.temperature": 0.2})
    assert before == {path: path.read_bytes() for path in Path("run").glob("*.json*")}


def test_the_default_folder_depends_on_the_settings():
    first = run(out=None).folder
    assert first.parent == Path("runs")
    assert run(out=None).folder == first != run(out=None, seed=1).folder


@pytest.mark.parametrize("name", ["thesis.tex", "config.json"])
def test_a_folder_that_is_not_a_run_is_left_alone(name):
    Path("run").mkdir()
    Path("run", name).write_text("{}")
    with pytest.raises(HarnessError) as failure:
        run()
    assert failure.value.exit_status == 2
    assert [path.name for path in Path("run").iterdir()] == [name]


def test_a_folder_in_use_is_refused():
    run()
    Path("run/metrics.json").unlink()
    with RunFolder(Path("run")).lock(), pytest.raises(HarnessError, match="Another process"):
        run()


def test_a_missing_judge_is_reported_before_any_generation():
    with pytest.raises(ConfigError, match="OPENAI_API_KEY"):
        run(judge="openai:gpt-4o")
    assert not REQUESTS["m"]


EXAMPLE = ROOT / "examples/feel_first.py"
SCORER = """
from harness import scorer

@scorer("marks", better="neither")
def questions(samples, scoring):
    print("noise")
    return [sample.response.count("?") for sample in samples]
"""


def test_plugin_files_add_a_method_and_a_scorer(cli):
    Path("mine.py").write_text(SCORER)
    model = script("m", lambda request: "Why?" if "feeling: glum" in prompt_of(request) else "glum")
    command = "run --plugin mine.py --method Feel-First --task sample --scorer marks --judge none --json"
    result = cli(command, "--model", model, "--plugin", EXAMPLE).json
    assert result["metrics"]["marks"]["value"] == 1
    assert result["usage"]["calls"] == 86


NOTEBOOK_CELL = """
import harness
TEXT = {text!r}

@harness.method("redefined")
async def redefined(turn, ctx):
    return harness.Reply(TEXT * {times})
"""


def test_a_method_redefined_in_a_notebook_gets_a_new_result():
    def result(text, times):
        exec(NOTEBOOK_CELL.format(text=text, times=times), {"__name__": "notebook"})
        return run(method="redefined", out=None)

    results = [result("a ", 1), result("a b ", 1), result("a b ", 2), result("a ", 1)]
    assert [each.metrics["length"].value for each in results] == [1, 2, 4, 1]
    assert results[0].folder == results[-1].folder


@harness.trainer("memorise")
async def memorise(training):
    answer = await training.model("responder", "training").generate("Say something.")
    (training.checkpoint / "reply.txt").write_text(answer.text)


async def recall(setup):
    return (setup.checkpoint / "reply.txt").read_text()


@harness.method("memorised", trainer="memorise", setup=recall)
async def memorised(turn, ctx):
    return harness.Reply(ctx.shared)


def test_a_trainers_own_files_reach_its_method_and_tell_checkpoints_apart():
    for words in (1, 2):
        run("word " * words, method="memorised", out=f"trained-{words}", cache=False)
        assert run(method="memorised", checkpoint=f"trained-{words}", out=None).metrics["length"].value == words
    assert trained_weights("trained-1") != trained_weights("trained-2")


def test_an_errors_advice_can_be_followed_in_the_same_folder():
    def down(request):
        raise CallError("down")

    with pytest.raises(HarnessError, match="43 of 43 turns failed"):
        run(down, cache=False)
    with pytest.raises(HarnessError, match="The judge failed"):  # no reply was made, so any setting may change
        run(judge=script("broken", down), set={"decoding.temperature": 0.2}, cache=False)
    with pytest.raises(ConfigError, match=r"decoding\.temperature is 0\.2 there"):
        run(judge="vowels", cache=False)
    assert "satisfaction" in run(judge="vowels", set={"decoding.temperature": 0.2}, cache=False).metrics
    assert not REQUESTS["m"]
    assert RunFolder(Path("run")).config().settings.models["judge"].name == "vowels"


def test_a_finished_run_is_returned_without_writing_to_its_folder():
    first = run()
    Path("run/.lock").unlink(missing_ok=True)
    before = {path: path.stat().st_mtime_ns for path in (Path("run"), *Path("run").rglob("*"))}
    assert run() == first
    assert {path: path.stat().st_mtime_ns for path in (Path("run"), *Path("run").rglob("*"))} == before
