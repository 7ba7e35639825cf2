"""Text in another language is refused until it is named, and terse English is not."""

import pytest

from harness import DataError
from harness.core.language import require_english
from tests.support.corpora import foreign

TICKETS = ["Order 4411 never arrived.", "Refund issued today.", "Parcel damaged.", "Replacement ships Monday."]
TICKETS += ["Login fails.", "Password reset sent."]


def test_terse_english_runs(cli):
    assert cli("run --method previous --judge none --json --task", foreign(TICKETS)).json["examples"] == 3


@pytest.mark.parametrize(
    "text",
    [
        "Order 4411 never arrived. Refund issued today. " * 30,
        "Nausea, fever, abdominal pain. Duration? 3 days. Paracetamol 500mg, fluids, rest. Allergies: penicillin.",
        "u ok? nah im sad. y? bf left. aw sry bro. thx. wanna talk? idk maybe l8r",
        "4411",
    ],
)
def test_other_terse_english_passes(text):
    require_english([text], "It")


@pytest.mark.parametrize(
    "text",
    [
        "Bestellung 4411 nie angekommen. Erstattung heute veranlasst.",
        "Pedido 4411 nunca llegó. Reembolso emitido hoy. Paquete roto. Enviamos otro mañana.",
        "Saya tidak bisa tidur malam ini. Apa yang membuat kamu cemas sekarang?",
        "Jeg kan ikke sove for tiden, og jeg er meget træt. Har du prøvet at tale med en læge om det?",
        "订单没有到。今天已退款。",
        "Заказ не пришёл.",
    ],
)
def test_other_languages_are_caught(text):
    with pytest.raises(DataError, match=r"task\.language"):
        require_english([text], "It")
