"""Rating sheets for people, and their results."""
