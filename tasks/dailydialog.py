"""DailyDialog (Li et al., 2017): 13,118 everyday conversations, with an act and an emotion on every turn."""

import re
from collections.abc import Sequence
from itertools import count

from harness import Corpus, Dialogue, Label, Source, TaskOptions, Utterance, option, task
from harness.tasks._files import read_file, reading, unzip
from harness.tasks._splits import size_caveats
from harness.tasks._topics import TOPICS

ARCHIVE = "I17-1099.Datasets.zip"
URL = f"https://aclanthology.org/attachments/{ARCHIVE}"
SHA256 = "2de93416a95060057d8b95ef9e2ab9b17a317906f1e352414001a1887f081193"
UTTERANCES = {"train": 87_171, "validation": 8_069, "test": 7_740}

# In the order of the corpus's numbers: acts count from 1 and emotions from 0.
STRATEGIES = (
    Label("inform", "state a fact or an opinion, or answer a question", ["informing", "information"]),
    Label("question", "ask for information", ["questions", "ask"]),
    Label("directive", "request, instruct, suggest or offer something", ["directives"]),
    Label("commissive", "accept or refuse a request, a suggestion or an offer", ["commissives"]),
)
EMOTIONS = (
    Label("neutral", aliases=["no emotion", "none"]),
    Label("anger", aliases=["angry"]),
    Label("disgust", aliases=["disgusted"]),
    Label("fear", aliases=["afraid", "fearful", "scared"]),
    Label("happiness", aliases=["happy"]),
    Label("sadness", aliases=["sad"]),
    Label("surprise", aliases=["surprised"]),
)
ACT_NUMBERS = {str(number): str(label) for number, label in enumerate(STRATEGIES, 1)}
EMOTION_NUMBERS = {str(number): str(label) for number, label in enumerate(EMOTIONS)}

_CONTRACTION = re.compile(r"(?<=\w) [’'‘] (s|t|m|d|ll|ve|re|clock|(?<=[Mm]a . )am)\b", re.IGNORECASE)
_JOINED = re.compile(r" (?=[.,!?;:%)”])|(?<=[$£(“]) ")
_RUN_ON = re.compile(r"(?<=[a-z]{2}[.!?])(?=[A-Z])")
_QUOTATION = re.compile(r'" ([^"]+?) "')


class DailyDialogOptions(TaskOptions):
    raw_text: bool = option(False, "Keep the corpus's spaced punctuation and split apostrophes.")


@task("dailydialog", options=DailyDialogOptions)
def dailydialog(source: Source) -> Corpus:
    """Everyday conversations with four dialogue acts. The second speaker is the agent."""
    splits = {split: _read_split(source, split) for split in UTTERANCES}
    unlabelled = [each.id for part in splits.values() for each in part if not each.utterances[0].strategy]
    misaligned = f"The labels of {', '.join(unlabelled)} do not line up with the turns, and are left out."
    return Corpus(
        splits,
        STRATEGIES,
        EMOTIONS,
        TOPICS,
        persona="You are one of two people in an everyday conversation.",
        release="the ACL Anthology's archive, in the authors' split",
        licence="CC BY-NC-SA 4.0",
        citation="Yanran Li, Hui Su, Xiaoyu Shen, Wenjie Li, Ziqiang Cao and Shuzi Niu. DailyDialog: A Manually "
        "Labelled Multi-turn Dialogue Dataset. IJCNLP 2017. Labelled by their annotators.",
        caveat=" ".join(size_caveats(splits, UTTERANCES)),
        notes=(misaligned,) if unlabelled else (),
    )


def natural(text: str) -> str:
    """Undo the corpus's tokenising, so that models and metrics see text as people write it."""
    text = _CONTRACTION.sub(lambda found: f"'{found[1].lower()}", " ".join(text.split()))
    return _RUN_ON.sub(" ", _JOINED.sub("", _QUOTATION.sub(r'"\1"', text).replace("s ’ ", "s' ")))


def _read_split(source: Source, split: str) -> list[Dialogue]:
    """From the unpacked files, the split's own zip, or the published archive that holds those zips."""
    names = [f"{split}/dialogues_{kind}{split}.txt" for kind in ("", "act_", "emotion_")]
    unpacked = [path for name in names if (path := source.local(name))]
    own_zip = source.local(f"{split}.zip")
    origin = unpacked[0].parent if len(unpacked) == len(names) else own_zip or source.file(ARCHIVE, URL, SHA256)
    with reading(origin, "DailyDialog", URL):
        if origin.is_dir():
            contents = list(map(read_file, unpacked))
        else:
            packed = read_file(origin) if own_zip else unzip(read_file(origin), f"EMNLP_dataset/{split}.zip")
            contents = [unzip(packed, name) for name in names]
        texts, acts, emotions = (content.decode("utf-8-sig").strip().split("\n") for content in contents)
        if not len(texts) == len(acts) == len(emotions):
            raise ValueError(f"its {split} files have {len(texts)}, {len(acts)} and {len(emotions)} lines")
        return [
            _dialogue(f"{split}-{line}", text, act.split(), emotion.split(), source.options.raw_text)
            for line, text, act, emotion in zip(count(), texts, acts, emotions)
        ]


def _dialogue(id: str, line: str, acts: Sequence[str], emotions: Sequence[str], raw: bool) -> Dialogue:
    texts = [text.strip() if raw else natural(text) for text in line.split("__eou__") if text.strip()]
    if not texts:
        raise ValueError(f"dialogue {id} is empty")
    aligned = len(texts) == len(acts) == len(emotions)  # otherwise nothing says which turn lost its label
    utterances = (
        Utterance(
            "agent" if at % 2 else "user",
            text,
            ACT_NUMBERS[acts[at]] if aligned else None,
            EMOTION_NUMBERS[emotions[at]] if aligned else None,
        )
        for at, text in enumerate(texts)
    )
    return Dialogue(id, tuple(utterances))
