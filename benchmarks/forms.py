"""What a grammar costs: Direct under `decoding.format=constrained` against `free`."""

from collections.abc import Iterator
from statistics import median

from benchmarks.workload import DIRECT, Timing, Workload

ROUNDS = 3
FORMATS = ("constrained", "free")


def forms(work: Workload) -> Iterator[Timing]:
    """The formats take turns at going first. They write different replies, so the time is per generated token."""
    backend, examples = work.backend(), work.examples(-(-work.turns // 2))
    work.warm_up(backend, "constrained")
    times: dict[str, list[float]] = {format: [] for format in FORMATS}
    written = {}
    for number in range(ROUNDS):
        for format in FORMATS[:: -1 if number % 2 else 1]:
            seconds, samples = work.run(backend, "direct", DIRECT, examples, format)
            written[format] = sum(call.tokens for sample in samples for call in sample.calls)
            times[format].append(1000 * seconds / written[format])
    held, free = (median(times[format]) for format in FORMATS)
    spreads = (
        f"{each} {min(times[each]):.1f} to {max(times[each]):.1f} ms, {written[each]:,} tokens" for each in times
    )
    note = f"{held / free:.2f} times the time; medians of {ROUNDS}; {'; '.join(spreads)}"
    yield Timing(f"Constrained Direct, {len(examples)} turns, per token", "free Direct", held, free, note, "ms")
