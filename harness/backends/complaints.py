"""Read a server's error, whatever the shape of its body, and tell which kind of failure it is."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from harness.core.errors import CallError, ConfigError, HarnessError
from harness.engine.outcomes import Refused, RejectedSetting, ServerError, TooLong, Unanswered

# Where a server names two, the earlier is the one to give up: temperature matters more than top_p.
SETTINGS = ("max_completion_tokens", "max_tokens", "top_k", "top_p", "temperature", "seed", "stop", "reasoning_effort")
WORDS = ("error", "errors", "message", "msg", "detail", "metadata", "raw", "reasons")
CODES = ("code", "type", "error_type", "status")
MAY_PASS = (408, 409, 425, 429)
EXTRAS = ("response_format", "structured_outputs", "logprobs")

_SPENT = re.compile(r"insufficient_quota|billing_hard_limit|credit balance is too low", re.I)
_FILTERED = re.compile(r"content_filter|content_policy|invalid_prompt|data_inspection_failed", re.I)
_MODERATION = re.compile(r"\bmoderation\b", re.I)
_TOO_LONG = re.compile(
    r"context[ _](?:length|window|size)|max_model_len|maximum model length|too many (?:input )?tokens"
    r"|(?:prompt|input|string)(?: is|_) ?too[ _]long|token count.{0,40} exceeds|max_new_tokens. must be"
    r"|max_(?:completion_)?tokens\W.{0,40}(?:too large|less than|at most|maximum|range|<=)",
    re.I,
)
_TOO_FEW_TOKENS = re.compile(r"output limit was reached|max_output_tokens.{0,20} below minimum", re.I)
_OF_AN_EXTRA = re.compile(r"response.format|schema|structured.output|guided|grammar|regex|logprobs", re.I)
_NOT_ACCEPTED = re.compile(
    r"unsupported|unrecogni[sz]ed|unknown|unexpected|extra|invalid|deprecated|cannot|only|must be|should be"
    r"|not (?:support|allow|permit|accept)",
    re.I,
)


class Transient(CallError):
    """The same request may succeed in a moment."""


class _Breakdown(Transient, ServerError):
    pass


class NoRoomToThink(CallError):
    """OpenAI's reasoning models answer a very low token limit with an error, and not with a cut-off answer."""


def read_body(text: str | bytes) -> Any:
    """A proxy may answer with a page or with plain text."""
    try:
        return json.loads(text)
    except ValueError:
        return text


@dataclass(frozen=True)
class Complaint:
    status: int
    words: str
    codes: tuple[str, ...]
    setting: str
    """The parameter at fault, if the server has a field for it."""
    is_moderation: bool

    @classmethod
    def find(cls, status: int, body: Any) -> Self | None:
        """Gateways send status 200 before they know the outcome, and then put the error in the body or its choice."""
        if status >= 400:
            return cls.read(status, body)
        parts = [body, *_listed(body.get("choices"))] if isinstance(body, dict) else _listed(body)
        for part in parts:
            if isinstance(part, dict) and (part.get("error") or part.get("object") == "error"):
                statuses = [code for code in cls.read(status, part).codes if re.fullmatch(r"[45]\d\d", code)]
                return cls.read(int(statuses[0]) if statuses else status, part)
        return None

    @classmethod
    def read(cls, status: int, body: Any) -> Self:
        fields = list(_fields("message", body))
        words = " ".join(dict.fromkeys(value for name, value in fields if name in WORDS))
        return cls(
            status,
            words or (json.dumps(body, ensure_ascii=False) if body else ""),
            tuple(value for name, value in fields if name in CODES),
            next((value for name, value in fields if name == "param"), ""),
            any(name == "reasons" for name, _ in fields),
        )

    def as_error(self, label: str, words: str, sent: Mapping[str, Any], no_access: ConfigError) -> HarnessError:
        """Tell failures of one call from those that every call would meet. `words` are safe to show."""
        status, said = self.status, f"{' '.join(self.codes)} {self.words}"
        failed = f"{label} {f'answered {status}' if status >= 400 else 'reported an error'}: {words}"
        if status == 402 or _SPENT.search(said):
            return HarnessError(f"The quota is spent for {label}: {words}\nAdd credit, then run the same command.")
        is_filtered = _FILTERED.search(said if status < 500 and status not in MAY_PASS else " ".join(self.codes))
        # Under an error's status, the bare word may be about a broken filter, which a harmless prompt will show.
        if self.is_moderation or is_filtered or (status < 400 and _MODERATION.search(said)):
            return Refused(f"{label} refused a prompt: {words}")
        if _TOO_FEW_TOKENS.search(said):
            return NoRoomToThink(failed)
        if status == 413 or (status != 429 and _TOO_LONG.search(said)):
            advice = (
                "Even a short prompt does not fit. Serve a longer window or, for the responder, lower "
                "decoding.max_tokens."
            )
            return TooLong(failed, ConfigError(f"{failed}\n{advice}"))
        if status == 429:
            return Transient(f"{failed}\nIf that lasts, lower models.ROLE.concurrency.")
        names_an_extra = _OF_AN_EXTRA.search(f"{self.setting} {said}") and any(name in sent for name in EXTRAS)
        if names_an_extra and status not in MAY_PASS and not self._rejected(sent):
            return Unanswered(failed, HarnessError(failed))  # retries would not help, and `refusals` tests it
        if not 400 <= status < 500 or status in MAY_PASS:
            return _Breakdown(failed) if status in (500, 501) else Transient(failed)
        if status in (404, 405):
            return no_access
        if status == 403:  # also how a firewall or a guardrail blocks one prompt
            return Unanswered(failed, no_access)
        if (setting := self._rejected(sent)) and _NOT_ACCEPTED.search(said):
            return RejectedSetting(f"{label} rejected {setting}: {words}", setting)
        settings = ", ".join(name for name in SETTINGS if name in sent)
        advice = (
            f"It rejects a harmless prompt too, so the cause is the server or a setting. It was sent {settings}. "
            "An openai: or lm-eval: model runs without temperature, top_p, seed or stop if models.ROLE.omit lists them."
        )
        return Unanswered(failed, HarnessError(f"{failed}\n{advice}"))

    def _rejected(self, sent: Mapping[str, Any]) -> str | None:
        named = (name for text in (self.setting, self.words) for name in SETTINGS if re.search(rf"\b{name}\b", text))
        return next((name for name in named if name in sent), None)


def _fields(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """The texts in an error, with their names. The request that some servers quote back is left out."""
    if isinstance(value, dict):
        if place := _listed(value.get("loc")):  # FastAPI's way to name a parameter
            yield "param", str(place[-1])
            yield "message", f"{place[-1]}:"
        for key, part in value.items():
            if key in (*WORDS, *CODES, "param"):
                yield from _fields(key, part)
    elif isinstance(value, list):
        for part in value:
            yield from _fields(name, part)
    elif value:
        yield name, str(value)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
