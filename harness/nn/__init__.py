"""Token-level access to a language model, for trainers. Importing this imports torch."""

from harness.nn.decoding import Sampled
from harness.nn.network import Network, Span

__all__ = ["Network", "Sampled", "Span"]
