"""Have a chat model fill in a rubric's form for one reply."""

from dataclasses import dataclass

from harness.core.forms.form import Form
from harness.core.hashing import digest
from harness.core.records import Message, Turn
from harness.engine.context import Model
from harness.judges.material import defused, defused_turn

QUESTION = "{transcript}\n\nThe assistant's next reply:\n<reply>\n{response}\n</reply>"
VERDICT_TOKENS = 128


@dataclass(frozen=True)
class Rubric:
    instructions: str
    form: Form
    extra_tokens: int = 0
    """What its instructions take beyond the room that fitting a history leaves for them."""

    def signature(self, probabilities: bool) -> str:
        """Grades that were asked for in other words, or read in another way, are another metric."""
        return prompt_signature(self.form, self.instructions, QUESTION) + ("|grades:expected" if probabilities else "")

    async def grade(
        self, judge: Model, turn: Turn, response: str, probabilities: bool, remark: str = ""
    ) -> dict[str, float] | None:
        """Every grade, or None if one is lacking. With `probabilities`, each is its expected value."""
        fitted = judge.fit(defused_turn(turn, self.form), VERDICT_TOKENS + self.extra_tokens)
        question = QUESTION.format(transcript=fitted.transcript(), response=defused(response, self.form)) + remark
        messages = [Message(role="system", content=self.instructions), Message(role="user", content=question)]
        answer = await judge.fill(
            messages, self.form, temperature=0, max_tokens=VERDICT_TOKENS, lenient=True, probabilities=probabilities
        )
        if answer.missing or answer.completion.truncated:  # a judge whose prompt was cut may not have seen the reply
            return None
        if probabilities and answer.probabilities.keys() != answer.values.keys():  # the two readings must not mix
            return None
        return {name: grade for name in answer.values if (grade := answer.expected(name)) is not None}


def prompt_signature(form: Form, *texts: str) -> str:
    """The part of a signature that changes with a judge's words, or with those that ask for its form."""
    return f"prompt:{digest([texts, form.ask([], is_unaided=True)])[:8]}"
