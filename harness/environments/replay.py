"""The simulator that calls no model."""

from harness.engine.backend import Backend, backend


@backend("replay")
class ReplayBackend(Backend):
    """The corpus's own next user turn, as --simulator. The user does not react to the reply."""

    capabilities = frozenset({"replay"})
