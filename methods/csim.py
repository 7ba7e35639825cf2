"""CSIM (Zhou et al., 2024): an inner monologue about five communication skills, and then the reply.

The original publishes no code, so the two calls and the examples are ours. `lookahead` follows the CoCT
paper, which describes CSIM as simulating the dialogue's future.
"""

from typing import Literal

from harness import Concept, Context, Label, OneOf, Reply, Text, Turn, method, option
from harness.methods._prompts import RESPONSE, SHORT_REASONING, Reasons, aside, chat, shuffled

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
OFFER = "You have five skills: {skills}."
THINK = "Think whether your next message needs one of your skills, and how to use it."
IMAGINE = "Imagine the next two exchanges of this chat."
FUTURE = {
    f"line_{number}": Text(heading=heading)
    for number, heading in enumerate(["You say", "The user answers", "Then you say", "Then the user answers"], 1)
}
USE = "Use {skill}. "
NOTES = {"monologue": "Your private notes", "lookahead": "The continuation that you imagined"}
SPEAK = '{use}{notes}: "{thought}"'


class CsimOptions(Reasons):
    variant: Literal["monologue", "lookahead"] = option("monologue", "Think about skills, or imagine what comes next.")


@method("csim", options=CsimOptions, presets=SHORT_REASONING)
async def csim(turn: Turn, ctx: Context) -> Reply:
    """One private call about which skill to use, then one for the reply."""
    variant, limit, concepts = ctx.options.variant, ctx.options.reasoning_tokens, []
    if variant == "monologue":
        notes = await ctx.fill(
            chat(turn, THINK, _offer(turn)), thought=Text(), skill=OneOf([*SKILLS, NO_SKILL]), max_tokens=limit
        )
        concepts = [Concept(str(notes.skill), "skill")] if notes.skill in SKILLS else []
        thought = notes.thought
    else:
        notes = await ctx.fill(chat(turn, IMAGINE), max_tokens=limit, **FUTURE)
        thought = " ".join(f"{line.heading}: {notes.values[name]}" for name, line in FUTURE.items())
    use = "".join(USE.format(skill=each.name) for each in concepts)
    answer = await ctx.fill(aside(turn, SPEAK.format(use=use, notes=NOTES[variant], thought=thought)), RESPONSE)
    return Reply(answer.response, concepts=concepts)


def _offer(turn: Turn) -> str:
    skills = (f'{skill} ({skill.definition}, as in "{SKILLS[skill]}")' for skill in shuffled(list(SKILLS), turn))
    return OFFER.format(skills="; ".join(skills))
