from tests.support.helpers import ROOT
from tests.support.interface import interface


def test_the_public_interface_is_the_pinned_one():
    """Nothing may leave interface.txt, and whatever joins it is kept for good. docs/architecture.md says how to add."""
    assert interface() == (ROOT / "tests/interface.txt").read_text().splitlines()
