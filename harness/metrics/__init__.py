"""The built-in scorers, and the intervals around every score."""
