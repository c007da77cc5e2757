import pytest
from pages import local_language_model


@pytest.fixture
def assistant(shop, monkeypatch):
    """A local server, which `shop` may ask."""
    shop.configure(assistant_models=["small", "large"])
    with local_language_model(monkeypatch) as model:
        yield model
