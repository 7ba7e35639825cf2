"""Ask one of lm-eval's API models. lm-eval builds and sends the request, and we read the server's whole answer."""

import logging
import re
from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any

from harness.backends.chat_answers import MAX_STOPS, OMISSIBLE, Meaning, read_answer
from harness.backends.complaints import Complaint, Transient, read_body
from harness.backends.lm_eval.chat import is_kind
from harness.core.errors import ConfigError, HarnessError
from harness.core.records import Completion
from harness.engine.outcomes import EmptyAnswer, RejectedSetting

if TYPE_CHECKING:
    from harness.nn.chat import ChatTokenizer

# OpenAI's reasoning models reject these settings. lm-eval takes any name with a 5 in it for one, even qwen2.5.
REJECTED_WHEN_REASONING = ("temperature", "top_p", "stop")
REASONING_MODEL = re.compile(r"(?<![a-z0-9])(?:o[134]|gpt-?5)(?![a-z0-9])", re.I)
LONGEST_WAIT = 10
API_LOGGER = "lm_eval.models.api_models"
# Their owners have named the vendor whose key they read. The others call any address.
VENDOR_API = {"OpenAICompletionsAPI", "OpenAIChatCompletion", "AnthropicChat", "LiteLLMChatCompletion"}


def send_as_asked(model: Any, applies: Callable[[Mapping[str, Any]], bool] = lambda settings: True) -> None:
    """Keep lm-eval from changing the temperature and the stop strings of a model that takes them."""
    if not is_kind(type(model), {"OpenAIChatCompletion"}) or REASONING_MODEL.search(model.model or ""):
        return
    their_payload = model._create_payload

    def payload(messages: Any, gen_kwargs: dict[str, Any], **more: Any) -> Any:
        asked = {"temperature": gen_kwargs.get("temperature", 0), "stop": gen_kwargs.get("until", [])[:MAX_STOPS]}
        kept = asked if applies(gen_kwargs) else {}
        return their_payload(messages, gen_kwargs=gen_kwargs, **more) | kept

    model._create_payload = payload


def give_key(model: Any, key: str | None, is_named: bool, header: Any) -> None:
    """Left to itself, lm-eval would send OPENAI_API_KEY to any server. `is_named` says that the user chose the key."""
    if not is_kind(type(model), VENDOR_API):
        model.header = header or {"Authorization": f"Bearer {key or 'no-key'}"}
    elif not is_kind(type(model), {"LiteLLMChatCompletion"}):
        model.api_key = key if is_named else model.api_key  # reading it names a missing key


class ApiModel:
    """`left_out` names the settings that are never sent. `quote` makes a server's words safe to show."""

    def __init__(
        self,
        model: Any,
        chat: "ChatTokenizer | None",
        label: str,
        left_out: Collection[str],
        finish_reasons: Mapping[str, Meaning],
        quote: Callable[[str], str],
    ) -> None:
        self.model, self.chat = model, chat
        self._label = label
        self._left_out = left_out
        self._finish_reasons = finish_reasons
        self._quote = quote
        send_as_asked(model)
        self._their_payload = model._create_payload
        model._create_payload = self._payload
        logging.getLogger(API_LOGGER).addFilter(_is_no_request_failure)

    def close(self) -> None:
        logging.getLogger(API_LOGGER).removeFilter(_is_no_request_failure)

    def complete(self, prompt: Any, settings: dict[str, Any]) -> Completion:
        """Blocks. What may pass is tried `max_retries` times in all, as in lm-eval."""
        from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

        retrying = Retrying(
            retry=retry_if_exception_type((Transient, EmptyAnswer)),
            stop=stop_after_attempt(self.model.max_retries),
            wait=wait_exponential(max=LONGEST_WAIT),
            reraise=True,
        )
        try:
            return retrying(self._ask, prompt, settings)
        except Transient as error:  # the other turns would each wait as long to fail
            raise HarnessError(f"{error}\nFinished work is saved. Run the same command once it answers.") from None

    def _payload(self, messages: Any, gen_kwargs: dict[str, Any], **more: Any) -> dict[str, Any]:
        """lm-eval's request, with the settings that the run records and no others."""
        payload = self._their_payload(messages, gen_kwargs=gen_kwargs, **more)
        unsent = {*self._left_out, *(["stop_sequences"] if "stop" in self._left_out else [])}
        return {name: value for name, value in payload.items() if name not in unsent and value not in ([], [None])}

    def _ask(self, prompt: Any, settings: dict[str, Any]) -> Completion:
        status = 200
        try:
            body = self.model.model_call(messages=[prompt], generate=True, gen_kwargs=settings)
        except Exception as error:
            response = getattr(error, "response", None)
            if response is None:
                reason = self._quote(f"{type(error).__name__}: {error}")
                raise (Transient if isinstance(error, OSError) else HarnessError)(
                    f"{self._label} failed: {reason}"
                ) from None
            status, body = response.status_code, read_body(response.text or str(error))
        if complaint := Complaint.find(status, body):
            raise self._as_error(complaint, settings)
        try:
            return read_answer(self._as_chat(body), self._label, self._quote, self._finish_reasons)
        except EmptyAnswer:
            if not settings["until"]:
                raise
            # A stop string may have ended the answer before its first word. The engine cuts there itself.
            return self._ask(prompt, settings | {"until": []})

    def _as_error(self, complaint: Complaint, settings: Mapping[str, Any]) -> HarnessError:
        words = self._quote(complaint.words)
        no_access = ConfigError(
            f"{self._label} answered {complaint.status}: {words}\n"
            "Check models.ROLE.model, and models.ROLE.base_url, which is the endpoint's whole URL. "
            "If it needs a key, name its variable in models.ROLE.api_key_env."
        )
        if complaint.status == 401:
            return no_access
        sent = {name: settings.get(name) for name in OMISSIBLE if name not in self._left_out}
        error = complaint.as_error(self._label, words, sent, no_access)
        if isinstance(error, RejectedSetting):
            omit = ",".join(name for name in OMISSIBLE if name in (*self._left_out, error.setting))
            return ConfigError(f"{error}\nTo run without it, pass --set models.ROLE.omit={omit}")
        error.args = (str(error).replace("ROLE.concurrency", "ROLE.num_concurrent"),)
        return error

    def _as_chat(self, body: Any) -> Any:
        """The answers of other APIs, in the shape of a chat completion."""
        match body:
            case {"choices": [{"text": text} as choice, *_]}:
                return body | {"choices": [choice | {"message": {"content": text}}]}
            case {"content": list(content), "stop_reason": finish}:  # Anthropic
                return {"choices": [{"message": {"content": content}, "finish_reason": finish}]}
            case {"text": text, "meta_info": {"finish_reason": {"type": finish}}}:  # SGLang
                return {"choices": [{"message": {"content": text}, "finish_reason": finish}]}
        return body


def _is_no_request_failure(record: logging.LogRecord) -> bool:
    """lm-eval logs a failed request's answer whole, with any key in it. We report the failure ourselves."""
    return not record.getMessage().startswith("API request failed")
