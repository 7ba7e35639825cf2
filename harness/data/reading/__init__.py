"""Read text, JSON and tables as people save them."""
