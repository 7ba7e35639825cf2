"""Test a plugin without a download or a service. Nothing here is available to the commands."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

from harness.api import PathLike
from harness.core.errors import ConfigError
from harness.core.options import Options
from harness.core.records import Completion, Dialogue, Example, Message, Sample, Utterance
from harness.data.dataset import Dataset
from harness.engine.backend import Backend
from harness.engine.concurrency import run_blocking
from harness.engine.requests import ChoiceRequest, ChoiceScores, Embedding, EmbedRequest, GenerateRequest
from harness.runs.generation import prepare_method
from harness.runs.resolve.plan import make_plan
from harness.runs.resolve.request import merge_request

__all__ = ["ScriptedModel", "answer", "tiny_model"]

Scripted = str | Mapping[str, Any]


class ScriptedModel(Backend):
    """A model that says what a test tells it to. Pass it wherever `harness.run` or `answer` takes a model.

    `answers` are given in turn, and start again when they run out. Each is a dict of a form's values, such as
    `{"strategy": "Question", "response": "Why?"}`, a text, a function from the prompt to either, or an exception
    to raise. `scores` maps a prompt and a choice to a number, and `vectors` maps a text to its embedding.
    `prompts` keeps every prompt as one text, and `requests` keeps the requests.
    """

    kind = "scripted"
    capabilities = frozenset({"generate", "prefill", "choices", "embed"})
    caveat = "A scripted model took part, so these scores measure nothing."

    def __init__(
        self,
        *answers: Scripted | Exception | Callable[[str], Scripted],
        scores: Callable[[str, str], float] | None = None,
        vectors: Callable[[str], Sequence[float]] | None = None,
    ) -> None:
        super().__init__("", Options())
        self.prompts: list[str] = []
        self.requests: list[GenerateRequest | ChoiceRequest | EmbedRequest] = []
        self._answers = cycle(answers)
        self._scores = scores
        self._vectors = vectors
        self._identity = uuid.uuid4().hex  # no other script's cached answers can pass for this one's

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"script": self._identity}

    async def generate(self, request: GenerateRequest) -> Completion:
        prompt = self._record(request, _as_text(request.messages))
        scripted = next(self._answers, ConfigError("This ScriptedModel was given no answers."))
        if isinstance(scripted, Exception):
            raise scripted
        said = scripted(prompt) if callable(scripted) else scripted
        # As a server with structured outputs would answer, so that the values meet the reader's checks.
        text = said if isinstance(said, str) else json.dumps(dict(said), ensure_ascii=False)
        return Completion(text, len(text.split()), prompt_tokens=len(prompt.split()))

    async def score_choices(self, request: ChoiceRequest) -> ChoiceScores:
        if self._scores is None:
            raise ConfigError("This ScriptedModel was given no `scores`.")
        prompt = self._record(request, _as_text(request.messages))
        return ChoiceScores(tuple(self._scores(prompt, choice) for choice in request.choices))

    async def embed(self, request: EmbedRequest) -> Embedding:
        if self._vectors is None:
            raise ConfigError("This ScriptedModel was given no `vectors`.")
        return Embedding(tuple(self._vectors(self._record(request, request.text))))

    def _record(self, request: GenerateRequest | ChoiceRequest | EmbedRequest, prompt: str) -> str:
        self.requests.append(request)
        self.prompts.append(prompt)
        return prompt


def answer(
    method: str,
    *history: str | Utterance,
    model: PathLike | Backend,
    roles: Mapping[str, PathLike | Backend] | None = None,
    set: Mapping[str, Any] | None = None,
    plugins: Sequence[PathLike] = (),
    task: PathLike = "sample",
    description: str | None = None,
    emotion: str | None = None,
) -> Sample:
    """Have a method answer one turn, with a task's labels. Texts in `history` alternate, from the user.

    The sample has the reply, the `flags` that its forms raised, and the `calls` with each prompt as it was sent.
    """
    flags = {"method": method, "task": task, "model": model, "roles": roles, "plugins": plugins, "judge": "none"}
    plan = make_plan(merge_request(None, set or {}, flags))
    if plan.trainer:
        raise ConfigError(f"The method '{method}' needs training. Test it through harness.run.")
    dataset = Dataset.load(plan.task, plan.task_options, None)
    said = [
        each if isinstance(each, Utterance) else Utterance("agent" if at % 2 else "user", each)
        for at, each in enumerate(history)
    ]
    turn = dataset.turn(f"test:{len(said)}", Dialogue("test", (), description, emotion), said)

    async def ask() -> Sample:
        async with plan.engine(None) as engine:
            reply = await prepare_method(plan.method, plan.method_options, engine, dataset)
            return await reply(Example(turn, ""), {})

    return run_blocking(ask())


def _as_text(messages: Sequence[Message]) -> str:
    return "\n".join(message["content"] for message in messages)


def tiny_model(folder: PathLike, words: Sequence[str] = ("yes", "no", "please", "thanks")) -> Path:
    """Save a small random language model that knows only these words, for a trainer to train within seconds."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

    vocabulary = {token: id for id, token in enumerate(dict.fromkeys(["</s>", "<unk>", "<reply>", *words]))}
    core = Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
    core.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    template = (
        "{% for m in messages %}{% if m.role == 'assistant' %}<reply> {% endif %}{{ m.content }} </s> {% endfor %}"
        "{% if add_generation_prompt %}<reply> {% endif %}"
    )
    special = {"eos_token": "</s>", "unk_token": "<unk>", "extra_special_tokens": ["<reply>"]}
    PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template, **special).save_pretrained(folder)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = LlamaConfig.from_dict(sizes | {"vocab_size": len(vocabulary), "bos_token_id": None, "eos_token_id": 0})
    config.initializer_range = 0.1
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        LlamaForCausalLM(config).save_pretrained(folder)
    return Path(folder)
