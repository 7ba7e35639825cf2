"""Started by a launcher: runs each job of a JSON file, and records what this process did in it."""

import hashlib
import json
import os
import sys
from pathlib import Path

import torch
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.nn.parallel import DistributedDataParallel

import harness
import tests.support.trained  # noqa: F401
from harness.environments.simulator import Simulator
from harness.nn import Team
from harness.nn.limits import BatchLimits
from harness.rl.optimiser import Optimiser
from harness.rl.snapshots import Snapshots

step, play, save, batches = Optimiser._step, Simulator.advance, Snapshots.save, BatchLimits.batches
wrap = DistributedDataParallel.__init__
seen = {}


def counted_reduction(group, bucket):
    seen["reductions"] += bucket.is_last()
    return allreduce_hook(group, bucket)


def watched_wrap(ddp, *arguments, **keywords):
    wrap(ddp, *arguments, **keywords)
    ddp.register_comm_hook(None, counted_reduction)


def watched_step(optimiser):
    norm = step(optimiser)
    weights = [each.detach() for each in optimiser._weights.values()]
    seen["sharded"] |= any(hasattr(each, "full_tensor") for each in weights)
    whole = [each.full_tensor() if hasattr(each, "full_tensor") else each for each in weights]
    seen["weights"].append(hashlib.sha256(b"".join(each.cpu().numpy().tobytes() for each in whole)).hexdigest())
    return norm


def watched_play(simulator, episodes, *policy):
    seen["turns"] += [f"{episode.id}:{episode.replies}" for episode in episodes]
    return play(simulator, episodes, *policy)


def fragile_save(snapshots, step):
    if step == seen["die_at"]:
        raise InterruptedError
    save(snapshots, step)


def cramped_batches(limits, sequences, max_tokens):
    """As after running out of memory."""
    return batches(limits, sequences, 1 if seen["cramped"] else max_tokens)


total = torch.tensor([1.0, 5, 10 * Team().rank], device="cuda" if torch.cuda.is_available() else "cpu")
Team().add_up([total[::2]])
assert total.tolist() == [2, 5, 10]
del Team.add_up  # which the built-in trainers must do without

BatchLimits.batches, DistributedDataParallel.__init__ = cramped_batches, watched_wrap
Optimiser._step, Simulator.advance, Snapshots.save = watched_step, watched_play, fragile_save
for job in json.loads(Path(sys.argv[1]).read_text()):
    seen = {"weights": [], "turns": [], "sharded": False, "reductions": 0, "die_at": job.pop("die_at", None)}
    seen["cramped"] = job.pop("cramped_rank", None) == int(os.environ["RANK"])
    try:
        seen["examples"] = harness.run(**job).examples
    except InterruptedError:
        continue
    Path(f"{job['out']}-{os.environ['RANK']}.json").write_text(json.dumps(seen))
