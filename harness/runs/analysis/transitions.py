"""Which label follows which, and how a method chained its tags."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from harness.core.records import Sample
from harness.runs.analysis.schema import Matrix, Tags

MOST_TAG_NAMES = 40
MOST_CHAINS = 10


def transitions(samples: Sequence[Sample], labels: Sequence[str], tags: Tags | None) -> dict[str, Matrix]:
    """Strategies keep the task's order, which for ESConv is that of its stages."""
    successive = list(_successive(samples))
    pairs = {
        "user_to_agent": [(each.user_strategy, each.strategy) for each in samples],
        "agent_to_agent": [(earlier.strategy, later.strategy) for earlier, later in successive],
        "reference/user_to_agent": [(each.user_strategy, each.gold_strategy) for each in samples],
        "reference/agent_to_agent": [(earlier.gold_strategy, later.gold_strategy) for earlier, later in successive],
    }
    labelled = {kind: [(one, other) for one, other in each if one and other] for kind, each in pairs.items()}
    found = {kind: Matrix.of(each, labels, labels) for kind, each in labelled.items() if each}
    return found | (_of_tags(samples, labels, tags.counts) if tags else {})


def tag_statistics(samples: Sequence[Sample]) -> Tags | None:
    names: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for sample in samples:
        for concept in sample.concepts:
            names[concept.type][concept.name] += 1
    if not names:
        return None
    chains = Counter(" → ".join(concept.type for concept in each.concepts) for each in samples if each.concepts)
    return Tags(
        per_reply=dict(sorted(Counter(len(sample.concepts) for sample in samples).items())),
        counts={kind: dict(each.most_common()) for kind, each in sorted(names.items())},
        chains=dict(chains.most_common(MOST_CHAINS)),
    )


def _of_tags(
    samples: Sequence[Sample], labels: Sequence[str], counts: Mapping[str, Mapping[str, int]]
) -> dict[str, Matrix]:
    found = {}
    for kind in (kind for kind in counts if kind != "unknown"):
        chains = ([concept.name for concept in sample.concepts if concept.type == kind] for sample in samples)
        names = labels if kind == "strategy" else list(counts[kind])[:MOST_TAG_NAMES]
        found[f"tags/{kind}"] = Matrix.of((pair for chain in chains for pair in pairwise(chain)), names, names)
    return found


def _successive(samples: Sequence[Sample]) -> Iterator[tuple[Sample, Sample]]:
    """Two replies of a dialogue with no other between them, even one that the run left out."""
    if not any(sample.history for sample in samples):  # a file's own references stand in their order
        latest: dict[str, Sample] = {}
        for sample in samples:
            if earlier := latest.get(sample.dialogue):
                yield earlier, sample
            latest[sample.dialogue] = sample
        return
    by_place = {(sample.dialogue, len(sample.history)): sample for sample in samples}
    for sample in samples:
        place = max((at for at, said in enumerate(sample.history) if said.speaker == "agent"), default=-1)
        if earlier := by_place.get((sample.dialogue, place)):
            yield earlier, sample
