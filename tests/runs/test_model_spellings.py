"""A bare word names a back end, or else a folder."""

from pathlib import Path

import pytest

from harness import ConfigError, Role
from harness.runs.resolve.models import check_backends, create_backends
from harness.runs.resolve.request import Request
from tests.support import scripted  # noqa: F401  (registers `vowels`)


def created(spelling, *needs):
    return create_backends({"judge": Role("", needs=needs)}, Request.of({"models.judge.name": spelling}))["judge"]


@pytest.mark.parametrize("name", ["encoder", "transformers", "classifier", "vllm", "openai", "lm-eval"])
def test_a_folder_may_have_the_name_of_a_back_end_that_needs_a_model(tiny, name):
    Path(name).symlink_to(tiny)
    assert (created(name).kind, created(name).name, created(name, "embed").kind) == ("transformers", name, "encoder")
    assert created(name).describe()["sha256"] == created(str(tiny)).describe()["sha256"]


@pytest.mark.parametrize("name", ["local", "replay", "vowels"])
def test_a_back_end_that_needs_no_model_comes_before_a_folder(tiny, name):
    Path(name).symlink_to(tiny)
    assert created(name).kind == name


@pytest.mark.parametrize("spelling", ["encoder", "encoder:", "transformers", "classifier", "vllm:"])
def test_a_back_end_without_its_model_asks_for_one(spelling):
    with pytest.raises(ConfigError, match=f"Name the model too, as in {spelling.rstrip(':')}:NAME"):
        created(spelling)


@pytest.mark.parametrize(
    ("spelling", "message"), [("local", "^The local judge needs distil"), ("breif", "^Unknown reward 'breif'")]
)
def test_without_the_hub_only_a_name_that_was_typed_may_be_a_misspelt_reward(monkeypatch, spelling, message):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(ConfigError, match=message):
        check_backends({"judge": created(spelling)})
