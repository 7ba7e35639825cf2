"""Typed options, profiles, and how flags and files become the settings of a run."""
