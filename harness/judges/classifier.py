"""Any Hugging Face sequence classifier or reward model, as a reward or a judge."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from harness.backends.batching import Batcher, Take
from harness.backends.encoder import SmallModel
from harness.backends.hub import Stored, StoredOptions, loading
from harness.backends.model_cache import resident
from harness.core import console
from harness.core.errors import ConfigError
from harness.core.options import option
from harness.core.records import Utterance, whole_characters
from harness.engine.backend import UNBOUNDED, backend
from harness.engine.requests import Rewarded, RewardRequest

if TYPE_CHECKING:
    from torch import Tensor

    from harness.nn.classifier import Classifier, Encoded, Form

READS = {"chat": "the dialogue and the reply as a chat", "pair": "the dialogue and the reply", "reply": "the reply"}


class ClassifierOptions(StoredOptions):
    label: str | None = option(None, "The label to score by, as a name or a number, if the model has several.")
    input: Literal["auto", "chat", "pair", "reply"] = option(
        "auto",
        "What the model reads. auto is chat if it has a chat template, else pair for one output and reply for several.",
    )
    value: Literal["auto", "logit", "probability"] = option(
        "auto", "The score. auto is the logit of a reward or regression model, and else the label's probability."
    )
    negate: bool = option(False, "Score minus the value, for a label such as toxic.")
    history: int | None = option(None, "How many of the latest utterances it reads; all by default.", ge=1)
    max_tokens: int = option(4096, "Beyond this, or the model's window, the oldest history is cut.", ge=8)
    dtype: Literal["float32", "bfloat16", "float16"] = option(
        "float32", "Precision. In the narrow ones, a value's last digits depend on its batch."
    )
    device: str = option("auto", "auto, cpu, mps, cuda or cuda:N.", execution=True)


@dataclass(frozen=True)
class Reading:
    """What the options come to for one model."""

    form: "Form"
    index: int
    label: str | None
    """None if the model has one output."""
    function: Literal["logit", "sigmoid", "softmax"]

    @property
    def value(self) -> str:
        return "logit" if self.function == "logit" else "probability"


@backend("classifier", options=ClassifierOptions)
class ClassifierBackend(SmallModel):
    """A sequence classifier or reward model from the hub or a folder, as --reward or --judge."""

    capabilities = frozenset({"rate", "reward"})
    auto_class = "AutoModelForSequenceClassification"
    options: ClassifierOptions

    def __init__(self, name: str, options: ClassifierOptions) -> None:
        super().__init__(name, options)
        self._stored = Stored(name, options.revision)
        self._classifier: Classifier | None = None
        self._requests: Batcher[RewardRequest, Rewarded] = Batcher(self._reward_all)
        self._has_cut = False

    @property
    def label(self) -> str:
        return f"{self.kind}:{self._stored.label}"

    @cached_property
    def bounds(self) -> tuple[float, float]:  # type: ignore[override]
        return UNBOUNDED if self._reading.function == "logit" else (-1, 0) if self.options.negate else (0, 1)

    @cached_property
    def caveat(self) -> str:  # type: ignore[override]
        reading = self._reading
        sign, of_label = "minus " if self.options.negate else "", f" for '{reading.label}'" if reading.label else ""
        return f"{self.label} read {READS[reading.form]}, and the score is {sign}its {reading.value}{of_label}."

    def describe(self) -> dict[str, Any]:
        stored, reading = super().describe(), self._reading
        found = stored | {"label": reading.label, "input": reading.form, "value": reading.value}
        return {key: each for key, each in found.items() if each}

    async def reward(self, request: RewardRequest) -> Rewarded:
        return await self._requests.submit(request)

    async def close(self) -> None:
        self._classifier = None

    @cached_property
    def _files(self) -> tuple[Any, Any]:
        """The configuration and the tokenizer, without the weights."""
        from transformers import AutoConfig

        from harness.nn.chat import load_tokenizer

        location, pinned = self._stored.location, self._pinned
        with loading(self.name):
            config = AutoConfig.from_pretrained(location, **pinned)
            has_own_code = self.auto_class in getattr(config, "auto_map", ())
            # Left alone, transformers would use its own class of that model type, and give other values.
            if has_own_code and not self.options.trust_remote_code:
                raise ValueError("it needs trust_remote_code.")
            kinds = config.architectures or ["ForSequenceClassification"]
            if not has_own_code and not any(kind.endswith("ForSequenceClassification") for kind in kinds):
                raise ValueError(f"it is a {kinds[0]}, which is not a sequence classifier.")
            return config, load_tokenizer(location, **pinned)

    @cached_property
    def _reading(self) -> Reading:
        (config, tokenizer), options = self._files, self.options
        labels = [str(config.id2label[index]) for index in range(config.num_labels)]
        index, is_single = self._label_index(labels), len(labels) == 1
        usual: Form = "chat" if tokenizer.chat_template else "pair" if is_single else "reply"
        if options.input == "chat" and not tokenizer.chat_template:
            raise ConfigError(f"{self.label} has no chat template. Use --set models.ROLE.input=pair instead.")
        is_multi_label = config.problem_type == "multi_label_classification"
        is_regression = config.problem_type == "regression" or (is_single and not is_multi_label)
        is_logit = is_regression if options.value == "auto" else options.value == "logit"
        return Reading(
            form=usual if options.input == "auto" else options.input,
            index=index,
            label=None if is_single else labels[index],
            function="logit" if is_logit else "sigmoid" if is_multi_label or is_regression else "softmax",
        )

    def _label_index(self, labels: list[str]) -> int:
        asked = self.options.label
        if asked is None and len(labels) == 1:
            return 0
        for names in (labels, [label.lower() for label in labels], list(map(str, range(len(labels))))):
            for spelling in (asked, asked and asked.lower()):
                if spelling in names:
                    return names.index(spelling)
        problem = "has several labels" if asked is None else f"has no label '{asked}'"
        raise ConfigError(
            f"{self.label} {problem}. Its labels are: {', '.join(labels)}. "
            "Name the one to score by with --set models.ROLE.label=LABEL."
        )

    def _load(self) -> "Classifier":
        from harness.nn.classifier import Classifier

        tokenizer, device = self._files[1], self._device()
        with loading(self.name):
            return Classifier(self._stored.location, tokenizer, device, self.options.dtype, **self._pinned)

    def _reward_all(self, take: Take[RewardRequest]) -> Iterator[list[tuple[int, Rewarded]]]:
        requests, options, stored = take(), self.options, self._stored
        settings = (stored.location, stored.revision, stored.content_hash, options.dtype, options.device)
        classifier = self._classifier = self._classifier or resident(self.label, settings, self._load)
        rows = [self._encode(classifier, request) for request in requests]
        # No token at all is what an empty reply comes to, where the tokenizer adds none of its own.
        readable = [(index, row) for index, row in enumerate(rows) if row]
        yield [
            (index, Rewarded(None, flags=("too_long" if row is None else "no_value",)))
            for index, row in enumerate(rows)
            if not row
        ]
        for places, logits in classifier.logits([row for _, row in readable]):
            batch = (readable[place] for place in places)
            yield [(index, self._rewarded(row, own)) for (index, row), own in zip(batch, logits, strict=True)]

    def _encode(self, classifier: "Classifier", request: RewardRequest) -> "Encoded | None":
        form, limit = self._reading.form, min(self.options.max_tokens, classifier.window)
        latest = request.turn.history[-(self.options.history or 0) :] if form != "reply" else ()
        history = [Utterance(said.speaker, whole_characters(said.text)) for said in latest]
        row = classifier.encode(history, request.response, form, limit)
        if row and row.is_cut and not self._has_cut:
            self._has_cut = True
            console.warn(f"{self.label} reads at most {limit:,} tokens, so long histories lose their oldest part.")
        return row

    def _rewarded(self, row: "Encoded", logits: "Tensor") -> Rewarded:
        if not logits.isfinite().all():
            return Rewarded(None, len(row), ("no_value",))
        reading = self._reading
        values = {"logit": logits, "sigmoid": logits.sigmoid(), "softmax": logits.softmax(-1)}[reading.function]
        value = float(values[reading.index]) * (-1 if self.options.negate else 1)
        return Rewarded({reading.label or "reward": value}, len(row), ("cut_history",) if row.is_cut else ())
