"""Direct as an lm-eval task. Our method builds each prompt and reads each answer, and our scorers give the values."""

import math
import os
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import datasets
from lm_eval.api.task import ConfigurableTask
from lm_eval.models.api_models import LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER

from harness.backends.lm_eval.api import send_as_asked
from harness.backends.lm_eval.chat import chat_of, end_settings
from harness.core.options import Options
from harness.core.records import Completion, Example, Sample
from harness.data.dataset import Dataset
from harness.engine.asking import RESPONDER
from harness.engine.backend import Backend
from harness.engine.concurrency import run_blocking
from harness.engine.context import FALLBACK
from harness.engine.engine import Engine
from harness.engine.messages import alternate, as_plain_text, fold_system
from harness.engine.reasoning import left_open
from harness.engine.requests import GenerateRequest
from harness.interop.lm_eval_export import direct_plan
from harness.metrics.intervals import estimate
from harness.metrics.scorer import ScorerSpec
from harness.metrics.statistic import Scoring
from harness.metrics.strategy_reader import strategy_reader
from harness.runs.generation import prepare_method
from harness.runs.resolve.request import Request
from harness.runs.scoring import apply_scorer

if TYPE_CHECKING:
    from harness.nn.chat import ChatTokenizer

NEXT_SPEAKER = "\nUser:"  # where a model without a chat template goes on by itself

Answer = tuple[int, str]
"""A turn's place, and the model's text."""


class _Relay(Backend):
    """Keeps the method's request, and hands it the text that lm-eval obtained."""

    kind = "lm-eval"
    capabilities = frozenset({"generate", "prefill"})

    def __init__(self, text: str) -> None:
        super().__init__("", Options())
        self._text = text

    async def generate(self, request: GenerateRequest) -> Completion:
        self.request = request
        return Completion(self._text, 0)


