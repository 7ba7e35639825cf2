"""Our tasks inside other tools."""
