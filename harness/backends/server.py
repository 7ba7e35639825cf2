"""One server that speaks OpenAI's API: its key, its concurrency limit, its retries and its errors."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from harness.backends.complaints import Complaint, NoRoomToThink, Transient, read_body
from harness.core import console
from harness.core.errors import CallError, ConfigError, HarnessError
from harness.core.hashing import digest
from harness.core.options import Options, option
from harness.engine.outcomes import EmptyAnswer, Refused, Unanswered

if TYPE_CHECKING:
    from openai import APIError, AsyncOpenAI, RetryEvent

OPENAI_KEY = "OPENAI_API_KEY"
OUTAGE_CALLS = 32
QUOTED_CHARACTERS = 500
# A model's card also holds times and ids, which change while its weights stay.
LISTED_OF_WEIGHTS = ("root", "parent", "meta", "digest", "quantization")
HIDDEN = "[hidden-"

_KEY_IN_PATH = re.compile(r"(?<=/)[\w%=+~-]*?(?:\bsk-|(?=[a-z]*\d)[a-z\d]{16}|[a-f\d]{4}-[a-f\d]{12})[^/,\s]*", re.I)
_PART_OF_A_KEY = re.compile(r"\bsk-[\w.*-]*[\w*]|[\w-]*\*{4,}[\w-]*")


class ServerOptions(Options):
    api_key_env: str | None = option(
        None, f"The variable that holds the key: {OPENAI_KEY}, but none for NAME@URL.", execution=True
    )
    deployment: str | None = option(
        None, "Your name for what a server runs. Runs and the cache then know it by this, and not by its URL."
    )
    check_weights: bool = option(
        True, "Check with a few short calls that a server still runs the same weights.", execution=True
    )
    concurrency: int = option(16, "The most requests in flight.", ge=1, execution=True)
    retries: int = option(5, "Retries after a rate limit, a server error or a time-out.", ge=0, execution=True)
    timeout: float = option(300, "Seconds to wait for one answer.", gt=0, execution=True)
    budget_calls: int | None = option(None, "Stop the command, resumably, after this many calls.", ge=0, execution=True)
    budget_tokens: int | None = option(None, "Stop it before this many tokens, in and out.", ge=0, execution=True)
    input_price: float | None = option(None, "Per million prompt tokens, for --dry-run.", ge=0, execution=True)
    output_price: float | None = option(None, "Per million completion tokens, for --dry-run.", ge=0, execution=True)


def shown(address: str) -> str:
    """An address for logs and files. Some gateways take a key as part of the path."""
    return re.sub(r"(://[^/,\s]*)(/[^,\s]*)", lambda url: url[1] + _KEY_IN_PATH.sub(_hidden, url[2]), address)


def _hidden(key: re.Match[str]) -> str:
    return f"{HIDDEN}{digest(key[0])[:8]}]"


def split_address(kind: str, name: str) -> tuple[str, list[str]]:
    """The model and the URLs in `NAME` or `NAME@URL,URL`."""
    model, at, rest = name.partition("@")
    urls = [url.strip().rstrip("/") for url in rest.split(",")] if at else []
    if HIDDEN in rest:
        raise ConfigError(
            f"Part of this {kind}: address was hidden as a possible key. Name the model with its whole URL."
        )
    for url in urls:
        if not model or not _is_plain_address(url):
            raise ConfigError(  # not quoted, since it may hold a password
                f"Write a server as {kind}:NAME@http://HOST:PORT/v1, with no password or key in the URL. "
                "Name the variable that holds a key in models.ROLE.api_key_env."
            )
    if not model or "://" in model:
        raise ConfigError(f"Write {kind}:NAME or {kind}:NAME@http://HOST:PORT/v1.")
    return model, list(dict.fromkeys(urls))


def _is_plain_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not set("@?#") & {*url}
        )
    except ValueError:
        return False


class Server:
    """`vet` is given each request's path and body and its answer, and raises if that is a failure in disguise."""

    def __init__(
        self,
        label: str,
        model: str,
        url: str,
        key_variable: str | None,
        options: ServerOptions,
        vet: Callable[[str, Any, Any], object] = lambda path, request, answer: None,
    ) -> None:
        self.url = shown(url)
        self._address = url
        self._vet = vet
        self._cards: dict[str, dict[str, Any]] | None = None
        self._last_failure: HarnessError | None = None
        self.load = 0
        """The calls in flight or waiting."""
        self._label = shown(label)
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
        access = self._access()
        import openai

        try:
            with openai.OpenAI(**access, max_retries=1, timeout=30) as client:
                return client.get(path, cast_to=object)
        except openai.APIConnectionError:
            raise HarnessError(f"Nothing answers at {self.url}. Check the address and the server.") from None
        except openai.APIError as error:
            # Many servers, and keys with narrow scopes, cannot list models and still work.
            if isinstance(error, openai.AuthenticationError) and "scope" not in error.message:
                raise self._complaint_as_error(Complaint.read(401, read_body(error.response.text)), {}) from None
            return None

    def models(self) -> dict[str, dict[str, Any]] | None:
        listing = self.get("/models")
        cards = listing.get("data") if isinstance(listing, dict) else None
        if not isinstance(cards, list):
            return None
        self._cards = {card["id"]: card for card in cards if isinstance(card, dict) and "id" in card}
        return self._cards

    def listing(self) -> str:
        """A digest of what `models` last said about the weights, or nothing."""
        card = (self._cards or {}).get(self._model, {})
        facts = {name: card[name] for name in LISTED_OF_WEIGHTS if card.get(name)}
        return digest(facts)[:16] if facts else ""

    def quote(self, words: str) -> str:
        """A server's words as a sentence, without the key that they may repeat."""
        for secret in (self._key(), *_KEY_IN_PATH.findall(urlsplit(self._address).path)):
            words = words.replace(secret, "[key]")
        words = " ".join(_PART_OF_A_KEY.sub("[key]", words[: 4 * QUOTED_CHARACTERS]).split())[:QUOTED_CHARACTERS]
        words = words.encode(errors="replace").decode() or "it gave no reason"
        return words if words[-1] in ".?!" else f"{words}."

    @asynccontextmanager
    async def client(self) -> AsyncIterator["AsyncOpenAI"]:
        """The client, once a slot is free. Its errors leave as ours."""
        import openai

        if self._connection is None:
            client = openai.AsyncOpenAI(
                **self._access(),
                max_retries=self._options.retries,
                timeout=self._options.timeout,
                on_retry=self._count_retry,
                http_client=openai.DefaultAsyncHttpxClient(event_hooks={"response": [self._sort_out]}),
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
            cause = (
                str(self._last_failure).partition("\n")[0] if event.status_code else f"{self._label} did not answer."
            )
            console.warn(
                f"{cause} Retry {event.attempt} of {event.max_attempts - 1} follows in "
                f"{event.planned_delay:.1f} s ({self._retries:,} so far)."
            )

    def _access(self) -> dict[str, Any]:
        """The ids of an OpenAI account, which the client takes from the environment, go only where its key does."""
        key = self._key()
        import openai

        unsent = () if self._key_variable == OPENAI_KEY else ("OpenAI-Organization", "OpenAI-Project")
        return {"api_key": key, "base_url": self._address, "default_headers": dict.fromkeys(unsent, openai.Omit())}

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

    async def _sort_out(self, response: Any) -> None:
        """Read every answer before the client does, so that it retries all that may pass and nothing else."""
        if response.is_redirect:
            return
        await response.aread()
        request, answer = read_body(await response.request.aread()), read_body(response.text)
        try:
            if complaint := Complaint.find(response.status_code, answer):
                raise self._complaint_as_error(complaint, request if isinstance(request, dict) else {})
            self._vet(response.request.url.path, request, answer)
        except HarnessError as failure:
            self._last_failure = response.extensions["failure"] = failure
            if not isinstance(failure, Transient | EmptyAnswer):
                response.headers["x-should-retry"] = "false"
            if response.is_success:
                response.status_code = 502

    def _complaint_as_error(self, complaint: Complaint, sent: dict[str, Any]) -> HarnessError:
        words = self.quote(complaint.words)
        if complaint.status == 401:
            fix = (
                f"Check {self._key_variable}" if self._key_variable else "Name its variable in models.ROLE.api_key_env"
            )
            return ConfigError(f"{self._label} refused the key: {words}\n{fix}.")
        hint = "" if self.url.endswith("/v1") else " Most servers' URLs end in /v1."
        no_access = ConfigError(f"Unknown model '{self._model}' at {self.url}, or no access to it: {words}{hint}")
        return complaint.as_error(self._label, words, sent, no_access)

    def _explain(self, error: "APIError") -> HarnessError:
        import openai

        if isinstance(error, openai.APIStatusError) and "failure" in error.response.extensions:
            failure: HarnessError = error.response.extensions["failure"]
            return failure
        if isinstance(error, openai.APITimeoutError):
            return CallError(
                f"{self._label} did not answer within {self._options.timeout:g} s. If it is only slow, raise "
                "models.ROLE.timeout or lower models.ROLE.concurrency."
            )
        return CallError(f"{self._label} failed: {self.quote(error.message)}")

    def _counted(self, failure: HarnessError) -> HarnessError:
        if not isinstance(failure, CallError) or isinstance(failure, Refused | Unanswered | NoRoomToThink):
            return failure
        self._failures_in_a_row += 1
        if self._failures_in_a_row < OUTAGE_CALLS:
            return failure
        return HarnessError(
            f"{failure}\nThat makes {OUTAGE_CALLS} calls in a row at {self.url}, so the run stops. "
            "Finished work is saved. Run the same command again once the cause is mended."
        )
