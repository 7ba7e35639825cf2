"""GDP-Zero (Yu et al., 2023): open-loop Monte Carlo tree search over acts, in which models imagine both speakers.

A node is a sequence of acts. The same acts can lead to different words, so it keeps a few sampled transcripts.
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from statistics import fmean

from harness import (
    Answer,
    Context,
    Form,
    Label,
    Message,
    OneOf,
    Options,
    Reply,
    Role,
    Speech,
    Turn,
    Utterance,
    gather,
    method,
    option,
)
from harness.methods._planning import act_field, require_acts
from harness.methods._prompts import shuffle_strategies
from harness.methods.proactive import choice_prompt
from harness.rl import reply_prompt

IMAGINED = "imagined_user"
PLAY = (
    'You are a person chatting with an assistant, who was told this: "{persona}" '
    "You are the one whom it calls the user. Speak only for yourself, in one short sentence."
)
REACT = "(Step out of the chat for a moment. Where do you now stand on what the assistant is trying to achieve?)"
REACTIONS = {"opposed": -1.0, "doubtful": -0.5, "neutral": 0.0, "warming": 0.5, "convinced": 1.0}
WON = max(REACTIONS.values())
REACTION = Form(stance=OneOf(list(REACTIONS), ordered=True))


class GdpZeroOptions(Options):
    simulations: int = option(10, "Descents through the tree before each reply.", ge=1)
    transcripts: int = option(3, "The most sampled transcripts that a node keeps.", ge=1)
    prior_samples: int = option(15, "Sampled acts behind a node's prior.", ge=0)
    reactions: int = option(10, "Sampled user reactions behind a transcript's value.", ge=1)
    exploration: float = option(1.0, "The weight of the prior against Q.", ge=0)
    initial_q: float = option(0.25, "The Q of an act that was never tried.", ge=-1, le=1)
    temperature: float = option(1.0, "Replaces decoding.temperature, since the samples must vary.", gt=0)


@dataclass
class Transcript:
    turn: Turn
    reply: Answer | None = None
    """The agent's last words in it. The root has none."""
    reaction: float | None = None
    """The imagined user's mean reaction, if one could be read."""
    returns: list[float] = field(default_factory=list)
    """Of the simulations that went through it."""


@dataclass
class Node:
    transcripts: list[Transcript] = field(default_factory=list)
    visits: int = 0
    returns: list[float] = field(default_factory=list)
    prior: dict[Label, float] = field(default_factory=dict)
    children: dict[Label, "Node"] = field(default_factory=dict)

    def q(self, initial: float) -> float:
        return fmean(self.returns) if self.returns else initial


@method(
    "gdp-zero",
    options=GdpZeroOptions,
    roles={IMAGINED: Role("Plays the user in the agent's own search.", default="responder")},
    setup=require_acts,
)
async def gdp_zero(turn: Turn, ctx: Context) -> Reply:
    """A tree search over strategies against an imagined user, with a few hundred calls a turn."""
    root, initial = Node(), ctx.options.initial_q
    for _ in range(ctx.options.simulations):
        await _simulate(root, Transcript(turn), ctx)
    if not any(child.returns for child in root.children.values()):
        ctx.flag("no_reactions")  # so the prior alone chose
    act = max(root.children, key=lambda act: (root.children[act].visits, root.children[act].q(initial)))
    best = max(root.children[act].transcripts, key=_merit).reply
    assert best is not None
    for fault in best.faults:
        ctx.flag(fault)
    return Reply(best.response, act)


async def _simulate(node: Node, transcript: Transcript, ctx: Context) -> float | None:
    """Go down to a node that is new, and carry its value back up."""
    options: GdpZeroOptions = ctx.options
    node.prior = node.prior or await _prior(transcript.turn, ctx)
    child = node.children.setdefault(act := _select(node, options), Node())
    if len(child.transcripts) < options.transcripts:
        child.transcripts.append(await _imagine(transcript.turn, act, ctx))
    following = child.transcripts[child.visits % options.transcripts]
    # A node is a leaf on its first visit, and for as long as the user is won over in each of its transcripts.
    is_leaf = all(each.reaction == WON for each in child.transcripts[: child.visits])
    if is_leaf and child.visits < options.transcripts:
        following.reaction = await _react(following.turn, ctx)
    value = following.reaction if is_leaf else await _simulate(child, following, ctx)
    child.visits += 1
    if value is not None:
        child.returns.append(value)
        following.returns.append(value)
    return value


def _select(node: Node, options: GdpZeroOptions) -> Label:
    """The act with the highest Q + P·√N / (1 + n). Before any visit, that is the one with the highest prior."""
    total = math.sqrt(sum(child.visits for child in node.children.values()))

    def score(act: Label) -> tuple[float, float]:
        child, prior = node.children.get(act, Node()), node.prior[act]
        return child.q(options.initial_q) + options.exploration * prior * total / (1 + child.visits), prior

    return max(node.prior, key=score)


def _merit(transcript: Transcript) -> tuple[bool, float]:
    is_sound = transcript.reply is not None and transcript.reply.is_sound
    return is_sound, fmean(transcript.returns) if transcript.returns else -math.inf


async def _prior(turn: Turn, ctx: Context) -> dict[Label, float]:
    """How often the responder would choose each act, with add-one smoothing."""
    turn = shuffle_strategies(ctx.model("responder").fit(turn))  # so that no act wins ties by its place
    prompt, form = choice_prompt(turn), Form(strategy=act_field(turn)).up_front()
    drawn = await gather(
        ctx.fill(prompt, form, temperature=ctx.options.temperature, lenient=True)
        for _ in range(ctx.options.prior_samples)
    )
    counts = Counter(each.strategy for each in drawn if not each.missing)
    if counts.total() < len(drawn):
        ctx.flag("unreadable_act", fallback=False)
    return {act: (counts[act] + 1) / (counts.total() + len(turn.strategies)) for act in turn.strategies}


async def _imagine(turn: Turn, act: Label, ctx: Context) -> Transcript:
    """One more exchange, in which the agent follows this act."""
    temperature, turn = ctx.options.temperature, ctx.model("responder").fit(turn)
    reply = await ctx.fill(reply_prompt(turn, act), response=Speech(), temperature=temperature, lenient=True)
    turn = replace(turn, history=(*turn.history, Utterance("agent", reply.response)))
    answer = await ctx.model(IMAGINED).fill(
        _as_the_user(turn, ctx), message=Speech(speaker="user"), temperature=temperature, lenient=True
    )
    return Transcript(replace(turn, history=(*turn.history, Utterance("user", answer.message))), reply)


async def _react(turn: Turn, ctx: Context) -> float | None:
    user, prompt = ctx.model(IMAGINED), [*_as_the_user(turn, ctx), Message(role="user", content=REACT)]
    drawn = await gather(
        user.fill(prompt, REACTION, temperature=ctx.options.temperature, lenient=True)
        for _ in range(ctx.options.reactions)
    )
    values = [REACTIONS[each.stance] for each in drawn if not each.missing]
    if len(values) < len(drawn):
        ctx.flag("unreadable_reaction", fallback=False)
    return fmean(values) if values else None


def _as_the_user(turn: Turn, ctx: Context) -> list[Message]:
    """The dialogue with its roles reversed. A real user would not know the agent's goal, so neither does this one."""
    seen = ctx.model(IMAGINED).fit(replace(turn, goal=None))
    history = tuple(replace(said, speaker="user" if said.speaker == "agent" else "agent") for said in seen.history)
    return replace(seen, history=history).messages(PLAY.format(persona=turn.persona))
