"""Two processes under torchrun, against one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import harness
from tests.support.helpers import ROOT, RUNS_SLOW
from tests.support.tiny import plain_model, save_tiny
from tests.support.trained import arguments, log_of, trained_weights, written_down

FULL = {"train.weights": "full", "train.gradient_checkpointing": True}
SHORT = {"train.iterations": 2}
# Three rows leave the processes unequal numbers of passes, and five episodes leave one idle in the last round.
UNEVEN = {"train.batch_size": 3, "train.microbatch_tokens": 1, "train.epochs": 1}
# The default start, made brief, and steps that are sized by KL.
SIZED = {"train.start": "auto", "train.warm": {"turns": 4, "batch_size": 3}, "train.ppo.actor_learning_rate": None}
SFT_FULL = ("sft", UNEVEN | FULL)
JOBS = {
    "sft": ("sft", UNEVEN),
    "tosca": ("tosca", SHORT | SIZED | {"train.parallel_episodes": 5}),
    "tosca-full": ("tosca", SHORT | FULL | {"train.parallel_episodes": 5, "train.microbatch_tokens": 1}),
    "grpo": ("grpo/episodes", SHORT),
    "reinforce": ("reinforce", SHORT),
}
if RUNS_SLOW:
    JOBS |= {
        "sft-full": SFT_FULL,
        "ppo-full": ("ppo", SHORT | FULL | SIZED),
        "imitation": ("dqn/imitation", SHORT),
        "coct-distill": ("coct-distill", {}),
        "archer": ("archer", SHORT),
        "archer-full": ("archer", SHORT | FULL),
        "dat": ("dat", SHORT),
    }
HALF = ("tosca", SHORT | FULL | {"models.responder.dtype": "bfloat16"})


def encoder_job(tiny, out):
    """With one row in a batch, one process has none. No pass reaches the encoder's pooler."""
    settings = {"train.epochs": 3, "train.batch_size": 1, "train.validation_turns": 4}
    flags = {"plugins": [str(ROOT / "tests/support/encoder_planner.py")], "planner": str(tiny.with_name("encoder"))}
    return arguments("sft", tiny, method="encoder-planner", out=out, **flags) | {"set": settings}


def launch(folder, jobs, **environment):
    (folder / "jobs.json").write_text(json.dumps(jobs))
    loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", *loopback]
    environment |= {"PYTHONPATH": str(ROOT), "HARNESS_CACHE": str(folder / "cache")}
    environment |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    done = subprocess.run(
        [*command, "-m", "tests.support.two_processes", "jobs.json"],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-6000:]
    return done


def seen_by_each(folder, name):
    return [json.loads((folder / f"{name}-{rank}.json").read_text()) for rank in (0, 1)]


@pytest.fixture(scope="module")
def odd(tiny):
    """Its tied embeddings do not divide by two."""
    return save_tiny(tiny.with_name("odd"), vocab_size=601, tie_word_embeddings=True)


@pytest.fixture(scope="module")
def shared(odd, tmp_path_factory):
    def job(name, variant, settings, **more):
        return arguments(variant, odd, settings, out=name, cache=name == "coct-distill") | more

    folder = tmp_path_factory.mktemp("launched")
    jobs = [job(name, *each) for name, each in (JOBS | {"half": HALF}).items()]
    jobs += [job("resumed", *JOBS["tosca-full"], die_at=2), job("resumed", *JOBS["tosca-full"])]
    jobs += [job("idle", "ppo", SHORT | FULL | {"train.turns_per_iteration": 1, "train.validate_every": 1})]
    jobs += [job("cramped", "ppo", SHORT | FULL, cramped_rank=1)]
    jobs += [encoder_job(odd, "encoder"), job("unfinished", *SFT_FULL, die_at=2)]
    (folder / "stderr").write_text(launch(folder, jobs, CUDA_VISIBLE_DEVICES="").stderr)
    return folder


@pytest.mark.parametrize("name", JOBS)
def test_processes_play_different_episodes_and_hold_equal_weights_after_each_update(shared, name):
    first, second = seen_by_each(shared, name)
    assert first["weights"] == second["weights"]
    assert len(set(first["weights"])) == len(first["weights"]) > 1
    assert first["sharded"] == name.endswith("-full")
    assert first["examples"] == second["examples"] == 6
    if name.startswith(("tosca", "reinforce", "archer", "dat")):
        assert first["turns"] and second["turns"]
        assert len({*first["turns"], *second["turns"]}) == len(first["turns"] + second["turns"]) == 2 * 6


