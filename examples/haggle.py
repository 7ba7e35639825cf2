"""An environment and its task. Try: harness run --plugin examples/haggle.py --task market --method direct"""

import re

from harness import Corpus, Dialogue, Episode, Options, Outcome, Utterance, environment, option, task


class HaggleOptions(Options):
    discount: float = option(0.5, "The largest share of the price that a seller may give up.", ge=0, le=1)


@environment("haggle", options=HaggleOptions, endings=["deal", "insulted"], pays=True)
class Haggle:
    """A seller with a secret lowest price. A deal pays the share of the asking price that the buyer saved."""

    def open(self, case, scene):
        lowest = case.private["price"] * (1 - scene.random.uniform(0, scene.options.discount))
        return Episode(history=case.utterances, goal=case.goal, private={**case.private, "lowest": lowest})

    async def step(self, episode, reply, scene):
        if not (numbers := re.findall(r"\d{1,9}(?:\.\d+)?", reply.replace(",", ""))):
            return Outcome(episode.answered("Name your price."))
        offer, price, lowest = float(numbers[-1]), episode.private["price"], episode.private["lowest"]
        if offer >= lowest:
            saved = max(1 - offer / price, -1)
            return Outcome(episode.answered("Deal."), reward=saved, ending="deal", details={"paid": offer})
        if offer < lowest / 2:
            return Outcome(episode.answered("That is an insult. Goodbye."), reward=-1, ending="insulted")
        return Outcome(episode.answered("Too low. Try again."))


@task("market", environment="haggle")
def market(source):
    """Ninety lamps for sale."""
    splits = {"train": [], "validation": [], "test": []}
    for price, split in zip(range(10, 100), list(splits) * 30, strict=True):
        opening = (Utterance("user", f"This lamp is yours for {price} dollars."),)
        splits[split].append(Dialogue(f"lamp-{price}", opening, goal="Pay little.", private={"price": price}))
    persona = "You are buying a lamp. End each reply with your offer, in digits."
    return Corpus(splits, strategies=("Offer", "Find fault", "Insist"), persona=persona, has_references=False)
