import pytest

from harness.runs.resolve.lookup import REGISTRIES


@pytest.fixture(autouse=True)
def plugins_of_its_own(monkeypatch):
    """Tests load files with the same plugins from different folders."""
    for registry in REGISTRIES:
        registry.all()
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))
