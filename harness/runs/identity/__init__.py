"""Which run is which: describe its settings, data and code, and find its folder."""
