"""Our GRPO against TRL's GRPOTrainer, on the same model, prompts, group size, adapter and reward."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from statistics import fmean
from typing import Any
from unittest.mock import patch

from benchmarks import on_trl
from benchmarks.tosca import noise
from benchmarks.workload import Timing, Workload
from harness import rl
from harness.nn import Span
from harness.trainers.grpo.options import GrpoOptions

OPTIONS = GrpoOptions(iterations=4)


def grpo(work: Workload) -> Iterator[Timing]:
    """Each side samples its own replies. TRL is given the states that our episodes reached."""
    if not find_spec("trl"):
        return
    played: list[Span] = []
    batch = rl.Actor.batch

    def recorded(*arguments: Any) -> rl.Replies:
        replies = batch(*arguments)
        played.extend(replies.spans)
        return replies

    with patch.object(rl.Actor, "batch", recorded):
        ours = work.train("grpo", {"train.iterations": OPTIONS.iterations}, reward="noise", simulator="replay")
    prompts = [work.chat.tokenizer.decode(list(span.prompt)) for span in played[:: OPTIONS.group_size]]
    theirs, their_tokens = _trl(work, prompts)
    note = f"{fmean(len(span.continuation) for span in played):.0f} and {their_tokens:.0f} tokens a reply"
    yield Timing(f"GRPO, {len(played)} rewarded turns", "TRL's GRPOTrainer", ours, theirs, note)


def _trl(work: Workload, prompts: Sequence[str]) -> tuple[float, float]:
    """Its seconds, and the mean length of its replies."""
    lengths: list[int] = []

    def reward(completions: list[str], completion_ids: list[list[int]], **_: Any) -> list[float]:
        lengths.extend(map(len, completion_ids))
        return list(map(noise, completions))

    settings = {
        "max_steps": OPTIONS.iterations,
        "num_generations": OPTIONS.group_size,
        "per_device_train_batch_size": OPTIONS.group_size,
        "gradient_accumulation_steps": OPTIONS.turns_per_iteration // OPTIONS.group_size,
        "max_completion_length": work.new_tokens,
        "temperature": OPTIONS.temperature,
        "beta": OPTIONS.beta,
        "shuffle_dataset": False,
    }
    seconds, _ = on_trl.train(work, "GRPO", [{"prompt": each} for each in prompts], settings, reward_funcs=reward)
    return seconds, fmean(lengths)