@pytest.mark.parametrize("name", JOBS)
def test_two_processes_take_the_steps_that_one_would(odd, shared, name):
    variant, settings = JOBS[name]
    harness.run(**arguments(variant, odd, settings, cache=False))
    for alone, together in zip(log_of("run"), log_of(shared / name), strict=True):
        numbers = {key: value for key, value in alone.items() if isinstance(value, float)}
        assert {key: together[key] for key in numbers} == pytest.approx(numbers, rel=2e-3, abs=2e-4)
    for alone, together in zip(written_down("run")[1], written_down(shared / name)[1], strict=True):
        assert [(turn["id"], turn["reward_parts"]) for turn in alone] == [
            (turn["id"], turn["reward_parts"]) for turn in together
        ]
    if variant == "sft":
        (alone,), (together,) = (
            Path(run).glob("train/checkpoint/responder/*.safetensors") for run in ("run", shared / name)
        )
        torch.testing.assert_close(load_file(together), load_file(alone), atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", [name for name in JOBS if not name.endswith("-full")] + ["encoder"])
def test_ddp_reduces_the_gradients_once_an_update_however_many_passes_there_are(shared, name):
    for seen in seen_by_each(shared, name):
        assert seen["reductions"] == len(seen["weights"]) > 0


def test_an_outsiders_encoder_trains_as_in_one_process_though_one_has_no_rows(odd, shared):
    harness.run(**encoder_job(odd, "run"))
    for file in ("model", "head"):
        alone, together = (
            load_file(Path(run, f"train/checkpoint/planner/{file}.safetensors")) for run in ("run", shared / "encoder")
        )
        torch.testing.assert_close(together, alone)


@pytest.mark.parametrize("name", ["idle", "cramped"])
def test_shards_stay_in_step_when_one_process_has_no_rows_or_smaller_batches(shared, name):
    first, second = seen_by_each(shared, name)
    assert first["weights"] == second["weights"]
    assert len(set(first["weights"])) == 4


def test_sharded_training_in_bfloat16_starts_without_kl_and_saves_float32(shared, odd):
    assert log_of(shared / "half")[0]["kl"] == pytest.approx(0, abs=1e-6)
    saved = shared / "half/train/checkpoint/responder"
    assert {weight.dtype for weight in load_file(saved / "model.safetensors").values()} == {torch.float32}
    assert not torch.equal(plain_model(saved).lm_head.weight, plain_model(odd).lm_head.weight)


def test_sharded_training_resumes_exactly_but_only_with_as_many_processes(shared, odd):
    assert trained_weights(shared / "resumed") == trained_weights(shared / "tosca-full")
    assert (shared / "stderr").read_text().count("Resuming training after step 1.") == 1
    assert len(list((shared / "resumed").glob("train/checkpoint/resume-shard-*"))) == 2
    with pytest.raises(harness.ConfigError, match="shared among 2 processes"):
        harness.run(**arguments("sft", odd, SFT_FULL[1], out=shared / "unfinished"))


def test_a_run_with_nothing_to_share_refuses_a_launcher(tiny, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert harness.run(method="constant", task="sample", judge="none").examples
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(harness.ConfigError, match="without a launcher"):
        harness.run(method="direct", task="sample", model=tiny)


def test_a_launcher_refuses_devices_and_engines_that_processes_would_share(tiny, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "0")
    with pytest.raises(harness.ConfigError, match="its own vLLM"):
        harness.run(**arguments("coct-distill", tiny, {"models.teacher.name": f"vllm:{tiny}"}))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(harness.ConfigError, match="cannot be 'cpu'"):
        harness.run(**arguments("sft", tiny))


@pytest.mark.gpu
def test_two_gpus(odd, tmp_path):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two CUDA devices")
    on_cuda = {"models.responder.device": "auto", "models.responder.dtype": "auto"}
    launch(
        tmp_path, [arguments(variant, odd, settings | on_cuda, out=name) for name, (variant, settings) in JOBS.items()]
    )
    for name in JOBS:
        first, second = seen_by_each(tmp_path, name)
        assert first["weights"] == second["weights"] != []
