"""The benchmark's parts run. Their timings are never asserted."""

import re
from dataclasses import replace

import pytest

from benchmarks import gpu
from benchmarks.__main__ import PARTS
from benchmarks.random_weights import SHAPES, SMALL, save_random_model
from benchmarks.workload import Workload
from tests.support.helpers import load_task


@pytest.mark.parametrize(("name", "parameters"), [("llama-3.2-1b", 1_235_814_400), ("llama-3.1-8b", 8_030_261_248)])
def test_the_shapes_have_the_published_sizes(name, parameters):
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    with torch.device("meta"):
        assert LlamaForCausalLM(LlamaConfig(**SHAPES[name])).num_parameters() == parameters


@pytest.mark.slow
def test_the_parts_run_on_random_weights(tmp_path):
    texts = [example.reference for example in load_task("sample").examples("train")]
    save_random_model(SHAPES["llama-3.2-1b"] | SMALL, texts, tmp_path / "model")
    work = Workload(str(tmp_path / "model"), "sample", None, turns=8, new_tokens=3)
    rows = {name: next(PARTS[name](work)) for name in ("direct", "tot", "float32", "forms", "q", "training")}
    assert rows["float32"].note == "2 of 2 outputs are equal"
    assert re.fullmatch(r"its \d+ calls, one at a time", rows["tot"].peer)


@pytest.mark.corpus
def test_the_metrics_part_scores_a_whole_split(data_dir, monkeypatch):
    whole = load_task("multiwoz", data_dir)
    splits = {"test": whole.dialogues("test")[:10], "validation": whole.dialogues("validation")[:30]}
    few = replace(whole, corpus=replace(whole.corpus, splits=splits))
    monkeypatch.setattr("benchmarks.metrics.load_task", lambda name, folder: few)
    row = next(PARTS["metrics"](Workload("unused", "sample", data_dir, turns=1, new_tokens=1)))
    assert row.work.endswith(f"1,000 resamples, {len(few.examples('test'))} turns")


def test_the_gpu_command_gives_every_figure_on_shrunken_shapes(capsys):
    gpu.main(small=True)
    printed = capsys.readouterr().out
    timed = dict(re.findall(r"\| ([\w' ]+) \| ([\d.]+) \| [\d.]+ \|", printed))
    assert timed.keys() == {*gpu.PHASES, gpu.REST}
    assert re.search(r"standard, 1 × .*: [\d.]+ turns a second, [\d.]+ GB at the peak \(--dry-run expects \d", printed)
    assert re.search(r"200 iterations would take [\d.]+ hours", printed)
    assert re.search(r"Direct, 8 turns: .* lm-eval hf", printed)
