"""Ranking finished runs, and showing them."""
