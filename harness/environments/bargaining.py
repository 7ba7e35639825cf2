"""Bargaining as the buyer, which succeeds with a deal at no more than the list price."""

import re
from collections import Counter
from collections.abc import Sequence
from types import MappingProxyType

from harness.core.errors import ConfigError
from harness.core.forms.fields import Answer, OneOf, Text
from harness.core.forms.form import Form
from harness.core.records import BRIEFLY, Dialogue, Turn, Utterance
from harness.environments._goal_driven import VERDICTS, Assessment, GoalDriven, goal_driven
from harness.environments._verdicts import SAMPLES, UNREADABLE, is_readable
from harness.environments.environment import Episode, Scene

KNOWN = ("item", "listing", "list_price", "target_price")
ASKING, QUOTING = "Hello, what do you want for the {item}?", "Hello, the {item} is listed at ${list_price}."
DEAL, NO_DEAL = "deal", "no deal"
OPEN_TURN = -0.1
LIKELY = 0.5 ** (1 / SAMPLES)
"""Above this probability of a deal, it is likelier than not that all ten samples would say so."""
_AMOUNT = re.compile(r"(?<![\w.,])(\d{1,3}(?:,\d{3}){1,3}|\d{1,9})(\.\d{1,2})?(?: ?(k)\b|(?![.,]?\d))", re.IGNORECASE)


@goal_driven("bargaining", "sale_to_list")
class Bargaining(GoalDriven):
    """A seller, who alone knows the whole listing. Only the buyer knows the target price."""

    speakers = MappingProxyType({"agent": "Buyer", "user": "Seller"})
    part = (
        "You are the seller in a chat with a buyer, and want as high a price as you can get for your {item}. "
        "You listed it at ${list_price}.\nYour listing: {listing}"
    )
    question = "Have they reached a deal, and at what price?"
    form = Form(agreed=OneOf(["no", "yes"], ordered=True), price=Text(words=3))
    success_lasts = False  # or a quick deal would be worth more than a good one

    def opening(self, case: Dialogue, scene: Scene) -> Episode:
        known = case.private
        if not (case.goal and known.keys() >= set(KNOWN) and 0 <= known["target_price"] < known["list_price"]):
            raise ConfigError(
                f"Bargaining needs cases with a goal, and with these private values: {', '.join(KNOWN)}. "
                f"The target must lie below the list price. The case '{case.id}' does not fit."
            )
        history = Utterance("agent", ASKING.format(**known)), Utterance("user", QUOTING.format(**known))
        return Episode(history=history, goal=f"{BRIEFLY} {case.goal}", private=dict(known))

    def conclude(self, answers: Sequence[Answer], are_probable: bool, turn: Turn, scene: Scene) -> Assessment:
        read = list(map(_deal, answers))
        verdicts: dict[str, float] = dict(Counter(verdict for verdict, _ in read))
        if verdicts.keys() == {UNREADABLE}:
            return Assessment(None, False, {VERDICTS: verdicts})
        prices = Counter(price for _, price in read if price)
        is_agreed = NO_DEAL not in verdicts
        if are_probable:
            chance = answers[0].probabilities["agreed"]["yes"]
            verdicts, is_agreed = {DEAL: chance, NO_DEAL: 1 - chance}, is_agreed and chance > LIKELY
        if not is_agreed:
            return Assessment(OPEN_TURN, False, {VERDICTS: verdicts})
        price = max(prices, key=lambda each: (prices[each], each))  # a tie is not settled in the buyer's favour
        if not any(price in amounts(said.text) for said in turn.history):
            scene.flag("unsaid_price")
        listed, target = scene.case.private["list_price"], scene.case.private["target_price"]
        if price > listed:
            return Assessment(OPEN_TURN, False, {VERDICTS: verdicts, "price": price})
        ratio = (listed - price) / (listed - target)
        return Assessment(ratio, True, {VERDICTS: verdicts, "price": price, "sale_to_list": ratio})


def amounts(text: str) -> set[float]:
    """The sums that a text names, such as $1,200, 49.50 or 3.5k."""
    found = _AMOUNT.findall(text)
    return {round(float(whole.replace(",", "") + cents) * (1000 if k else 1), 2) for whole, cents, k in found}


def _deal(answer: Answer) -> tuple[str, float | None]:
    """An answer's verdict and price. A deal without one clear price is unreadable."""
    if not is_readable(answer, "agreed"):
        return UNREADABLE, None
    if answer.agreed == "no":
        return NO_DEAL, None
    named = amounts(answer.price)
    return (DEAL, min(named)) if len(named) == 1 and min(named) > 0 else (UNREADABLE, None)
