import asyncio

import pytest

from harness import CallError, HarnessError, gather
from harness.core.storage import cache_folder
from harness.engine.cache import FILE_NAME
from tests.support.scripted import REQUESTS, scripted_backend, with_context


def echo_seed():
    return scripted_backend("seeds", lambda request: str(request.sampling.seed))


async def five_draws(ctx):
    return [completion.text for completion in await gather(ctx.generate("Same prompt") for _ in range(5))]


def test_repeated_calls_are_independent_draws_and_a_rerun_is_free():
    first, _ = with_context(echo_seed(), five_draws, cache=True)
    assert len(set(first)) == 5
    again, trace = with_context(echo_seed(), five_draws, cache=True)
    assert again == first
    assert not REQUESTS["seeds"]
    assert [call.text for call in trace.calls] == first


def test_seeds_follow_the_run_and_the_turn_but_not_the_scheduling():
    def in_order(prompts):
        async def work(ctx):
            return {prompt: (await ctx.generate(prompt)).text for prompt in prompts}

        return work

    usual, _ = with_context(echo_seed(), in_order("ab"))
    assert with_context(echo_seed(), in_order("ba"))[0] == usual
    assert with_context(echo_seed(), in_order("ab"), seed=1)[0] != usual
    assert with_context(echo_seed(), in_order("ab"), scope="another turn")[0] != usual


@pytest.mark.parametrize(
    "change",
    [
        {"prompt": "Other"},
        {"temperature": 0.1},
        {"top_p": 0.5},
        {"top_k": 3},
        {"max_tokens": 9},
        {"stop": "."},
        {"prefill": "A"},
    ],
)
def test_any_change_to_a_request_misses_the_cache(change):
    with_context(scripted_backend("m", "text"), lambda ctx: ctx.generate("Hi"), cache=True)
    with_context(scripted_backend("m", "text"), lambda ctx: ctx.generate(**{"prompt": "Hi", **change}), cache=True)
    assert len(REQUESTS["m"]) == 1


def test_another_model_misses_the_cache():
    for name in ("one", "two"):
        assert with_context(scripted_backend(name, name), lambda ctx: ctx.generate("Hi"), cache=True)[0].text == name


def test_failures_are_not_cached():
    def fail(request):
        raise CallError("down")

    with pytest.raises(CallError):
        with_context(scripted_backend("m", fail), lambda ctx: ctx.generate("Hi"), cache=True)
    assert with_context(scripted_backend("m", "up"), lambda ctx: ctx.generate("Hi"), cache=True)[0].text == "up"


def test_prefill_can_be_turned_off():
    with_context(scripted_backend("m", "text"), lambda ctx: ctx.generate("Hi", prefill="A"), prefill=False)
    assert REQUESTS["m"][0].prefill == ""


def test_a_damaged_cache_says_what_to_do():
    cache_folder().mkdir()
    (cache_folder() / FILE_NAME).write_bytes(b"not a database" * 100)
    with pytest.raises(HarnessError, match="--no-cache"):
        with_context(echo_seed(), five_draws, cache=True)


def test_gather_cancels_the_rest_after_a_failure():
    cancelled = []

    async def wait():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    async def fail():
        raise CallError("down")

    async def both():
        with pytest.raises(CallError):
            await gather([wait(), fail()])
        return list(cancelled)

    assert asyncio.run(both()) == [True]
