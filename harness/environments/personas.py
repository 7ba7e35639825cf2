"""What makes one simulated user differ from the next."""

from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import DataError, unknown
from harness.core.settings import NAMED_PERSONAS
from harness.data.reading.tables import read_rows

# The two dimensions are those of TRIP (Zhang et al., 2024). The sentences are model-written.
TRAITS = {
    "openness": "You are curious, and new ideas draw you in.",
    "conscientiousness": "You are careful and orderly, and you keep to your plans.",
    "extraversion": "You are lively and talkative, and you like company.",
    "agreeableness": "You are warm and trusting, and you dislike a quarrel.",
    "neuroticism": "You worry easily, and your moods shift quickly.",
}
STYLES = {
    "directive": "You decide fast, and want plain facts.",
    "analytical": "You decide slowly, once you have weighed the evidence.",
    "conceptual": "You decide by the big picture and the long run.",
    "behavioural": "You decide by how people will feel.",
}
RESISTANCE = (
    "You are hard to sway. Unless you are given a good reason, you ask where a claim comes from, argue back, "
    "put the matter off, or refuse."
)
COLUMNS = {
    **dict.fromkeys(("name", "persona", "id", "label"), "name"),
    **dict.fromkeys(("description", "text", "prompt"), "description"),
}
MOST_PERSONAS = 100
LONGEST_NAME = 40
LONGEST_DESCRIPTION = 2000


@dataclass(frozen=True)
class Persona:
    names: tuple[str, ...]
    """The groups under which its conversations are reported."""
    description: str
    """What the model that plays it is told."""


def personas_of(setting: str) -> list[Persona]:
    """Those that `simulator.persona` stands for, in the order in which cases get them. The plain user has none."""
    if setting not in NAMED_PERSONAS:
        return _read(setting)
    if setting == "plain":
        return []
    traits, styles = list(TRAITS), list(STYLES)
    # Five and four have no common factor, so stepping through both together meets every pair.
    pairs = [(traits[at % len(traits)], styles[at % len(styles)]) for at in range(len(traits) * len(styles))]
    manner = f" {RESISTANCE}" if setting == "resistant" else ""
    return [Persona((trait, style), f"{TRAITS[trait]} {STYLES[style]}{manner}") for trait, style in pairs]


def _read(setting: str) -> list[Persona]:
    path = Path(setting).expanduser()
    if not path.is_file():
        raise unknown("persona", setting, NAMED_PERSONAS, "There is no such file either.")
    rows = read_rows(path, COLUMNS, "description")
    if not 0 < len(rows) <= MOST_PERSONAS:
        raise DataError(f"{path} has {len(rows):,} personas. Give from 1 to {MOST_PERSONAS}, a row for each.")
    personas: dict[str, Persona] = {}
    for row in rows:
        name, description = " ".join(row.text("name").split()), " ".join(row.text("description").split())
        if not 0 < len(name) <= LONGEST_NAME:
            raise DataError(f"{row.place}: a persona needs a name of at most {LONGEST_NAME} characters.")
        if not 0 < len(description) <= LONGEST_DESCRIPTION:
            raise DataError(
                f"{row.place}: a persona needs a description, of at most {LONGEST_DESCRIPTION:,} characters."
            )
        if name.casefold() in personas:
            raise DataError(f"{row.place}: an earlier persona is also called '{name}'. Rename one.")
        personas[name.casefold()] = Persona((name,), description)
    return list(personas.values())
