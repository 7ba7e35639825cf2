"""A back end under a contract's tests."""

import asyncio

from harness import Context, Role
from harness.core.settings import Decoding
from harness.engine.context import Trace
from harness.engine.engine import Engine
from harness.runs.resolve.models import create_backends
from harness.runs.resolve.request import Request


class Subject:
    def __init__(self, kind, settings):
        self.kind = kind
        self.settings = {f"models.responder.{key}": value for key, value in settings.items()}
        self.backend = create_backends({"responder": Role("")}, Request.of(self.settings))["responder"]
        self.backend.check()
        self.loop = asyncio.new_event_loop()

    def ask(self, work, cache=False, backend=None):
        """The model stays loaded between tests."""
        engine = Engine({"responder": backend or self.backend}, Decoding(max_tokens=12), 0, cache)
        self.trace, self.usage = Trace("turn"), engine.usage["responder"]
        return self.loop.run_until_complete(work(Context(engine, self.trace)))

    def close(self):
        self.loop.run_until_complete(self.backend.close())
        if batchers := asyncio.all_tasks(self.loop):  # they have yet to see that nothing waits
            self.loop.run_until_complete(asyncio.wait(batchers))
        self.loop.close()
