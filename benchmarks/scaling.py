"""Time and peak memory at ten times the turns. Each size gets a process of its own."""

import multiprocessing
import re
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.workload import DIRECT, Timing, Workload
from harness.backends.hub import silence_loading


def scaling(work: Workload) -> Iterator[Timing]:
    """The small size is by default just past the 256 turns that are in flight at once."""
    few = min(3 * work.turns, len(work.dataset.examples("validation")) // 10)
    measured = []
    for turns in (few, 10 * few):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            measured.append(pool.submit(_measure, replace(work, turns=turns)).result())
    (small_time, small_peak, small_tokens), (large_time, large_peak, large_tokens) = measured
    title, peer = f"Direct, {10 * few:,} turns", f"ourselves on {few:,}"
    yield Timing(title, peer, large_time, small_time, f"{large_tokens / small_tokens:.1f} times the tokens")
    yield Timing(f"{title}, peak memory", peer, large_peak, small_peak, unit="GB")


def _measure(work: Workload) -> tuple[float, float, int]:
    silence_loading()
    backend = work.backend()
    work.warm_up(backend)
    seconds, samples = work.run(backend, "direct", DIRECT, work.examples())
    peak = torch.cuda.max_memory_allocated() if work.device.type == "cuda" else _peak_resident_bytes()
    return seconds, peak / 1e9, sum(call.prompt_tokens + call.tokens for sample in samples for call in sample.calls)


def _peak_resident_bytes() -> int:
    """Linux only: `getrusage` would start from the parent's peak."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
