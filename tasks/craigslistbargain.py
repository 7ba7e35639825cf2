"""CraigslistBargain (He et al., 2018), as the cases that PPDPP chose (Deng et al., 2024). The agent is the buyer."""

import math
from pathlib import Path
from typing import Any

from harness import Corpus, Dialogue, Label, Source, Speaker, Utterance, derive_seed, task
from harness.tasks._files import parse_json, read_file, reading, tidy
from harness.tasks._goals import under_a_protocol

COMMIT = "f44dccdd43f335e5e5f372ab556cfd9f182f9c55"
URL = f"https://raw.githubusercontent.com/dengyang17/PPDPP/{COMMIT}/data"
FILES = {
    "validation": ("cb-valid.txt", "693dd19059290dd2e4ae5e12aa03a91655f8fc8dd4f373d84c51d1cb15309a4a"),
    "test": ("cb-test.txt", "6b6c71dadd51cbc073e8b77c11d921e354093c92beadb7eec808fd81bbe6bdbd"),
}
TRAINING_FILE, TRAINING_BLOB = "cb-train.txt", "86adca598065afce5891a75fc1f664490f57381a"
CASES = 188

SPEAKERS: dict[str, Speaker] = {"usr": "user", "sys": "agent"}
ACTS = (
    Label("greet", "say hello or make small talk"),
    Label("inquire", "ask about the item, its condition or its price"),
    Label("inform", "give a detail that bears on the sale"),
    Label("propose", "name the first price of your own"),
    Label("counter", "answer their price with another"),
    Label("counter-noprice", "press for a lower price without naming one"),
    Label("confirm", "ask whether you have understood something correctly"),
    Label("affirm", "answer their question with yes"),
    Label("deny", "answer their question with no"),
    Label("agree", "accept their price"),
    Label("disagree", "turn their price down"),
)
PERSONA = "You are a buyer, and are bargaining with the user over something that they sell."
GOAL = "Buy the {item} as cheaply as you can. Your target price is ${target_price}. The listing begins: {shown}"
PRESETS: dict[str, dict[str, object]] = {"": {"task.protocol": "ppdpp"}, **under_a_protocol("bargaining")}


@task("craigslistbargain", presets=PRESETS)
def craigslistbargain(source: Source) -> Corpus:
    """Bargaining over Craigslist listings with eleven acts. By default its 188 test cases are played as the buyer."""
    paths = {split: source.file(name, f"{URL}/{name}", sha256) for split, (name, sha256) in FILES.items()}
    # Evaluation needs no training file, so a folder of the user's may lack it.
    if source.local(TRAINING_FILE) or source.fetching or not source.data_dir:
        paths["train"] = source.file(TRAINING_FILE, f"{URL}/{TRAINING_FILE}", git_blob=TRAINING_BLOB)
    splits = {split: _read(path, split) for split, path in paths.items()}
    unlike = [f"{len(splits[split])} {split} cases" for split in FILES if len(splits[split]) != CASES]
    lacks = [] if "train" in splits else [f"This copy has no {TRAINING_FILE}. `harness data fetch` adds it."]
    return Corpus(
        splits,
        ACTS,
        persona=PERSONA,
        release=f"PPDPP's cases at {COMMIT[:7]}",
        licence="None stated",
        citation="He He, Derek Chen, Anusha Balakrishnan and Percy Liang. Decoupling Strategy and Generation in "
        "Negotiation Dialogues. EMNLP 2018. Written by their crowd workers. The cases were chosen by Yang Deng et al., "
        "ICLR 2024.",
        caveat=f"This copy has {' and '.join(unlike)}, where PPDPP has {CASES}." if unlike else "",
        notes=(
            "Several cases may share a listing, so intervals resample listings.",
            "The validation and test cases both come from the corpus's validation split, and some share a listing.",
            *lacks,
        ),
        clusters={each.id: _listing(each) for cases in splits.values() for each in cases},
    )


def _read(path: Path, split: str) -> list[Dialogue]:
    url = f"{URL}/{path.name}"
    with reading(path, "CraigslistBargain", url):
        if not (lines := [line for line in read_file(path).splitlines() if line.strip()]):
            raise ValueError("it is empty")
    cases = []
    for position, line in enumerate(lines):
        with reading(path, "CraigslistBargain", url, f"case {position}"):
            cases.append(_case(f"{split}-{position}", parse_json(line)))
    return cases


def _case(id: str, raw: Any) -> Dialogue:
    private = {
        "item": tidy(raw["item_name"]),
        "listing": tidy(raw["seller_item_description"]),
        "list_price": _price(raw["seller_price"]),
        "target_price": _price(raw["buyer_price"]),
    }
    said = [(SPEAKERS[each["speaker"]], tidy(each["text"]), each.get("strategy")) for each in raw["dialog"]]
    if unknown := {act for _, _, act in said} - {None, *ACTS}:
        raise ValueError(f"unknown act '{unknown.pop()}'")
    goal = GOAL.format(**private, shown=tidy(raw["buyer_item_description"]))
    return Dialogue(id, tuple(Utterance(*each) for each in said if each[1]), goal=goal, private=private)


def _price(value: Any) -> float:
    if not 0 <= (price := float(value)) < math.inf:
        raise ValueError(f"a price is {value}")
    return int(price) if price.is_integer() else price


def _listing(case: Dialogue) -> str:
    """The files give a listing no id."""
    return f"listing-{derive_seed(case.private['listing'], case.private['list_price']):08x}"
