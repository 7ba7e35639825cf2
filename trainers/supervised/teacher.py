"""Have a teacher answer turns by CoCT. Its answers are kept in the run, so that none is paid for twice."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from harness import Example, Training, Turn, gather, read_json
from harness.methods import coct
from harness.nn import Team

FILE = "teacher.json"
TURNS_PER_SAVE = 256


@dataclass(frozen=True)
class Answer:
    text: str
    tagged: bool
    cut_off: bool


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
            log(step, {"turns": len(chunk), "untagged": sum(not answer.tagged for answer in written)})
            if team.is_main:
                partial = path.with_suffix(".partial")
                partial.write_text(json.dumps({id: asdict(answer) for id, answer in answers.items()}))
                partial.replace(path)
    await training.release("teacher")
    return answers


async def _answer(training: Training, turn: Turn) -> Answer:
    options, seen = training.method_options, training.present(turn, "teacher")
    form = coct.form(seen, options)
    answer = await training.model("teacher", turn.id).fill(coct.prompt(seen, options), form)
    cut_off = answer.completion.stop_reason == "length"
    return Answer(form.write(response=answer.response), bool(answer.response.concepts), cut_off)
