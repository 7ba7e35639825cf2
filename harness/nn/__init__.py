"""Token-level access to a language model, for trainers. Importing this imports torch."""

from harness.nn.continuation import Sampled
from harness.nn.encoder import Encoder
from harness.nn.network import Network, Span
from harness.nn.team import Team

__all__ = ["Encoder", "Network", "Sampled", "Span", "Team"]
