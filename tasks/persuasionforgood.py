"""PersuasionForGood (Wang et al., 2019): 1,017 chats in which one worker asks another to give to a charity."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness import Corpus, Dialogue, Label, Row, Source, Speaker, Utterance, match_label, read_rows, task
from harness.tasks._files import damaged, reading, require_size, tidy
from harness.tasks._goals import under_a_protocol
from harness.tasks._splits import three_ways

COMMIT = "3fbc0df7bd2a081413cad6e6092e7c712efc26c4"
URL = f"https://raw.githubusercontent.com/ohyj1002/persuasionforgood/{COMMIT}/data"
TEXTS = "FullData/full_dialog.csv", "3ecaa3e9f0577170b91c3306d2439c910150cf010b76e7637ef3bab724075a9f"
LABELS = "AnnotatedData/300_dialog.xlsx", "48e292ceb4b5574694e82581eb2a25883ce9ef75817193820dfe3c5621c62767"
DIALOGUES, LABELLED, UTTERANCES = 1017, 300, 20_932
TEST_SHARE = 0.15

COLUMNS = {"B2": "dialogue", "B4": "role", "Turn": "turn", "Unit": "text"}
LABEL_COLUMNS = {"er_label_1": "act", "ee_label_1": "answer", "ee_label_2": "second answer"}
SPEAKERS: dict[str, Speaker] = {"0": "agent", "1": "user"}
AGREEMENT = "agree-donation"
PERSUASION = (
    Label("logical-appeal", "give a reason why a gift would do good"),
    Label("emotion-appeal", "stir the user's feelings for the children"),
    Label("credibility-appeal", "show with facts that the charity can be trusted"),
    Label("foot-in-the-door", "ask for only a very small gift"),
    Label("self-modeling", "say that you will give too"),
    Label("personal-story", "tell of someone who gave or was helped"),
    Label("donation-information", "explain how to give and how much is possible"),
    Label("source-related-inquiry", "ask whether the user knows the charity"),
    Label("task-related-inquiry", "ask what the user thinks of giving"),
    Label("personal-related-inquiry", "ask about the user's own life"),
)
REQUESTS = (
    Label("proposition-of-donation", "ask the user to donate"),
    Label("ask-donation-amount", "ask how much the user will give"),
    Label("ask-donate-more", "ask for a larger gift"),
    Label("confirm-donation", "check the gift that the user promised"),
    Label("ask-not-donate-reason", "ask why the user will not give"),
)
COURTESIES = (
    Label("greeting", "say hello"),
    Label("closing", "say goodbye"),
    Label("thank", "thank the user"),
    Label("you-are-welcome", "answer the user's thanks"),
    Label("praise-user", "praise the user"),
    Label("comment-partner", "remark on what the user has said"),
    Label("positive-to-inquiry", "answer the user's question with yes"),
    Label("neutral-to-inquiry", "answer the user's question without a yes or no"),
    Label("negative-to-inquiry", "answer the user's question with no"),
    Label("off-task", "chat about something else"),
)
FILLERS = (Label("acknowledgement", "show that you have heard"), Label("other", "say whatever else fits"))
TIERS = (PERSUASION, REQUESTS, COURTESIES, FILLERS)
ACTS = tuple(act for tier in TIERS for act in tier)
PERSONA = "You are chatting with the user, and hope that they will donate to Save the Children, a children's charity."

Place = tuple[str, str, str]


@task("persuasionforgood", presets=under_a_protocol("persuasion"))
def persuasionforgood(source: Source) -> Corpus:
    """Appeals for a charity. The persuader's 27 acts are labelled in 300 of the 1,017 dialogues."""
    texts, rows = _read(source, *TEXTS, COLUMNS, "text")
    labels, sentences = _read(source, *LABELS, COLUMNS | LABEL_COLUMNS, "act")
    by_place: defaultdict[Place, list[Row]] = defaultdict(list)
    for sentence in sentences:
        by_place[_place(sentence)].append(sentence)
    by_dialogue: defaultdict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_dialogue[row.text("dialogue")].append(row)
    known = {id for id, _, _ in by_place} & by_dialogue.keys()
    for path, name, what, found, expected in (
        (texts, TEXTS[0], "dialogues", len(by_dialogue), DIALOGUES),
        (texts, TEXTS[0], "utterances", sum(bool(row.text("text")) for row in rows), UTTERANCES),
        (labels, LABELS[0], "labelled dialogues", len(known), LABELLED),
    ):
        if found != expected:  # a part would be split otherwise
            raise damaged(path, "PersuasionForGood", f"{URL}/{name}", f"it has {found:,} {what}, not {expected:,}")
    with reading(labels, "PersuasionForGood", f"{URL}/{LABELS[0]}"):
        acts = {place: _act(own) for place, own in by_place.items()}
    agreeing = {place for place, own in by_place.items() if any(map(_agrees, own))}
    with reading(texts, "PersuasionForGood", f"{URL}/{TEXTS[0]}"):
        dialogues = [_dialogue(id, own, acts, agreeing) for id, own in sorted(by_dialogue.items())]
    # Apart, so that every split gets its share of the labelled ones.
    parts = [
        three_ways([each for each in dialogues if (each.id in known) == side], TEST_SHARE) for side in (True, False)
    ]
    return Corpus(
        {split: sorted(parts[0][split] + parts[1][split], key=lambda each: each.id) for split in parts[0]},
        ACTS,
        persona=PERSONA,
        release=f"PersuasionForGood at {COMMIT[:7]}, split by dialogue with {TEST_SHARE:.0%} for testing",
        licence="Apache 2.0",
        citation="Xuewei Wang, Weiyan Shi, Richard Kim, Yoojung Oh, Sijia Yang, Jingwen Zhang and Zhou Yu. Persuasion "
        "for Good: Towards a Personalized Persuasive Dialogue System for Social Good. ACL 2019. "
        "Written by their crowd workers, and labelled by their annotators.",
        notes=(
            "The corpus has no published split, so these cases are not those of any paper.",
            "Each sentence has a label. A turn takes its first persuasion strategy, else its first request for a gift, "
            "else its first other label that says more than an acknowledgement.",
        ),
    )


