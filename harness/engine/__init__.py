"""Seeds, caches and counts model calls, and runs many turns at once."""
