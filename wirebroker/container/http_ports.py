"""Variables for the HTTP API's and the registry's ports, since Testcontainers passes no flags."""

import argparse
import os

from wirebroker.cli.http import port_number
from wirebroker.config.properties import unquoted
from wirebroker.config.values import SettingError

_VARIABLES = {"http_port": "WIREBROKER_HTTP_PORT", "registry_port": "WIREBROKER_REGISTRY_PORT"}
_EVERY_INTERFACE = ""


def apply_variables(options: argparse.Namespace) -> None:
    """Fills in the flags that were not given."""
    for option, variable in _VARIABLES.items():
        text = unquoted(variable, os.environ.get(variable, "").strip())
        # Kubernetes sets such a variable to a URL, for a service named wirebroker-registry.
        if not text or text.startswith("tcp://"):
            continue
        try:
            port = port_number(text)
        except argparse.ArgumentTypeError as error:
            raise SettingError(f"{variable}: {error}") from None
        if getattr(options, option) is None:
            setattr(options, option, port)
        if options.http_host is None:
            options.http_host = _EVERY_INTERFACE
