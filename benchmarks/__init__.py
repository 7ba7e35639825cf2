"""Our speed against the peers, in one run: python -m benchmarks"""

import os

# TRL would report each of its trainers to the Hub.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
