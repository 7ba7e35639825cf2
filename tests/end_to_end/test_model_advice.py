"""An error's advice can be pasted as it stands, and then works."""

import re
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from harness.core.options import flatten
from tests.support.stub_server import failure
from tests.support.trained import arguments

DIRECT = "run --method direct --task sample --limit 2 --set decoding.max_tokens=6 --set method.ask_strategy=false"


def advised(outcome):
    assert outcome.status and "ROLE" not in outcome.err, outcome.err
    return [word for setting in re.findall(r"--set (\S*\w)", outcome.err) for word in ("--set", setting)]


def training(variant, tiny, settings=None, **flags):
    """The flags of a small run of a trained method."""
    given = arguments(variant, tiny, settings, limit=2, **flags)
    pairs = [("--set", f"{key}={value}") for key, value in flatten(given.pop("set")).items()]
    return [word for pair in (*pairs, *((f"--{key}", value) for key, value in given.items())) for word in pair]


def with_scaled(tiny, name, factor):
    folder = Path(shutil.copytree(tiny, "scaled"))
    tensors = load_file(folder / "model.safetensors")
    save_file(tensors | {name: tensors[name] * factor}, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.mark.parametrize("role", ["responder", "judge"])
def test_a_model_that_cannot_be_created_is_advised_on_by_its_role(cli, role):
    names = {"responder": "scripted:unused", "judge": "none", role: "openai:stub@http://me:secret@127.0.0.1/v1"}
    assert f"models.{role}.api_key_env" in cli(DIRECT, "--model", names["responder"], "--judge", names["judge"]).err


def test_a_suites_forecast_names_the_role(cli, server, tiny):
    server.listing = failure(401, "No key.")
    Path("suite.yaml").write_text(f"runs: [{{method: direct, task: sample, model: {tiny}, judge: '{server.model}'}}]")
    outcome = cli("suite suite.yaml --dry-run")
    assert "models.judge.api_key_env" in outcome.out + outcome.err


def test_the_check_of_a_resumed_runs_server_names_the_role(cli, server):
    flags = "--model", server.model, "--judge", "none"
    assert cli(DIRECT, *flags).status == 0
    server.answer_probe = lambda body: failure(401, "No key.")
    assert "models.responder.api_key_env" in cli(DIRECT, *flags).err


@pytest.mark.parametrize(("variant", "factor"), [("sft", 1), ("sft", 1e6), ("tosca", 1)])
def test_the_precision_that_training_advises_works(cli, tiny, variant, factor):
    """The larger factor does not fit float16, so that model fails as it loads."""
    model = with_scaled(tiny, "model.norm.weight", factor)
    flags = training(variant, model, {"models.responder.dtype": "float16"})
    followed = cli("train", *flags, *advised(cli("train", *flags)))
    assert followed.status == 0, followed.err
