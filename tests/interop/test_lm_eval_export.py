"""Our tasks inside plain lm-eval."""

import json
from pathlib import Path

import pytest

import harness
from tests.support.forks import run_module
from tests.support.helpers import read_lines
from tests.support.stub_server import completion

GREEDY = {"decoding.temperature": 0, "decoding.max_tokens": 12, "decoding.format": "free"}


def lm_eval(*flags):
    command = ["lm_eval", "--include_path", "tasks", "--tasks", "harness_sample"]
    done = run_module(*command, "--output_path", "out", "--log_samples", *flags)
    assert done.returncode == 0, done.stderr[-3000:]
    results = json.loads(next(Path("out").rglob("results*.json")).read_text())["results"]["harness_sample"]
    return {key.removesuffix(",none"): value for key, value in results.items()}


def export(cli):
    command = "data export sample --format lm-eval --out tasks --limit 8"
    assert "cannot hold a model to a form" in cli(command, "--set", "decoding.format=constrained").err
    assert (
        "decoding.format=free" in cli(command, "--set", "decoding.temperature=0", "--set", "decoding.max_tokens=12").out
    )


@pytest.mark.slow
def test_plain_lm_eval_sends_our_prompts_and_gets_our_completions(cli, tiny):
    export(cli)
    lm_eval(
        "--model", "hf", "--model_args", f"pretrained={tiny},dtype=float32", "--device", "cpu", "--apply_chat_template"
    )
    ours = harness.run(
        method="direct",
        task="sample",
        limit=8,
        judge="none",
        model=tiny,
        set=GREEDY | {"models.responder.dtype": "float32"},
    )
    theirs = read_lines(next(Path("out").rglob("samples*.jsonl")))
    assert [line["bleu2"][1] for line in theirs] == [
        line["calls"][0]["text"] for line in read_lines(ours.folder / "samples.jsonl")
    ]
    assert cli("data export sample --format lm-eval --out tasks").status == 2


def test_plain_lm_eval_reports_our_metrics(cli, server):
    def answer(body):
        said = body["messages"][1]["content"]
        return completion(f"Strategy: {('Question', 'Others', '?')[len(body['messages']) % 3]}\nResponse: {said}")

    server.answer = answer
    export(cli)
    served = f"model=stub,base_url={server.url}/chat/completions"
    theirs = lm_eval("--model", "local-chat-completions", "--model_args", served, "--apply_chat_template")
    ours = harness.run(method="direct", task="sample", limit=8, judge="none", model=server.model, set=GREEDY)
    assert ours.metrics["bleu2"].value > 0
    assert {name: theirs[name] for name in ours.metrics} == pytest.approx(
        {name: metric.value for name, metric in ours.metrics.items()}
    )
    assert theirs["fallback"] == 100 * ours.flags["fallback"] / 8
