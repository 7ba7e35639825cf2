"""What every run would otherwise do first in a process of its own: parse our source, to hash it."""

import pycocoevalcap.cider.cider  # noqa: F401
import sklearn.linear_model  # noqa: F401

from harness.core.fingerprint.built_in import KIT, built_in_code
from harness.runs.identity.code import ANSWERING, SCORING, TRAINING

built_in_code([*ANSWERING, *TRAINING, *SCORING, KIT, "harness.backends.transformers"])
