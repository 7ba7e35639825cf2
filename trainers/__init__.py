"""The built-in trainers. Modules with a leading underscore are their shared parts, and may import torch."""
