"""The 1–5 rubric: its criteria, and rating sheets for people."""
