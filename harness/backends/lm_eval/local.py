"""Run one of lm-eval's models in this process."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.backends.batching import Take
from harness.backends.hub import unloadable
from harness.backends.lm_eval.chat import is_kind
from harness.core.errors import CallError, HarnessError
from harness.core.records import Completion

if TYPE_CHECKING:
    from harness.nn.chat import ChatTokenizer

REQUESTS_PER_STEP = 128
FILE_ARGUMENTS = ("revision", "subfolder", "trust_remote_code")
# lm-eval returns only text. This ends a text that the token limit cut off, and is lost if a stop string came first.
CUT_OFF = "\0"


class Prompted(NamedTuple):
    prompt: Any
    settings: dict[str, Any]
    seed: int | None


class LocalModel:
    """`reason` makes an error of lm-eval's safe to show."""

    def __init__(
        self, model: Any, chat: "ChatTokenizer | None", label: str, reason: Callable[[Exception], str]
    ) -> None:
        self.model, self.chat = model, chat
        self._label = label
        self._reason = reason
        if is_kind(type(model), {"HFLM"}):
            # A checkpoint's own sampling defaults must never apply unrecorded.
            defaults = model.model.generation_config
            kept = {name: getattr(defaults, name) for name in ("eos_token_id", "decoder_start_token_id")}
            model.model.generation_config = type(defaults)(**kept)
        if chat:
            keep_markers(model, chat)

    def generate_all(self, take: Take[Prompted]) -> Iterator[list[tuple[int, Completion]]]:
        waiting = dict(enumerate(take()))
        # A model that is sent no seed draws from one global generator, so a seed holds only if its request runs alone.
        alone = [at for at, each in waiting.items() if each.seed is not None and "seed" not in each.settings]
        together = sorted(sorted(waiting.keys() - alone), key=lambda at: len(waiting[at].prompt))
        steps = [together[start : start + REQUESTS_PER_STEP] for start in range(0, len(together), REQUESTS_PER_STEP)]
        for step in [*steps, *([at] for at in alone)]:
            # On a thread, because some models start an event loop of their own.
            with ThreadPoolExecutor(1) as pool:
                yield list(zip(step, pool.submit(self._generate, [waiting[at] for at in step]).result(), strict=True))

    def _generate(self, requests: Sequence[Prompted]) -> list[Completion]:
        from lm_eval.api.instance import Instance
        from transformers import set_seed

        if (seed := requests[0].seed) is not None:
            set_seed(seed)
        instances = [Instance("generate_until", {}, (each.prompt, each.settings), 0) for each in requests]
        quiet = {"disable_tqdm": True} if is_kind(type(self.model), {"HFLM", "VLLM"}) else {}
        try:
            texts = self.model.generate_until(instances, **quiet)
        except Exception as error:
            raise HarnessError(f"{self._label} failed: {self._reason(error)} Finished work is saved.") from None
        if len(texts) != len(requests) or not all(isinstance(text, str) for text in texts):
            raise CallError(f"{self._label} did not return a text for each request.")
        return [
            Completion(text.removesuffix(CUT_OFF), 0, "length" if text.endswith(CUT_OFF) else "end") for text in texts
        ]


def require_whole(model: Any, label: str, location: str | None, arguments: Mapping[str, Any]) -> None:
    """lm-eval runs on whatever transformers made up for the tensors that the files lack."""
    from harness.nn.loading import BrokenWeights, check_files, require_finite, require_vocabulary

    try:
        if location:
            given = {name: arguments[name] for name in FILE_ARGUMENTS if name in arguments}
            check_files(model.AUTO_MODEL_CLASS, location, **given)
        require_finite(model.model)
        require_vocabulary(model.tokenizer)
    except BrokenWeights as error:
        raise unloadable(label, error) from error


def keep_markers(model: Any, chat: "ChatTokenizer") -> None:
    """Make the model's texts show where thoughts end, and whether the token limit cut them off."""
    if is_kind(type(model), {"HFLM"}):
        their_decode = model.tok_decode
        first = int(model.backend == "seq2seq")  # a decoder's start token may be its end token too

        def decode(tokens: Any, skip_special_tokens: bool = True) -> str:
            if not skip_special_tokens:
                return str(their_decode(tokens, skip_special_tokens=False))
            return chat.text(tokens) + (CUT_OFF if chat.end_tokens.isdisjoint(tokens[first:]) else "")

        model.tok_decode = decode
    elif is_kind(type(model), {"VLLM"}):
        their_generate = model._model_generate

        def generate(**arguments: Any) -> Any:
            results = their_generate(**arguments)
            for output in (result.outputs[0] for result in results):
                output.text = chat.text(output.token_ids) + (CUT_OFF if output.finish_reason == "length" else "")
            return results

        model._model_generate = generate
