"""CSIM (Zhou et al., 2024): an inner monologue about five communication skills, and then the reply.

The original publishes no code, so the two calls and the examples are ours. `lookahead` follows the CoCT
paper, which describes CSIM as simulating the dialogue's future.
"""

import re
from typing import Literal

from harness import Concept, Context, Label, Reply, Turn, clean_reply, method, option
from harness.methods._fields import mentioned, only_response, read_label
from harness.methods._prompts import SHORT_REASONING, Reasons, chat, form, listed

SKILLS = {
    Label("topic transition", "move to a nearby topic when this one is spent", ["changing topic"]): (
        "This topic is spent, so I will bring up a related one."
    ),
    Label("asking questions", "ask for what is missing or unclear", ["question", "questions", "ask questions"]): (
        "I lack a detail, so I will ask for it."
    ),
    Label("concept guidance", "steer step by step toward a subject"): (
        "I have a subject to reach, so I will link it to their last words."
    ),
    Label("empathy", "show that you understand the feeling"): "They are hurting, so I will say that I understand.",
    Label("summarising", "sum up what has been said", ["summarizing", "summary", "summarize"]): (
        "They have said a lot, so I will gather it up."
    ),
}
NO_SKILL = Label("none")
OFFER = "You have five skills: {}.".format(
    "; ".join(f'{skill} ({skill.definition}, as in "{example}")' for skill, example in SKILLS.items())
)
THINK = (
    f"{listed([*SKILLS, NO_SKILL])}Pick the one option that your next message needs, think how to use it, and confirm "
    f"your choice. {form('Skill name', 'How to use it', 'Final skill')}"
)
IMAGINE = 'Imagine the next two exchanges of this chat, in four lines that start with "Assistant:" and "User:" in turn.'
NOTES = {"monologue": "Your private notes", "lookahead": "The continuation that you imagined"}
SPEAK = "({notes}: {thought})\n\nNow answer the user in your own words, in one or two sentences."

_SKILL = re.compile(r"\bskill(?: name)?\W*?:(.*)", re.IGNORECASE)
_ECHOED_NOTES = re.compile(rf"\((?:{'|'.join(NOTES.values())}):[^)]*\)?", re.IGNORECASE)


class CsimOptions(Reasons):
    variant: Literal["monologue", "lookahead"] = option("monologue", "Think about skills, or imagine what comes next.")


@method("csim", options=CsimOptions, presets=SHORT_REASONING)
async def csim(turn: Turn, ctx: Context) -> Reply:
    """One private call about which skill to use, then one for the reply."""
    is_monologue = ctx.options.variant == "monologue"
    prompt = chat(turn, THINK, OFFER) if is_monologue else chat(turn, IMAGINE)
    prefill = "Skill name:" if is_monologue else "Assistant:"
    thought = (await ctx.generate(prompt, max_tokens=ctx.options.reasoning_tokens, prefill=prefill)).text.strip()
    if not thought.removeprefix(prefill).strip():
        ctx.flag("no_thought")
    skill = _named_skill(thought) if is_monologue else NO_SKILL
    if skill is None:
        ctx.flag("no_skill_named")
    completion = await ctx.generate(chat(turn, SPEAK.format(notes=NOTES[ctx.options.variant], thought=thought)))
    concepts = [Concept(str(skill), "skill")] if skill and skill != NO_SKILL else []
    spoken = only_response(_ECHOED_NOTES.sub("", completion.text), turn)
    return Reply(clean_reply(spoken, list(SKILLS)), concepts=concepts)


def _named_skill(thought: str) -> Label | None:
    """The last skill that the monologue settles on."""
    for line in reversed(_SKILL.findall(thought) or [thought.rpartition("\n")[2]]):
        among_words = mentioned(line, list(SKILLS))
        if skill := read_label(line, [*SKILLS, NO_SKILL]) or (among_words[0] if len(among_words) == 1 else None):
            return skill
    return None