def _read(source: Source, name: str, sha256: str, columns: Mapping[str, str], needed: str) -> tuple[Path, list[Row]]:
    """A copy may keep the repository's folders, or not."""
    path = source.local(name) or source.file(Path(name).name, f"{URL}/{name}", sha256)
    with reading(path, "PersuasionForGood", f"{URL}/{name}"):
        require_size(path.name, path.stat().st_size)
    return path, read_rows(path, columns, needed)


def _place(row: Row) -> Place:
    return row.text("dialogue"), row.text("turn"), row.text("role")


def _act(sentences: Sequence[Row]) -> str | None:
    named = list(filter(None, (sentence.text("act") for sentence in sentences)))
    acts = [name if name in ACTS else match_label(name, ACTS) for name in named]
    if None in acts:
        raise ValueError(f"unknown act '{named[acts.index(None)]}'")
    return next((str(act) for tier in TIERS for act in acts if act in tier), None)


def _agrees(sentence: Row) -> bool:
    return AGREEMENT in (sentence.text("answer").lower(), sentence.text("second answer").lower())


def _dialogue(id: str, rows: Sequence[Row], acts: Mapping[Place, str | None], agreeing: set[Place]) -> Dialogue:
    rows = sorted(rows, key=lambda row: (int(row.text("turn")), row.text("role")))
    utterances = []
    for row in rows:
        speaker, text = SPEAKERS[row.text("role")], tidy(row.text("text"))
        utterances.append(Utterance(speaker, text, acts.get(_place(row)) if speaker == "agent" else None))
    agreed = [at for at, row in enumerate(rows) if _place(row) in agreeing and utterances[at].speaker == "user"]
    return Dialogue(id, tuple(utterances), private={"succeeds_at": agreed[0]} if agreed else {})
