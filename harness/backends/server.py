"""One server that speaks OpenAI's API: its key, its concurrency limit, its retries and its errors."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from harness import console
from harness.config.options import Options, option
from harness.errors import CallError, ConfigError, HarnessError

if TYPE_CHECKING:
    from openai import APIError, AsyncOpenAI, RetryEvent

OPENAI_KEY = "OPENAI_API_KEY"
SPENT_QUOTA = "insufficient_quota"
FILTERED = ("content_filter", "content_policy_violation", "invalid_prompt")
OUTAGE_CALLS = 32
SETTINGS = ("max_completion_tokens", "max_tokens", "temperature", "top_p", "top_k", "seed", "stop", "reasoning_effort")

_NOT_ACCEPTED = re.compile(
    r"unsupported|unrecogni[sz]ed|unknown|unexpected|extra|invalid param|not (?:support|allow|permit|accept)", re.I
)


class ServerOptions(Options):
    api_key_env: str | None = option(
        None, f"The variable that holds the key: {OPENAI_KEY}, but none for NAME@URL.", execution=True
    )
    deployment: str | None = option(
        None, "Your name for what a server runs. Runs and the cache then know it by this, and not by its URL."
    )
    concurrency: int = option(16, "The most requests in flight.", ge=1, execution=True)
    retries: int = option(5, "Retries after a rate limit, a server error or a time-out.", ge=0, execution=True)
    timeout: float = option(300, "Seconds to wait for one answer.", gt=0, execution=True)
    budget_calls: int | None = option(None, "Stop the command, resumably, after this many calls.", ge=0, execution=True)
    budget_tokens: int | None = option(None, "Stop it before this many tokens, in and out.", ge=0, execution=True)
    input_price: float | None = option(None, "Per million prompt tokens, for --dry-run.", ge=0, execution=True)
    output_price: float | None = option(None, "Per million completion tokens, for --dry-run.", ge=0, execution=True)


class RejectedSetting(ConfigError):
    def __init__(self, message: str, setting: str) -> None:
        super().__init__(message)
        self.setting = setting


class FilteredPrompt(CallError):
    """The server will never answer this prompt."""


def split_address(kind: str, name: str) -> tuple[str, list[str]]:
    """The model and the URLs in `NAME` or `NAME@URL,URL`."""
    model, at, rest = name.partition("@")
    urls = [url.strip().rstrip("/") for url in rest.split(",")] if at else []
    for parts in map(urlsplit, urls):
        if not model or parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ConfigError(  # not quoted, since it may hold a password
                f"Write a server as {kind}:NAME@http://HOST:PORT/v1, with no password or key in the URL. "
                "Name the variable that holds a key in models.ROLE.api_key_env."
            )
    if not model:
        raise ConfigError(f"Write {kind}:NAME or {kind}:NAME@http://HOST:PORT/v1.")
    return model, list(dict.fromkeys(urls))


class Server:
    def __init__(self, label: str, model: str, url: str, key_variable: str | None, options: ServerOptions) -> None:
        self.url = url
        self.load = 0
        """The calls in flight or waiting."""
        self._label = label
        self._model = model
        self._key_variable = key_variable
        self._options = options
        self._connection: tuple[AsyncOpenAI, asyncio.Semaphore] | None = None
        self._retries = self._retries_shown = self._failures_in_a_row = 0
        self._shown_at = -float("inf")
        self._in_flight: set[asyncio.Future[None]] = set()
        self._stopped: HarnessError | None = None

    def get(self, path: str) -> Any:
        """Ask something that is free, so that a bad key or address shows before any work. None if it cannot say."""
        key = self._key()
        import openai

        try:
            with openai.OpenAI(api_key=key, base_url=self.url, max_retries=1, timeout=30) as client:
                return client.get(path, cast_to=object)
        except openai.APIConnectionError as error:
            raise HarnessError(f"Nothing answers at {self.url}. Check the address and the server.") from error
        except openai.APIError as error:
            # Many servers, and keys with narrow scopes, cannot list models and still work.
            if isinstance(error, openai.AuthenticationError) and "scope" not in error.message:
                raise self._explain(error) from None
            return None

    def models(self) -> dict[str, dict[str, Any]] | None:
        listing = self.get("/models")
        cards = listing.get("data") if isinstance(listing, dict) else None
        return {card["id"]: card for card in cards if "id" in card} if isinstance(cards, list) else None

    @asynccontextmanager
    async def client(self) -> AsyncIterator["AsyncOpenAI"]:
        """The client, once a slot is free. Its errors leave as ours."""
        import openai

        if self._connection is None:
            client = openai.AsyncOpenAI(
                api_key=self._key(),
                base_url=self.url,
                max_retries=self._options.retries,
                timeout=self._options.timeout,
                on_retry=self._count_retry,
                http_client=openai.DefaultAsyncHttpxClient(event_hooks={"response": [_never_retry_a_spent_quota]}),
            )
            self._connection = client, asyncio.Semaphore(self._options.concurrency)
        client, slots = self._connection
        self.load += 1
        try:
            async with slots:
                with self._calling():
                    yield client
        except HarnessError as error:
            if not isinstance(error, CallError | ConfigError):
                self._stopped = error
                await asyncio.gather(*map(asyncio.shield, self._in_flight))  # they are paid for, so let them be saved
            raise
        finally:
            self.load -= 1

    @contextmanager
    def _calling(self) -> Iterator[None]:
        import openai

        if self._stopped:
            raise self._stopped
        self._in_flight.add(call := asyncio.get_running_loop().create_future())
        try:
            yield
            self._failures_in_a_row = 0
        except openai.APIError as error:
            raise self._counted(self._explain(error)) from None  # the cause may quote the key
        except CallError as error:
            raise self._counted(error) from None
        finally:
            self._in_flight.remove(call)
            call.set_result(None)

    async def close(self) -> None:
        if self._retries > self._retries_shown:
            console.say(f"{self._label}: {self._retries:,} retries in all.")
        if self._connection:
            await self._connection[0].close()
        self._connection, self._stopped, self._retries_shown = None, None, self._retries

    async def _count_retry(self, event: "RetryEvent") -> None:
        self._retries += 1
        if time.monotonic() - self._shown_at > console.LOG_SECONDS:
            self._shown_at, self._retries_shown = time.monotonic(), self._retries
            cause = f"answered {event.status_code}" if event.status_code else "did not answer"
            console.warn(
                f"{self._label} {cause}. Retry {event.attempt} of {event.max_attempts - 1} follows in "
                f"{event.planned_delay:.1f} s ({self._retries:,} so far)."
            )

    def _key(self) -> str:
        if self._key_variable is None:
            return "no-key"  # the client would otherwise send OPENAI_API_KEY to this server
        if key := os.environ.get(self._key_variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise ConfigError(f"The key in {self._key_variable} holds a line break or another stray character.")
            return key
        if self._key_variable != OPENAI_KEY:
            # Not quoted: users sometimes put the key itself here.
            raise ConfigError(f"{self._label} needs a key, but the variable named in api_key_env is not set.")
        raise ConfigError(f"{self._label} needs a key. Set the environment variable {OPENAI_KEY}.")

    def _explain(self, error: "APIError") -> HarnessError:
        """Tell failures of one call from those that every call would meet."""
        status = getattr(error, "status_code", None)
        detail = str(error.body.get("message", error.message) if isinstance(error.body, dict) else error.message)
        detail = detail.replace(self._key(), "[key]")[:400]
        if status == 401:
            fix = f"Check {self._key_variable}" if self._key_variable else "Set models.ROLE.api_key_env"
            return ConfigError(f"{self._label} refused the key. {fix}.")
        if status in (403, 404):
            hint = "" if self.url.endswith("/v1") else " Most servers' URLs end in /v1."
            return ConfigError(f"Unknown model '{self._model}' at {self.url}, or no access to it: {detail}{hint}")
        if error.code == SPENT_QUOTA or status == 402:
            return HarnessError(f"The quota for {self._label} is spent. Add credit, then run the same command.")
        if error.code in FILTERED:
            return FilteredPrompt(f"{self._label} refused the prompt: {detail}")
        if status in (400, 422):
            named = re.search(rf"\b({'|'.join(SETTINGS)})\b", f"{error.param} {detail}")
            if named and _NOT_ACCEPTED.search(f"{error.code} {detail}"):
                return RejectedSetting(f"{self._label} rejected {named[1]}: {detail}", named[1])
        return CallError(f"{self._label} failed{f' with status {status}' if status else ''}: {detail}")

    def _counted(self, failure: HarnessError) -> HarnessError:
        if type(failure) is not CallError:
            return failure
        self._failures_in_a_row += 1
        if self._failures_in_a_row < OUTAGE_CALLS:
            return failure
        return HarnessError(
            f"{failure}\nThat makes {OUTAGE_CALLS} calls in a row at {self.url}, so the run stops. "
            "Finished work is saved. Run the same command again once the cause is mended."
        )


async def _never_retry_a_spent_quota(response: Any) -> None:
    """OpenAI reports it under the same status as a rate limit."""
    if response.status_code == 429 and SPENT_QUOTA.encode() in await response.aread():
        response.headers["x-should-retry"] = "false"
