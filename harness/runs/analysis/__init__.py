"""What a run did, beyond its scores: confusions, transitions, tags and values."""
