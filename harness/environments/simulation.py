"""The user's side of a live conversation: a model playing the part, or the corpus replayed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import dropwhile, takewhile
from statistics import fmean

from harness.core.errors import ConfigError, DataError
from harness.core.parsing import label_key, match_label
from harness.core.records import Dialogue, Ending, Message, Turn, Utterance
from harness.core.settings import SimulatorOptions
from harness.data.dataset import Dataset
from harness.engine.backend import Backend
from harness.engine.concurrency import gather
from harness.engine.context import Model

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


@dataclass(frozen=True)
class Episode:
    """A conversation that awaits the agent's reply. It is plain data, so a checkpoint can hold it."""

    id: str
    dialogue: str
    history: tuple[Utterance, ...]
    cursor: int
    """How many of the corpus dialogue's utterances are used up."""
    replies: int = 0


class Simulator:
    """Plays the user in episodes that open as the dialogues of one split do."""

    def __init__(self, dataset: Dataset, split: str, options: SimulatorOptions) -> None:
        self._dataset = dataset
        self._options = options
        self._dialogues = {each.id: each for each in dataset.dialogues(split) if _next_user_run(each, 0)[0]}
        self.dialogue_ids = tuple(self._dialogues)
        if not self._dialogues:
            raise DataError(f"The task '{dataset.name}' has no {split} dialogues to open episodes with.")

    def open(self, id: str, dialogue: str) -> Episode:
        """Start at a dialogue's first user turn or, if it is only an opening, at its end."""
        source = self._dialogues[dialogue]
        cursor = _next_user_run(source, 0)[1] if self._dataset.corpus.has_references else len(source.utterances)
        opening = source.utterances[:cursor]
        return Episode(id, dialogue, tuple(replace(said, strategy=None) for said in opening), cursor)

    def turn(self, episode: Episode) -> Turn:
        return self._dataset.turn(f"{episode.id}:{episode.replies}", self._dialogues[episode.dialogue], episode.history)

    async def answer(self, user: Model, episode: Episode, response: str) -> Episode | None:
        """The episode after the agent's reply and the user's answer, or None if it has ended."""
        outcome = await self.step(user, episode, response)
        return outcome if isinstance(outcome, Episode) else None

    async def step(self, user: Model, episode: Episode, response: str) -> Episode | Ending:
        """Like `answer`, but an episode that has ended gives the reason."""
        episode = replace(
            episode, history=(*episode.history, Utterance("agent", response)), replies=episode.replies + 1
        )
        if episode.replies == self._options.max_turns:
            return "cap"
        if user.can("replay"):
            run, cursor = _next_user_run(self._dialogues[episode.dialogue], episode.cursor)
            return replace(episode, history=(*episode.history, *run), cursor=cursor) if run else "data"
        said = await self._improvise(user, episode)
        if not isinstance(said, Utterance):
            return said
        episode = replace(episode, history=(*episode.history, said))
        return "solved" if self._options.stop == "critic" and await self._is_solved(user, episode) else episode

    def _as_the_user_knows_it(self, episode: Episode) -> Turn:
        return replace(self.turn(episode), goal=None)

    async def _improvise(self, user: Model, episode: Episode) -> Utterance | Ending:
        turn = user.fit(self._as_the_user_knows_it(episode), USER_TOKENS)
        emotion_varies = any(said.emotion for said in episode.history)
        part = [PLAY_THE_USER + (NAME_THE_EMOTION.format(emotions=", ".join(turn.emotions)) if emotion_varies else "")]
        part += [f"Your situation: {turn.description}"] if turn.description else []
        part += [f"Your emotion: {turn.emotion}"] if turn.emotion else []
        part += [] if turn.language == "English" else [f"Your language: {turn.language}"]
        messages = [Message(role="system", content="\n".join(part))]
        for said in turn.history[turn.omitted :]:
            messages.append(Message(role="assistant" if said.speaker == "user" else "user", content=said.text))
        answer = await user.generate(messages, temperature=self._options.temperature, max_tokens=USER_TOKENS)
        named = _EMOTION_LINE.search(answer.text) if emotion_varies else None
        text = (answer.text[: named.start()] if named else answer.text).strip()
        if END_MARKER in answer.text.upper():
            return "user"
        if not text:
            return "silence"
        return Utterance("user", text, emotion=match_label(named[1], turn.emotions) if named else None)

    async def _is_solved(self, critic: Model, episode: Episode) -> bool:
        question = ASK_THE_CRITIC.format(transcript=critic.fit(self._as_the_user_knows_it(episode)).transcript())
        answers = await gather(
            critic.generate(question, temperature=CRITIC_TEMPERATURE, top_p=1, top_k=0, max_tokens=8)
            for _ in range(CRITIC_SAMPLES)
        )
        words = [label_key(answer.text).partition(" ")[0] for answer in answers]
        values = [CRITIC_VALUES[word] for word in words if word in CRITIC_VALUES]
        return bool(values) and fmean(values) > CRITIC_THRESHOLD


def require_fit(user: Backend, dataset: Dataset, options: SimulatorOptions) -> None:
    if not user.can("replay"):
        return
    if not dataset.corpus.has_references:
        raise ConfigError(f"The task '{dataset.name}' has no user turns to replay. Name a chat model with --simulator.")
    if options.stop == "critic":
        raise ConfigError("Stopping by the critic needs a chat model as --simulator, not replay.")


def _next_user_run(dialogue: Dialogue, cursor: int) -> tuple[Sequence[Utterance], int]:
    """The user's next consecutive messages, skipping the agent's, and the position after them."""
    rest = list(dropwhile(lambda said: said.speaker == "agent", dialogue.utterances[cursor:]))
    run = list(takewhile(lambda said: said.speaker == "user", rest))
    return run, len(dialogue.utterances) - len(rest) + len(run)
