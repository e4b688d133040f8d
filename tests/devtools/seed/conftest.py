from tests.client.conftest import ours, transport

__all__ = ["ours", "transport"]
