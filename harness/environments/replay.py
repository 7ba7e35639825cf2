"""The simulator that calls no model."""

from harness.core.plugins import backend
from harness.engine.backend import Backend


@backend("replay")
class ReplayBackend(Backend):
    """The corpus's own next user turn, as --simulator. The user does not react to the reply."""

    capabilities = frozenset({"replay"})
