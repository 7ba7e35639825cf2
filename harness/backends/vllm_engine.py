"""vLLM in this process. Requests join between its steps, so multi-call methods keep it full."""

import asyncio
import dataclasses
import inspect
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from harness.backends.arguments import redact
from harness.backends.batching import Batcher, Take
from harness.backends.vllm_adapters import Adapter, Output, require_applied
from harness.core.errors import ConfigError, HarnessError, require_extra, unknown
from harness.engine.outcomes import Unanswered
from harness.engine.requests import ConstrainedSampling, Sampling

STRUCTURED = "structured_outputs"

Request = tuple[list[int], dict[str, Any], Adapter | None]


class VllmEngine:
    def __init__(self, label: str, arguments: Mapping[str, Any], in_this_process: bool = False) -> None:
        try:
            with _without_a_worker() if in_this_process else nullcontext():
                self._llm = _import_vllm().LLM(**arguments)
        except Exception as error:
            reason = redact(str(error).strip().partition("\n")[0], arguments)
            raise ConfigError(f"vLLM could not start {label}: {reason}") from None
        self._requests: Batcher[Request, Output | Unanswered] = Batcher(_Steps(label, self._llm.llm_engine))
        self._label = label
        self._applied: set[str] = set()
        self._checking = WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock]()  # an engine may outlive a run

    async def complete(self, prompt: list[int], settings: dict[str, Any], adapter: Adapter | None) -> Output:
        async with self._checking.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
            if adapter and adapter.name not in self._applied:
                await require_applied(adapter, self._label, self.submit)
                self._applied.add(adapter.name)
        return await self.submit(prompt, settings, adapter)

    async def submit(self, prompt: list[int], settings: dict[str, Any], adapter: Adapter | None) -> Output:
        """`complete`, without checking that the adapter is applied."""
        if isinstance(output := await self._requests.submit((prompt, settings, adapter)), Unanswered):
            raise output
        return output

    def unload(self, adapter: Adapter) -> None:
        self._llm.llm_engine.remove_lora(adapter.number)

    def shut_down(self) -> None:
        """Free the card. An engine in this very process does not when it is merely dropped."""
        from vllm.distributed import cleanup_dist_env_and_memory

        self._llm.llm_engine.engine_core.shutdown()
        del self._llm, self._requests
        cleanup_dist_env_and_memory()


class _Steps:
    """Apart from `VllmEngine`, so that no cycle keeps the GPU's memory after the last role has closed."""

    def __init__(self, label: str, engine: Any) -> None:
        self._label = label
        self._engine = engine
        self._ids = map(str, count())

    def __call__(self, take: Take[Request]) -> Iterator[list[tuple[int, Output | Unanswered]]]:
        from vllm.exceptions import VLLMValidationError

        numbers = count()
        running: dict[str, int] = {}
        while True:
            # Neighbours in this order share the longest prefixes, which are then still cached.
            for request, number in sorted(zip(take(), numbers, strict=False), key=lambda pair: pair[0][0]):
                try:
                    running[self._add(*request)] = number
                except VLLMValidationError as error:  # such as a grammar for a tokenizer that it cannot read
                    failed = f"vLLM rejected a request to {self._label}: {error}"
                    yield [(number, Unanswered(failed, HarnessError(failed)))]
            if not running:
                return
            try:
                outputs = self._engine.step()
            except Exception as error:
                raise HarnessError(
                    f"vLLM stopped while running {self._label}: {error} Finished work is saved."
                ) from error
            finished = [output for output in outputs if output.finished and output.request_id in running]
            yield [(running.pop(each.request_id), _read(each.outputs[0])) for each in finished]

    def _add(self, prompt: list[int], settings: dict[str, Any], adapter: Adapter | None) -> str:
        from vllm import SamplingParams
        from vllm.lora.request import LoRARequest
        from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams

        id = next(self._ids)
        if STRUCTURED in settings:
            settings = settings | {STRUCTURED: StructuredOutputsParams(**settings[STRUCTURED])}
        params = SamplingParams(**settings, detokenize=bool(settings["stop"]), output_kind=RequestOutputKind.FINAL_ONLY)
        lora = adapter and LoRARequest(adapter.name, adapter.number, str(adapter.folder))
        self._engine.add_request(id, {"type": "token", "prompt_token_ids": prompt}, params, lora_request=lora)
        return id


@contextmanager
def _without_a_worker() -> Iterator[None]:
    """A worker process would hold a second CUDA context, and take turns with the trainer's on the card."""
    import torch
    from accelerate.utils import patch_environment

    threads = torch.get_num_threads()
    with patch_environment(VLLM_ENABLE_V1_MULTIPROCESSING="0"):
        yield
    # An engine takes the process for its own: it keeps that setting for every later one, and only one thread.
    _import_vllm().envs.disable_envs_cache()
    torch.set_num_threads(threads)


def _read(completion: Any) -> Output:
    tokens = list(completion.token_ids)
    log_probs = [each[token].logprob for token, each in zip(tokens, completion.logprobs or (), strict=False)]
    likeliest = ({token: each.logprob for token, each in step.items()} for step in completion.logprobs or ())
    return Output(tokens, completion.finish_reason, log_probs, tuple(likeliest))


def check_arguments(arguments: Mapping[str, Any]) -> None:
    require_extra("vllm", "vllm")
    vllm = _import_vllm()
    known = {*inspect.signature(vllm.LLM).parameters, *(field.name for field in dataclasses.fields(vllm.EngineArgs))}
    for name in arguments.keys() - known:
        raise unknown("vLLM argument", name, known)


def _import_vllm() -> Any:
    # It logs to standard output, which belongs to the results.
    os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
    os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
    os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")  # it may run unasked, and must not report on the machine
    import vllm

    return vllm


def sampling_settings(sampling: Sampling, end_tokens: Collection[int]) -> dict[str, Any]:
    """Every setting is given, or a server would fill the gaps from the checkpoint's own defaults."""
    extras: dict[str, Any] = {}
    if isinstance(sampling, ConstrainedSampling):
        extras = {STRUCTURED: sampling.regex and {"regex": sampling.regex}, "logprobs": sampling.alternatives}
    return {name: value for name, value in extras.items() if value} | {
        "max_tokens": sampling.max_tokens,
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k or 0,
        "min_p": 0.0,
        "repetition_penalty": 1.0,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
        "seed": sampling.seed,
        "stop": list(sampling.stop),
        "stop_token_ids": sorted(end_tokens),
    }
