"""Corpora: finding their files, and turning dialogues into the turns that methods answer."""
