"""Typed options, profiles, and the merging of flags and files."""
