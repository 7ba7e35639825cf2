"""The 1–5 rubric: its criteria, and a model's ratings by them."""
