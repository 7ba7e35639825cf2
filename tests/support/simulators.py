"""A simulator over one dialogue, whose labels must never reach a model."""

from harness import Corpus, Dialogue, Label, Simulator, SimulatorOptions, TaskOptions, Utterance
from harness.data.dataset import Dataset
from harness.engine.engine import Engine
from harness.environments.environment import standard_environment


def simulator(emotion=None, replays=False, **options):
    said = [
        Utterance("agent", "welcome", "SecretLabel"),
        Utterance("user", "opening", emotion=emotion),
        Utterance("agent", "gold one", "SecretLabel"),
        Utterance("agent", "gold two", "SecretLabel"),
        Utterance("user", "replayed"),
        Utterance("user", "and more"),
        Utterance("agent", "gold three", "SecretLabel"),
    ]
    dialogue = Dialogue("0", tuple(said), "the situation", None if emotion else "fear")
    corpus = Corpus({"train": [dialogue]}, (Label("SecretLabel"),), (Label("fear"), Label("joy")))
    dataset = Dataset("one", corpus, TaskOptions())
    return Simulator(standard_environment(replays), dataset, "train", SimulatorOptions(**options), Engine({}))
