"""Started by a launcher: runs each job of a JSON file, and records what this process did in it."""

import hashlib
import json
import os
import sys
from pathlib import Path

import harness
import tests.support.trained  # noqa: F401
from harness.environments.simulator import Simulator
from harness.nn.limits import BatchLimits
from harness.rl.optimiser import Optimiser
from harness.rl.snapshots import Snapshots

step, play, save, batches = Optimiser._step, Simulator.advance, Snapshots.save, BatchLimits.batches
seen = {}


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


BatchLimits.batches = cramped_batches
Optimiser._step, Simulator.advance, Snapshots.save = watched_step, watched_play, fragile_save
for job in json.loads(Path(sys.argv[1]).read_text()):
    seen = {"weights": [], "turns": [], "sharded": False, "die_at": job.pop("die_at", None)}
    seen["cramped"] = job.pop("cramped_rank", None) == int(os.environ["RANK"])
    try:
        seen["examples"] = harness.run(**job).examples
    except InterruptedError:
        continue
    Path(f"{job['out']}-{os.environ['RANK']}.json").write_text(json.dumps(seen))
