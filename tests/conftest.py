import gc
import json
import os
import sys
import threading
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from harness.cli.main import main
from tests.support.helpers import RUNS_SLOW
from tests.support.stub_server import StubServer

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ["HARNESS_DATA"]).resolve() if os.environ.get("HARNESS_DATA") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """In parallel, a file's own fixtures are built once, and only one process uses the GPU.

    The slow tests on pretrained models come first, so that no process is left to finish them alone.
    """
    items.sort(key=lambda item: not item.get_closest_marker("pretrained"))
    for item in items:
        on_gpu = item.get_closest_marker("gpu") or item.get_closest_marker("vllm")
        scopes = {each.scope for found in item._fixtureinfo.name2fixturedefs.values() for each in found}
        if on_gpu or "module" in scopes:
            item.add_marker(pytest.mark.xdist_group("gpu" if on_gpu else item.path.stem))


def pytest_collection_finish():
    """Every trained run collects garbage, which need not walk through all that importing the libraries made."""
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and not RUNS_SLOW:
        pytest.skip("slow: `make test-all` runs it")
    if item.get_closest_marker("corpus") and not (DATA and (DATA / "esconv").is_dir()):
        pytest.skip("set HARNESS_DATA to a folder that holds the corpora")
    if item.get_closest_marker("vllm") and not find_spec("vllm"):
        pytest.skip("needs vLLM")
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's cache, keys or corpora, or writes into the checkout."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    for name in ("HARNESS_DATA", "HARNESS_DEBUG", "OPENAI_API_KEY", "OPENAI_BASE_URL", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def data_dir():
    return DATA


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    from tests.support.tiny import save_tiny, save_tiny_encoder

    folder = tmp_path_factory.mktemp("models")
    save_tiny_encoder(folder / "encoder")
    return save_tiny(folder / "tiny")


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """A tiny model with heads wide enough for vLLM, and with sampling defaults that must never apply."""
    from tests.support.tiny import save_tiny

    folder = save_tiny(tmp_path_factory.mktemp("models") / "wide", hidden_size=128, head_dim=64, intermediate_size=128)
    defaults = {"eos_token_id": 0, "do_sample": True, "repetition_penalty": 5.0, "top_k": 1}
    (folder / "generation_config.json").write_text(json.dumps(defaults))
    return folder


@pytest.fixture
def server():
    stub = StubServer()
    yield stub
    stub.close()


@pytest.fixture
def site(tmp_path):
    """A loopback web site, with the `folder` that it serves and its `url`."""
    (folder := tmp_path / "site").mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield SimpleNamespace(folder=folder, url=f"http://127.0.0.1:{server.server_port}")
    server.shutdown()
    server.server_close()


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run the command in this process. Words in the first argument are split; the others are kept whole."""

    def run(words, *more):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["harness", *words.split(), *map(str, more)])
        with pytest.raises(SystemExit) as exit:
            main()
        return Outcome(exit.value.code or 0, *capsys.readouterr())

    return run
