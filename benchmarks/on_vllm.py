"""The vllm: back end and the transformers back end, against the same prompts passed straight to vLLM."""

from collections.abc import Iterator
from importlib.util import find_spec
from statistics import median

from benchmarks.workload import DIRECT, Timing, Workload, timed
from harness.backends.vllm import VllmBackend, VllmOptions
from harness.core import console

ROUNDS = 5


def vllm(work: Workload) -> Iterator[Timing]:
    """Both sides take turns on one engine, whose prefix cache is emptied before each."""
    if not find_spec("vllm"):
        console.warn("vLLM is not installed, so its rows are left out.")
        return
    from vllm import SamplingParams

    local = work.backend()
    work.warm_up(local)
    on_transformers = median(work.run(local, "direct", DIRECT, work.examples())[0] for _ in range(3))
    del local
    arguments = {"dtype": work.dtype, "enforce_eager": work.device.type == "cpu", "gpu_memory_utilization": 0.6}
    backend = VllmBackend(work.model, VllmOptions.model_validate(arguments))
    work.warm_up(backend)
    assert backend._engine
    llm, settings = backend._engine._llm, SamplingParams(temperature=0, max_tokens=work.direct_tokens)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        llm.reset_prefix_cache()
        seconds, samples = work.run(backend, "direct", DIRECT, work.examples())
        ours.append(seconds)
        llm.reset_prefix_cache()
        prompts = [{"prompt_token_ids": work.chat.tokens(prompt)} for prompt in work.prompts(samples)]
        theirs.append(timed(lambda: llm.generate(prompts, settings, use_tqdm=False))[0])  # noqa: B023
    spread = (
        f"medians of {ROUNDS}; ours {min(ours):.1f} to {max(ours):.1f} s, vLLM {min(theirs):.1f} to {max(theirs):.1f} s"
    )
    yield Timing(
        f"Direct on vllm:, {len(samples)} turns", "vLLM, given token ids", median(ours), median(theirs), spread
    )
    yield Timing(
        f"Direct on transformers, {len(samples)} turns", "the same", on_transformers, median(theirs), "median of 3"
    )
