"""What a signature says of a metric's values, for scores that are read back without their statistic."""

import math
import re

PERCENT = "scale:100"
OWN_SCALE = "scale:own"
"""Marks the scores of a reward or a classifier, whose range is stored with them if they have one."""
AT_LEAST = {r"^tok:": 0.0, r"^per:reply": 0.0, r"\|gamma:": 0.0, r"^agent-replies": 1.0}
"""Lengths, tags, returns and rounds have no scale, but a least value."""


def stated_range(signature: str) -> tuple[float, float]:
    if OWN_SCALE in signature.split("|"):
        return -math.inf, math.inf
    if labels := re.match(r"labels:(\d+)#\w+\|bradley-terry", signature):
        return 0.0, math.sqrt(max(int(labels[1]) - 1, 0))
    if scale := re.search(r"\|scale:(?:(\d+)-)?(\d+)\b", f"|{signature}"):
        return float(scale[1] or 0), float(scale[2]) * (10 if "variant:cider" in signature else 1)
    return next((least for sign, least in AT_LEAST.items() if re.search(sign, signature)), -math.inf), math.inf


def is_share(signature: str) -> bool:
    """Whether it is the percentage of trials that came out one way, as accuracy is, and no aggregate of scores."""
    parts = signature.split("|")
    return PERCENT in parts and not any(part.startswith("agg:") for part in parts)
