"""Generation on the transformers back end, against lm-eval and plain `generate`."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from transformers import set_seed

from benchmarks.workload import DIRECT, Timing, Workload, prefill, timed
from harness import Sample


def direct(work: Workload) -> Iterator[Timing]:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    backend = work.backend()
    work.warm_up(backend)
    ours, samples = work.run(backend, "direct", DIRECT, work.examples())
    settings = {"until": [], "max_gen_toks": work.direct_tokens, "do_sample": False}
    requests = [Instance("generate_until", {}, (prompt, settings), 0) for prompt in work.prompts(samples)]
    peer = HFLM(work.plain_model(), tokenizer=work.chat.tokenizer, add_bos_token=False)
    peer.generate_until(requests[:2], disable_tqdm=True)
    times = {}
    for size in (4, 8, 16, 32) if work.device.type == "cpu" else (16, 32, 64, 128):
        peer.batch_size_per_gpu = size
        times[size] = timed(partial(peer.generate_until, requests, disable_tqdm=True))[0]
    tried = ", ".join(f"{size}: {seconds:.1f} s" for size, seconds in times.items())
    yield Timing(
        f"Direct, {len(samples)} turns", "lm-eval hf", ours, min(times.values()), f"{_tokens(samples)}; batch {tried}"
    )


def tree_of_thoughts(work: Workload) -> Iterator[Timing]:
    """Greedy candidates would all be the same, so it samples. The peer writes exactly as many tokens per call."""
    backend = work.backend()
    work.warm_up(backend)
    ours, samples = work.run(backend, "tot", {"reasoning_tokens": work.new_tokens}, work.examples(-(-work.turns // 11)))
    calls = [call for sample in samples for call in sample.calls]
    model = work.plain_model()

    def one_at_a_time(count: int) -> None:
        for call in calls[:count]:
            lengths = {"min_new_tokens": call.tokens, "max_new_tokens": call.tokens}
            _generate(
                work,
                model,
                work.chat.render(call.prompt) + prefill(call),
                do_sample=True,
                top_k=10,
                top_p=0.9,
                **lengths,
            )

    set_seed(0)
    one_at_a_time(1)
    theirs = timed(lambda: one_at_a_time(len(calls)))[0]
    yield Timing(f"ToT, {len(samples)} turns", f"its {len(calls)} calls, one at a time", ours, theirs, _tokens(samples))


def float32(work: Workload) -> Iterator[Timing]:
    backend = work.backend(dtype="float32")
    work.warm_up(backend)
    ours, samples = work.run(backend, "direct", DIRECT, work.examples(-(-work.turns // 4)))
    del backend  # two float32 copies of an 8B model would crowd one GPU
    answer = partial(_generate, work, work.plain_model("float32"), do_sample=False, max_new_tokens=work.direct_tokens)
    theirs, texts = timed(lambda: list(map(answer, work.prompts(samples))))
    calls = [sample.calls[0] for sample in samples]
    equal = sum(call.text == prefill(call) + text for call, text in zip(calls, texts, strict=True))
    note = f"{equal} of {len(samples)} outputs are equal"
    yield Timing(f"Direct in float32, {len(samples)} turns", "plain generate, one at a time", ours, theirs, note)


def _generate(work: Workload, model: Any, prompt: str, **settings: Any) -> str:
    ids = torch.tensor([work.chat.tokens(prompt)], device=work.device)
    return work.chat.text(
        model.generate(ids, attention_mask=torch.ones_like(ids), **settings)[0, ids.shape[1] :].tolist()
    )


def _tokens(samples: Sequence[Sample]) -> str:
    calls = [call for sample in samples for call in sample.calls]
    return f"{sum(call.prompt_tokens for call in calls):,} tokens in, {sum(call.tokens for call in calls):,} out"
