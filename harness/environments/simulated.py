"""The user whom a chat model plays."""

import re
from statistics import fmean

from harness.core.parsing import label_key, match_label
from harness.core.plugins import Role
from harness.core.records import Dialogue, Message, Turn
from harness.engine.concurrency import gather
from harness.engine.context import Model
from harness.environments.environment import Episode, Outcome, Scene, environment

END_MARKER = "[END]"
USER_TOKENS = 96
PLAY_THE_USER = (
    "You are a person chatting with an assistant. Stay in that role and speak only for yourself. "
    "Write one or two short sentences. "
    f"When you have lost interest or have nothing more to say, write only {END_MARKER}."
)
NAME_THE_EMOTION = " After your message, add a line `Emotion: X`, where X is how you now feel: {emotions}."

# PPDPP's stopping rule (Deng et al., 2024): the mean of ten sampled assessments.
CRITIC_VALUES = {"worse": -1.0, "unchanged": -0.5, "better": 0.5, "solved": 1.0}
CRITIC_SAMPLES = 10
CRITIC_TEMPERATURE = 1.1
CRITIC_THRESHOLD = 0.5
ASK_THE_CRITIC = (
    "{transcript}\n\nHow does the user's trouble stand now, compared with the start? "
    f"Answer with one word: {', '.join(CRITIC_VALUES)}."
)

_EMOTION_LINE = re.compile(r"[*(\[]*\bemotion\**:(.*)", re.IGNORECASE)


@environment("simulated", roles={"simulator": Role("Plays the user.")}, endings=["user", "solved"])
class Simulated:
    """A chat model that knows the user's situation, and answers or leaves. `--simulator MODEL` chooses it."""

    def open(self, case: Dialogue, scene: Scene) -> Episode | None:
        return scene.opening() if case.next_user_turn(0) else None

    async def step(self, episode: Episode, reply: str, scene: Scene) -> Outcome:
        if scene.is_last:
            return Outcome(episode)
        user = scene.model("simulator")
        turn = user.fit(scene.turn(episode), USER_TOKENS)
        emotion_varies = any(said.emotion for said in episode.history)
        prompt = _prompt(turn, emotion_varies)
        answer = await user.generate(prompt, temperature=scene.simulator.temperature, max_tokens=USER_TOKENS)
        if END_MARKER in answer.text.upper():
            return Outcome(episode, ending="user")
        named = _EMOTION_LINE.search(answer.text) if emotion_varies else None
        if not (text := (answer.text[: named.start()] if named else answer.text).strip()):
            return Outcome(episode, ending="silence")
        episode = episode.answered(text, match_label(named[1], turn.emotions) if named else None)
        is_solved = scene.simulator.stop == "critic" and await _is_solved(user, scene.turn(episode))
        return Outcome(episode, ending="solved" if is_solved else None)


def _prompt(turn: Turn, emotion_varies: bool) -> list[Message]:
    """The user's part, and the dialogue with its roles reversed."""
    part = [PLAY_THE_USER + (NAME_THE_EMOTION.format(emotions=", ".join(turn.emotions)) if emotion_varies else "")]
    part += [f"Your situation: {turn.description}"] if turn.description else []
    part += [f"Your emotion: {turn.emotion}"] if turn.emotion else []
    part += [] if turn.language == "English" else [f"Your language: {turn.language}"]
    messages = [Message(role="system", content="\n".join(part))]
    for said in turn.history[turn.omitted :]:
        messages.append(Message(role="assistant" if said.speaker == "user" else "user", content=said.text))
    return messages


async def _is_solved(critic: Model, turn: Turn) -> bool:
    question = ASK_THE_CRITIC.format(transcript=critic.fit(turn).transcript())
    answers = await gather(
        critic.generate(question, temperature=CRITIC_TEMPERATURE, top_p=1, top_k=0, max_tokens=8)
        for _ in range(CRITIC_SAMPLES)
    )
    words = [label_key(answer.text).partition(" ")[0] for answer in answers]
    values = [CRITIC_VALUES[word] for word in words if word in CRITIC_VALUES]
    return bool(values) and fmean(values) > CRITIC_THRESHOLD
