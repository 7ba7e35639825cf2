"""What the local judge is made of. Importing this does not import torch."""

LANGUAGE_MODEL = "distilbert/distilgpt2"
"""Of another family than the policies we train, so that the judge does not favour their own text."""

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"

MODELS: tuple[str, ...] = (LANGUAGE_MODEL, ENCODER)

VERSION = 4
"""Identifies the formula in cache keys. Raise it whenever a reply's score could change."""