class DirectTask(ConfigurableTask):  # type: ignore[misc]
    def __init__(self, config: dict[str, Any]) -> None:
        ours = config["metadata"]["harness"]
        self._plan = plan = direct_plan(Request.of(ours["settings"]))
        data_dir = os.environ.get("HARNESS_DATA") or ours["data_dir"]
        self._dataset = Dataset.load(plan.task, plan.task_options, Path(data_dir) if data_dir else None)
        self._examples = self._dataset.select(
            plan.selection.split, plan.selection.limit, plan.task_options.turns_per_dialogue
        )
        self._reader = strategy_reader(self._dataset)
        self._samples: dict[Answer, Sample] = {}
        self._model: Any = None
        self._chat: ChatTokenizer | None = None
        super().__init__(config=self._defaults() | {key: value for key, value in config.items() if key != "class"})

    def fewshot_context(
        self,
        doc: dict[str, Any],
        num_fewshot: int,
        system_instruction: str | None = None,
        apply_chat_template: bool = False,
        fewshot_as_multiturn: bool = False,
        chat_template: Callable[..., Any] | None = None,
        gen_prefix: str | None = None,
    ) -> Any:
        if num_fewshot or system_instruction:
            raise ValueError("Direct is zero-shot, and has its own system message.")
        request = self._through_method(self._examples[doc["place"]], "")[0]
        if not (apply_chat_template and chat_template):
            return f"{as_plain_text(request.messages)} {request.prefill}".rstrip()
        if chat := self._chat_of(getattr(chat_template, "__self__", None)):
            prefill = "" if chat.thinks else request.prefill
            return chat.render(chat.fit(request.messages, request.sampling.max_tokens, prefill)[0]) + prefill
        prompt = chat_template(alternate(request.messages), add_generation_prompt=True)
        if not isinstance(prompt, str):  # messages for an API, whose answers cannot be started
            return prompt
        if request.messages[0]["content"].partition("\n")[0] not in prompt:  # lm-eval dropped the system message
            prompt = chat_template(fold_system(request.messages), add_generation_prompt=True)
        return prompt if left_open(prompt) else prompt + request.prefill

    def process_results(self, doc: dict[str, Any], results: Sequence[str]) -> dict[str, Any]:
        place, prompt = doc["place"], self._prompts[doc["place"]]
        prefill = self._through_method(self._examples[place], "")[0].prefill
        text = "" if results[0] == LMEVAL_MODEL_NONE_ANSWER_PLACEHOLDER else results[0]
        if isinstance(prompt, str):
            opening = "" if getattr(self._model, "think_end_token", None) else left_open(prompt)  # lm-eval removed it
            text = opening + (prefill if prompt.endswith(prefill) else "") + text
        return dict.fromkeys((FALLBACK, *(scorer.name for scorer in self._plan.scorers)), (place, text))

    def _chat_of(self, model: Any) -> "ChatTokenizer | None":
        """lm-eval shows a task its model only through the template's method."""
        if model is not self._model:
            self._model, self._chat = model, chat_of(model)
            send_as_asked(model, lambda settings: NEXT_SPEAKER in settings.get("until", ()))  # other tasks share it
            if self._chat:
                self.config.generation_kwargs |= end_settings(model, self._chat)
        return self._chat

    def _defaults(self) -> dict[str, Any]:
        decoding = self._plan.decoding
        sampling = {"top_p": decoding.top_p, "top_k": decoding.top_k} if decoding.temperature else {}
        metrics = [(scorer.name, partial(self._score, scorer), scorer.better) for scorer in self._plan.scorers]
        rows = [
            {"place": at, "id": each.turn.id, "reference": each.reference} for at, each in enumerate(self._examples)
        ]
        return {
            "custom_dataset": lambda **_: datasets.DatasetDict({"test": datasets.Dataset.from_list(rows)}),
            "test_split": "test",
            "output_type": "generate_until",
            "num_fewshot": 0,
            "doc_to_text": "{{id}}",
            "doc_to_target": "reference",
            "process_results": self.process_results,
            "generation_kwargs": {
                "until": [NEXT_SPEAKER],
                "max_gen_toks": self._through_method(self._examples[0], "")[0].sampling.max_tokens,
                "do_sample": decoding.temperature > 0,
                "temperature": decoding.temperature,
                **sampling,
            },
            "metric_list": [
                {
                    "metric": name,
                    "aggregation": aggregate,
                    "higher_is_better": {"higher": True, "lower": False}.get(better),
                }
                for name, aggregate, better in [*metrics, (FALLBACK, self._fallback_rate, "lower")]
            ],
        }

    @cached_property
    def _prompts(self) -> dict[int, Any]:
        return {instance.doc["place"]: instance.args[0] for instance in self.instances}

    def _through_method(self, example: Example, text: str) -> tuple[GenerateRequest, Sample]:
        plan, relay = self._plan, _Relay(text)

        async def answer() -> Sample:
            async with Engine({RESPONDER: relay}, plan.decoding, plan.selection.seed) as engine:
                reply = await prepare_method(plan.method, plan.method_options, engine, self._dataset)
                return await reply(example, {})

        sample = run_blocking(answer())
        return relay.request, sample

    def _read(self, answers: Sequence[Answer]) -> list[Sample]:
        for place, text in answers:
            if (place, text) not in self._samples:
                self._samples[place, text] = self._through_method(self._examples[place], text)[1]
        return [self._samples[place, text] for place, text in answers]

    def _fallback_rate(self, answers: Sequence[Answer]) -> float:
        return 100 * sum(FALLBACK in sample.flags for sample in self._read(answers)) / len(answers)

    def _score(self, scorer: ScorerSpec, answers: Sequence[Answer]) -> float:
        plan, samples = self._plan, self._read(answers)
        engine = Engine({}, plan.decoding, plan.selection.seed)
        strategies, reader = self._dataset.corpus.strategies, self._reader
        scoring = Scoring(engine, plan.score_options, strategies, "", plan.task_options.language, reader=reader)
        statistic = run_blocking(apply_scorer(scorer, samples, scoring))[scorer.name]
        value = estimate(statistic, [sample.dialogue for sample in samples], plan.score_options.resamples).value
        return math.nan if value is None else value
