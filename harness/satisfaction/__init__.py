"""The 0–5 satisfaction score, which rewards rollouts and judges results."""
