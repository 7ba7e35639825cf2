"""One model on one or more vLLM servers, for evaluation and for a trainer's rollouts."""

import asyncio
import re
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import PurePath
from typing import Any

from harness.backends.server import Server, ServerOptions
from harness.backends.vllm_adapters import Adapter, Output, require_applied
from harness.core.errors import CallError, ConfigError, HarnessError, unknown
from harness.core.hashing import derive_seed
from harness.core.records import Message

OPENING_CHARACTERS = 200
LOAD_SLACK = 16  # about one dialogue's turns


class VllmServers:
    def __init__(self, label: str, model: str, urls: Sequence[str], options: ServerOptions) -> None:
        self._label = label
        self._model = model
        self._deployment = options.deployment
        self._servers = [Server(f"{label}@{url}", model, url, options.api_key_env, options) for url in urls]
        self._adapters: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._applying: set[str] = set()

    def check(self, tokenizer: str) -> None:
        """Token ids from another model's tokenizer would be answered with fluent nonsense."""
        if PurePath(self._model).name != self._loaded and PurePath(tokenizer).name == PurePath(self._model).name:
            raise ConfigError(
                f"'{self._model}' is the server's name for {self._loaded}. Name that model's hub name or folder in "
                "models.ROLE.source, for its tokenizer. Give an adapter as models.ROLE.adapter."
            )

    def describe(self) -> dict[str, Any]:
        return {"deployment": self._deployment or sorted(server.url for server in self._servers), "window": self.window}

    def listing(self) -> str:
        return min(server.listing() for server in self._servers)

    @property
    def window(self) -> int:
        return min(int(card["max_model_len"]) for card in self._cards)

    async def complete(
        self, prompt: list[int], settings: dict[str, Any], adapter: Adapter | None, messages: Sequence[Message] = ()
    ) -> Output:
        if adapter:
            await self.load(adapter)
        return await self._ask(self._choose(messages), prompt, settings, adapter)

    async def load(self, adapter: Adapter) -> None:
        await asyncio.gather(*(asyncio.shield(self._loading(server, adapter)) for server in self._servers))

    async def unload(self, adapter: Adapter) -> None:
        for server in self._servers:
            del self._adapters[server.url, adapter.name]
            async with server.client() as client:
                await client.post("/unload_lora_adapter", cast_to=str, body={"lora_name": adapter.name})

    async def close(self) -> None:
        self._adapters = {}
        for server in self._servers:
            await server.close()

    async def _ask(
        self, server: Server, prompt: list[int], settings: dict[str, Any], adapter: Adapter | None
    ) -> Output:
        body = {"model": adapter.name if adapter else self._model, "prompt": prompt, "return_token_ids": True}
        if settings.get("logprobs"):
            body["return_tokens_as_token_ids"] = True
        async with server.client() as client:
            answer: Any = await client.post("/completions", cast_to=object, body=body | settings)
        try:
            choice = answer["choices"][0]
            given = choice.get("logprobs") or {}
            likeliest = tuple(map(_by_id, given.get("top_logprobs") or ())) if settings.get("logprobs") else ()
            log_probs = list(given.get("token_logprobs") or ())
            return Output(list(choice["token_ids"]), choice["finish_reason"], log_probs, likeliest)
        except (KeyError, IndexError, TypeError):
            raise CallError(f"{self._label} answered without token ids. Is the server a recent vLLM?") from None

    def _choose(self, messages: Sequence[Message]) -> Server:
        """A dialogue goes to one server, whose cache holds its prefix, unless that one falls behind."""
        opening = [said["content"][: None if said["role"] == "system" else OPENING_CHARACTERS] for said in messages[:2]]
        own = self._servers[derive_seed(*opening) % len(self._servers)]
        idlest = min(self._servers, key=lambda server: server.load)
        return own if messages and own.load <= idlest.load + LOAD_SLACK else idlest

    def _loading(self, server: Server, adapter: Adapter) -> "asyncio.Task[None]":
        task = self._adapters.get(key := (server.url, adapter.name))
        if task is None or (task.done() and isinstance(task.exception(), CallError)):  # an outage may have passed
            self._adapters[key] = asyncio.create_task(self._load(server, adapter))
        return self._adapters[key]

    async def _load(self, server: Server, adapter: Adapter) -> None:
        """Later adapters are the same one after more training, so each server is checked once."""
        if adapter.name not in (server.models() or {}):
            await self._send(server, adapter)
        if server.url not in self._applying and await require_applied(adapter, server.url, partial(self._ask, server)):
            self._applying.add(server.url)

    async def _send(self, server: Server, adapter: Adapter) -> None:
        try:
            async with server.client() as client:
                body = {"lora_name": adapter.name, "lora_path": str(adapter.folder)}
                await client.post("/load_lora_adapter", cast_to=str, body=body)
        except HarnessError as error:
            raise ConfigError(
                f"{server.url} did not load the adapter in {adapter.folder}. It must see that folder, and be started "
                f"with VLLM_ALLOW_RUNTIME_LORA_UPDATING=True, --enable-lora and --max-lora-rank {adapter.slot_rank} "
                f"or more. {error}"
            ) from None

    @cached_property
    def _loaded(self) -> str:
        """The name of the weights behind the served name."""
        names = {PurePath(card.get("root") or self._model).name for card in self._cards}
        if len(names) > 1:
            raise ConfigError(f"The servers run different models as '{self._model}': {', '.join(sorted(names))}.")
        return names.pop()

    @cached_property
    def _cards(self) -> list[dict[str, Any]]:
        cards = []
        for server in self._servers:
            served = server.models()
            if served and self._model not in served:
                raise unknown(f"model at {server.url}:", self._model, served)
            if not served or not served[self._model].get("max_model_len"):
                raise ConfigError(
                    f"{server.url} does not list '{self._model}' as vLLM lists a base model. Does the URL end in /v1? "
                    "For other servers, write openai:NAME@URL."
                )
            cards.append(served[self._model])
        return cards


def _by_id(likeliest: dict[str, float] | None) -> dict[int, float]:
    ids = ((re.fullmatch(r"token_id:(\d+)", token), value) for token, value in (likeliest or {}).items())
    return {int(id[1]): value for id, value in ids if id}
