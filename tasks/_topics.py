"""The nine topics that the CoCT paper takes from Cskills. Every task offers them."""

from harness import Label

TOPICS = (
    Label("sports", aliases=["sport"]),
    Label("travel"),
    Label("art"),
    Label("music"),
    Label("technology"),
    Label("food and drink", aliases=["food"]),
    Label("hobbies and crafts", aliases=["hobbies"]),
    Label("entertainment"),
    Label("animal", aliases=["animals"]),
)
