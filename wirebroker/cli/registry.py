"""`--registry URL`. The registry's client is imported only if it is given."""

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wirebroker.schema_registry.client.client import RegistryClient

# Confluent's names, so that one properties file serves its tools and ours.
_USER_INFO = "basic.auth.user.info", "schema.registry.basic.auth.user.info"
SETTINGS = (*_USER_INFO, "basic.auth.credentials.source")


def add_flag(parser: argparse.ArgumentParser, purpose: str) -> None:
    parser.add_argument("--registry", metavar="URL", help=f"a schema registry, {purpose}")


def open_registry(url: str, settings: Mapping[str, str], timeout_s: float) -> "RegistryClient":
    from wirebroker.schema_registry.client.client import RegistryClient
    from wirebroker.schema_registry.client.http_transport import HttpTransport

    user_info = next(filter(None, map(settings.get, _USER_INFO)), None)
    return RegistryClient(HttpTransport(url, user_info, timeout_s))
