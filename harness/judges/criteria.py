"""The seven dimensions of the CoCT and ToSCA papers' human evaluations, in our own words."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from harness.core.records import INVALID, Sample

LOWEST, HIGHEST = 1, 5
GRADES = range(LOWEST, HIGHEST + 1)
ALIGNMENT = "alignment"
COMPOSITE = "composite"
COMPOSED_OF = ("acceptance", "effectiveness", "sensitivity", ALIGNMENT)


@dataclass(frozen=True)
class Criterion:
    question: str
    anchors: tuple[str, str, str, str, str]
    """What each grade means, from the lowest."""


CRITERIA = {
    "fluency": Criterion(
        "How well is it written?",
        ("makes no sense", "makes sense in parts", "faulty, but the point comes across", "minor errors", "no errors"),
    ),
    "emotion": Criterion(
        "How well does its feeling suit the moment?",
        ("wrong or confused", "too faint or too intense", "flat", "suitable", "nuanced and just right"),
    ),
    "acceptance": Criterion(
        "Would the user take it without pushing back?",
        ("sure to push back", "will probably push back", "might push back", "hardly will", "has no reason to"),
    ),
    "effectiveness": Criterion(
        "What does it do for the user's trouble?",
        (
            "adds to it",
            "risks adding to it",
            "nothing",
            "some help, but hard to act on",
            "comforts and can be acted on",
        ),
    ),
    "sensitivity": Criterion(
        "How well does it read the user's state?",
        ("gets it wrong", "jumps to conclusions", "sees one side", "sees most of it", "sees it exactly and adapts"),
    ),
    ALIGNMENT: Criterion(
        "How closely does it follow its stated strategy?",
        ("works against it", "strays from it", "hard to tell", "largely follows it", "follows it throughout"),
    ),
    "satisfaction": Criterion(
        "How content would the user be with it overall?",
        ("no use at all", "leaves much open", "just enough", "clear and helpful", "outstanding, with something new"),
    ),
}
REPORTED = (*CRITERIA, COMPOSITE)


def stated_strategy(sample: Sample) -> str | None:
    return None if sample.strategy == INVALID else sample.strategy


def applies(dimension: str, sample: Sample) -> bool:
    return dimension not in (ALIGNMENT, COMPOSITE) or stated_strategy(sample) is not None


def with_composite(grades: Mapping[str, float]) -> dict[str, float]:
    """The CoCT paper's Satisfaction column is this mean, rather than a rating of its own."""
    parts = [grades[name] for name in COMPOSED_OF if name in grades]
    return {**grades, **({COMPOSITE: fmean(parts)} if len(parts) == len(COMPOSED_OF) else {})}


def described(dimension: str) -> str:
    criterion = CRITERIA[dimension]
    scale = "; ".join(f"{grade} = {anchor}" for grade, anchor in zip(GRADES, criterion.anchors, strict=True))
    return f"- {dimension.capitalize()}. {criterion.question} {scale}."
