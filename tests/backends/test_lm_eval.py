import json
import subprocess
import sys
from pathlib import Path

import pytest

import harness
from tests.support.helpers import read_lines
from tests.support.stub_server import completion, failure

RUN = "run --method direct --task sample --limit 3 --judge none --out run --model"
GREEDY = {"decoding.temperature": 0, "decoding.max_tokens": 12}
KEY = "not-a-real-key"


def arguments(**values):
    return [part for key, value in values.items() for part in ("--set", f"models.responder.{key}={value}")]


def test_an_api_model_gets_messages_and_seeds_and_its_key_is_never_stored(cli, server):
    given = arguments(
        model="stub", base_url=f"{server.url}/chat/completions", auth_token=KEY, num_concurrent=2, deployment="one"
    )
    outcome = cli(RUN, "lm-eval:local-chat-completions", *given)
    assert outcome.status == 0, outcome.err
    assert [line["response"] for line in read_lines("run/samples.jsonl")] == ["How are you?"] * 3
    assert server.bodies[0]["messages"][0]["role"] == "system"
    assert len({body["seed"] for body in server.bodies}) == 3
    assert "not sent: top_k" in outcome.out
    assert not [path for path in Path().rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.parametrize("fault", [(200, {"error": "Down"}), failure(429, f"Not for {KEY}")])
def test_an_api_failure_is_never_scored_and_loses_no_answer(cli, server, caplog, fault):
    given = arguments(
        model="stub", base_url=f"{server.url}/chat/completions", auth_token=KEY, max_retries=1, deployment="one"
    )
    healthy = server.answer
    server.answer = lambda body: fault if len(server.bodies) == 3 else healthy(body)
    failed = cli(RUN, "lm-eval:local-chat-completions", *given)
    assert (failed.status, KEY in failed.err + caplog.text) == (1, False)
    assert (cli(RUN, "lm-eval:local-chat-completions", *given).status, len(server.bodies)) == (0, 4)


@pytest.mark.parametrize(
    ("model", "message"), [("lm-eval:hff", "Did you mean 'hf'"), ("lm-eval:hf", "pretrained=NAME")]
)
def test_a_wrong_type_or_missing_model_is_named(cli, model, message):
    outcome = cli(RUN, model)
    assert (outcome.status, message in outcome.err) == (2, True)


def test_a_local_model_is_recorded_by_content_and_batch_size_may_change(cli, tiny):
    def planned(**values):
        return cli(RUN, "lm-eval:hf", "--dry-run", "--json", *arguments(pretrained=tiny, **values)).json["settings"]

    assert planned(batch_size=1) == planned(batch_size=8) != planned(dtype="bfloat16")
    assert str(tiny.parent) not in json.dumps(planned())


def lm_eval(*flags):
    command = [sys.executable, "-m", "lm_eval", "--include_path", "tasks", "--tasks", "harness_sample"]
    done = subprocess.run([*command, "--output_path", "out", "--log_samples", *flags], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    results = json.loads(next(Path("out").rglob("results*.json")).read_text())["results"]["harness_sample"]
    return {key.removesuffix(",none"): value for key, value in results.items()}


def export(cli):
    flags = [part for key, value in GREEDY.items() for part in ("--set", f"{key}={value}")]
    assert cli("data export sample --format lm-eval --out tasks --limit 8", *flags).status == 0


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
