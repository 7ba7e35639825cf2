"""Have a teacher answer turns by CoCT. Its answers are kept in the run, so that none is paid for twice."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

from harness import Concept, Example, Tagged, Training, Turn, gather, read_json
from harness.methods import coct
from harness.nn import Team

FILE = "teacher.json"
TURNS_PER_SAVE = 256
FINISHED_SENTENCES = re.compile(r".*(?:[.!?](?!\S)|[\u3002\uff01\uff1f])", re.DOTALL)


@dataclass(frozen=True)
class Answer:
    text: str
    """What the teacher wrote."""
    spans: list[dict[str, str]]
    """The concepts to teach. An answer that is not sound has none."""
    cut_off: bool

    @property
    def tagged(self) -> Tagged:
        concepts = tuple(Concept(**span) for span in self.spans)
        return Tagged(" ".join(concept.text for concept in concepts), concepts)


async def ask_teacher(training: Training, examples: Sequence[Example]) -> dict[str, Answer]:
    """The answers by turn id."""
    team, path = Team(), training.checkpoint.parent / FILE
    stored = next(read_json(path))[1] if path.exists() else {}
    answers = {id: Answer(**fields) for id, fields in stored.items()}
    team.wait()
    turns = [example.turn for example in examples]
    chunks = [turns[start : start + TURNS_PER_SAVE] for start in range(0, len(turns), TURNS_PER_SAVE)]
    done = sum(chunk[0].id in answers for chunk in chunks)
    with training.steps(len(chunks), done, phase="teacher") as log:
        for step, chunk in enumerate(chunks[done:], done + 1):
            written = team.gather(await gather(_answer(training, turn) for turn in team.share(chunk)))
            answers.update(zip((turn.id for turn in chunk), written, strict=True))
            unsound, cut_off = sum(not each.spans for each in written), sum(each.cut_off for each in written)
            log(step, {"turns": len(chunk), "unsound": unsound, "cut_off": cut_off})
            if team.is_main:
                partial = path.with_suffix(".partial")
                partial.write_text(json.dumps({id: asdict(answer) for id, answer in answers.items()}))
                partial.replace(path)
    await training.release("teacher")
    return answers


async def _answer(training: Training, turn: Turn) -> Answer:
    options, teacher = training.method_options, training.model("teacher", turn.id)
    seen = teacher.fit(training.present(turn, "teacher"))  # which tells its reader the turn
    answer = await teacher.fill(coct.prompt(seen, options), coct.form(seen, options))
    # A grammar may end any span, and the token limit only the last.
    is_any_cut, is_last_cut = "cut_off" in answer.remarks, answer.completion.stop_reason == "length"
    written = _with_words(answer.response.concepts) if answer.is_sound else []
    spans: dict[str, Concept] = {}  # by their words, since a student that is taught a repeated span learns to loop
    for number, span in enumerate(written, 1):
        if is_any_cut or (is_last_cut and number == len(written)):
            span = replace(span, text=finished[0] if (finished := FINISHED_SENTENCES.match(span.text)) else "")
        if span.text:
            spans.setdefault(span.text, span)
    return Answer(answer.completion.text, list(map(asdict, spans.values())), is_any_cut or is_last_cut)


def _with_words(concepts: Sequence[Concept]) -> list[Concept]:
    """A form's span has one tag. Of several tags in a row, the first strategy gets the words, or else the last tag."""
    spans, row = [], []
    for concept in concepts:
        row.append(concept)
        if concept.text:
            spans.append(replace(next((each for each in row if each.type == "strategy"), concept), text=concept.text))
            row = []
    return spans
