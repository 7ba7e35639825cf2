"""Back ends whose answers a test writes. Also loadable with --plugin."""

import asyncio
from collections import defaultdict

from harness import Backend, Completion, Options, backend
from harness.core.settings import Decoding
from harness.engine.context import Context, Trace
from harness.engine.engine import Engine
from harness.judges.criteria import CRITERIA

SCRIPTS = {}
REQUESTS = defaultdict(list)
DIMENSIONS = ("acceptance", "effectiveness", "sensitivity", "fluency", "emotion")


@backend("scripted")
class Scripted(Backend):
    """`scripted:NAME` answers with `SCRIPTS[NAME](request)`."""

    capabilities = frozenset({"generate", "prefill"})

    async def generate(self, request):
        REQUESTS[self.name].append(request)
        text = SCRIPTS[self.name](request)
        if isinstance(text, Completion):
            return text
        return Completion(text, len(text.split()), prompt_tokens=len(prompt_of(request).split()))


@backend("vowels")
class Vowels(Backend):
    """A reward that varies with the reply and needs no model."""

    capabilities = frozenset({"rate"})
    _sources = None  # the stored runs name this judge, whatever becomes of this file

    async def rate(self, request):
        return dict.fromkeys(DIMENSIONS, sum(map(request.response.count, "aeiou")) % 7 / 6)


def script(name, answer):
    """Register a fixed text or a function, and return the model's spelling."""
    SCRIPTS[name] = answer if callable(answer) else lambda request: answer
    REQUESTS.pop(name, None)
    return f"scripted:{name}"


def scripted_backend(name, answer):
    script(name, answer)
    return Scripted(name, Options())


def prompt_of(request):
    return "\n".join(message["content"] for message in request.messages)


def verdict(*grades):
    return "\n".join(f"{name.capitalize()}: {grade}" for name, grade in zip(DIMENSIONS, grades, strict=True))


def with_context(responder, work, *, scope="turn", seed=0, cache=False, options=None, **decoding):
    """Run `work(ctx)` against one back end, and return its result and the trace."""

    async def go():
        async with Engine({"responder": responder}, Decoding(**decoding), seed, cache) as engine:
            trace = Trace(scope)
            return await work(Context(engine, trace, options)), trace

    return asyncio.run(go())


def ratings(*grades):
    return "\n".join(f"{name.capitalize()}: {grade}" for name, grade in zip(CRITERIA, grades, strict=True))
