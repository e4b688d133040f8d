from tests.client.conftest import bootstrap, ours, transport, witness

__all__ = ["bootstrap", "ours", "transport", "witness"]
