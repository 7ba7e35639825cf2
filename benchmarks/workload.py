"""The work that we and the peers both do, and how it is timed."""

import asyncio
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import torch
from transformers import AutoModelForCausalLM, GenerationConfig

from harness import Example, Sample
from harness.backends.transformers import TransformersBackend, TransformersOptions
from harness.core.forms.room import share_out
from harness.core.options import dump
from harness.core.records import Call
from harness.core.settings import Decoding, TaskOptions
from harness.core.storage import complete_lines
from harness.data.dataset import Dataset
from harness.data.task import TASKS
from harness.engine.backend import Backend
from harness.engine.concurrency import run_blocking
from harness.engine.engine import Engine
from harness.methods import direct
from harness.nn.chat import ChatTokenizer
from harness.nn.hardware import choose_device, choose_dtype
from harness.runs.generation import Player, generate, prepare_method, singly
from harness.runs.method import METHODS
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import merge_request
from harness.runs.results.samples import read_samples
from harness.runs.runner import Places, Run

Value = TypeVar("Value")

# Without examples a very small model ends most answers after two tokens, and nothing would be decoded.
DIRECT = {"examples": True}


@dataclass(frozen=True)
class Timing:
    work: str
    peer: str
    ours: float
    theirs: float
    note: str = ""
    unit: str = "s"


def timed(work: Callable[[], Value]) -> tuple[float, Value]:
    started = time.perf_counter()
    value = work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started, value


def prefill(call: Call) -> str:
    """The heading with which the answer was started."""
    return "".join(call.text.partition(":")[:2]) if call.format else ""


def load_task(name: str, data_dir: Path | None) -> Dataset:
    task = TASKS.get(name)
    options = task.options()
    assert isinstance(options, TaskOptions)
    return Dataset.load(task, options, data_dir)


@dataclass(frozen=True)
class Workload:
    model: str
    task: str
    data_dir: Path | None
    turns: int
    new_tokens: int

    @cached_property
    def dataset(self) -> Dataset:
        return load_task(self.task, self.data_dir)

    @property
    def device(self) -> torch.device:
        return choose_device("auto")

    @property
    def dtype(self) -> str:
        return choose_dtype("auto", self.device)

    @cached_property
    def chat(self) -> ChatTokenizer:
        return ChatTokenizer.load(self.model, None)

    def examples(self, turns: int | None = None) -> list[Example]:
        return self.dataset.select("validation", turns or self.turns, None)

    def backend(self, **options: Any) -> TransformersBackend:
        return TransformersBackend(self.model, TransformersOptions(**options))

    def plain_model(self, dtype: str | None = None) -> Any:
        model = AutoModelForCausalLM.from_pretrained(self.model, dtype=dtype or self.dtype, device_map=self.device)
        ends = model.generation_config.eos_token_id
        model.generation_config = GenerationConfig(eos_token_id=ends, pad_token_id=self.chat.tokenizer.eos_token_id)
        return model

    def prompts(self, samples: Sequence[Sample]) -> list[str]:
        """The text that Direct sent for each turn."""
        return [self.chat.render(sample.calls[0].prompt) + prefill(sample.calls[0]) for sample in samples]

    @property
    def direct_tokens(self) -> int:
        """Direct's limit, which has room for the strategy beside `new_tokens` of speech."""
        return share_out(direct.form(self.examples()[0].turn), self.new_tokens).tokens

    def run(
        self, backend: Backend, method: str, options: dict[str, Any], examples: Sequence[Example], format: str = "free"
    ) -> tuple[float, list[Sample]]:
        """Time what `harness run` does to generate, with a cold cache and the model loaded. It stays loaded.

        The peers have no grammar, so by default we have none either.
        """
        spec = METHODS.get(method)
        decoding = Decoding.model_validate({"temperature": 0, "max_tokens": self.new_tokens, "format": format})
        with TemporaryDirectory() as scratch:
            os.environ["HARNESS_CACHE"] = scratch
            path, engine = Path(scratch, "samples.jsonl"), Engine({"responder": backend}, decoding, 0, use_cache=True)
            del os.environ["HARNESS_CACHE"]

            async def prepare() -> Player:
                return singly(await prepare_method(spec, spec.options(**options), engine, self.dataset))

            return timed(lambda: asyncio.run(generate(prepare, examples, path)))[0], read_samples(path)

    def train(self, method: str, settings: dict[str, Any], **models: str) -> float:
        """The seconds that an RL method's iterations take, without a warm start or validation."""
        usual = {"train.start": "none", "train.validation_turns": 0, "train.reply_tokens": self.new_tokens}
        usual["models.rollouts.name"] = "none"  # the peers sample on transformers too
        flags = {"method": method, "task": self.task, "model": self.model, "judge": "none", **models}
        plan = make_plan(merge_request(None, usual | settings, flags))
        with TemporaryDirectory() as scratch:
            run = Run(plan, Places(self.data_dir, Path(scratch, "run"), use_cache=False))
            run_blocking(run.train())
            log = [line for _, line in complete_lines(run.folder.path / "train" / "log.jsonl")]
        turns = dump(plan.train_options)["turns_per_iteration"]
        return float(sum(turns / line["turns_per_second"] for line in log))

    def warm_up(self, backend: Backend, format: str = "free") -> None:
        self.run(backend, "direct", DIRECT, self.dataset.select("train", 2, None), format)
