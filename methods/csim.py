"""CSIM (Zhou et al., 2024): an inner monologue about five communication skills, and then the reply.

The original publishes no code, so the two calls and the examples are ours. `lookahead` follows the CoCT
paper, which describes CSIM as simulating the dialogue's future.
"""

import re
from typing import Literal

from harness import Concept, Context, Label, Reply, Turn, method, option
from harness.methods._fields import only_response, read_label
from harness.methods._prompts import RESPOND, SHORT_REASONING, Reasons, chat, form, listed

SKILLS = {
    Label("topic transition", "move to a nearby topic when this one is spent", ["changing topic"]): (
        "We have used up the weather, so I will bring up the weekend."
    ),
    Label("asking questions", "ask for what is missing or unclear", ["question", "questions", "ask questions"]): (
        "They want a book but name no kind, so I will ask."
    ),
    Label("concept guidance", "steer step by step toward a subject"): (
        "I want to reach cooking, so I will link it to their market trip."
    ),
    Label("empathy", "show that you understand the feeling"): "They failed a test, so I will say that it hurts.",
    Label("summarising", "sum up what has been said", ["summarizing", "summary", "summarize"]): (
        "They listed many worries, so I will gather them up."
    ),
}
NO_SKILL = Label("none")
OFFER = "You have five skills: {}.".format(
    "; ".join(f'{skill} ({skill.definition}, thinking "{example}")' for skill, example in SKILLS.items())
)
THINK = (
    f"{listed([*SKILLS, NO_SKILL])}Think in one sentence about whether your next message needs a skill, and how to "
    f"use it. Then pick one option. {form('Thought', 'Skill')}"
)
IMAGINE = 'Imagine the next two exchanges of this chat, in four lines that start with "Assistant:" and "User:" in turn.'
SPEAK = {
    "monologue": f"You thought this in private:\n{{thought}}\n\nAct on it. {RESPOND}",
    "lookahead": f"You imagined this continuation:\n{{thought}}\n\nKeep it in mind. {RESPOND}",
}

_SKILL = re.compile(r"\bskill\W*?:(.*)", re.IGNORECASE)


class CsimOptions(Reasons):
    variant: Literal["monologue", "lookahead"] = option("monologue", "Think about skills, or imagine what comes next.")


@method("csim", options=CsimOptions, presets=SHORT_REASONING)
async def csim(turn: Turn, ctx: Context) -> Reply:
    """One private call about which skill to use, then one for the reply."""
    is_monologue = ctx.options.variant == "monologue"
    prompt, prefill = (chat(turn, THINK, OFFER), "Thought:") if is_monologue else (chat(turn, IMAGINE), "Assistant:")
    thought = (await ctx.generate(prompt, max_tokens=ctx.options.reasoning_tokens, prefill=prefill)).text.strip()
    if not thought.removeprefix(prefill).strip():
        ctx.flag("no_thought")
    skill = _named_skill(thought) if is_monologue else NO_SKILL
    if skill is None:
        ctx.flag("no_skill_named")
    completion = await ctx.generate(chat(turn, SPEAK[ctx.options.variant].format(thought=thought)))
    concepts = [Concept(str(skill), "skill")] if skill and skill != NO_SKILL else []
    return Reply(only_response(completion.text, turn), concepts=concepts)


def _named_skill(thought: str) -> Label | None:
    named = _SKILL.findall(thought) or [thought.rpartition("\n")[2]]
    return read_label(named[-1], [*SKILLS, NO_SKILL])
