"""Resolve what the user asked for into plugins, options and models. Nothing is loaded here."""
