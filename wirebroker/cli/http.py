"""`--http-port` and `--registry-port`: flags, token and sockets. Their code loads on demand."""

from __future__ import annotations

import argparse
import errno
import logging
import os
import re
from typing import TYPE_CHECKING

from wirebroker.server.failure import BrokerFailure

if TYPE_CHECKING:
    import socket

    import trio

    from wirebroker.devtools.control.controls import Controls

logger = logging.getLogger("wirebroker.http")

TOKEN_VARIABLE = "WIREBROKER_HTTP_TOKEN"
_REMEDIES = {
    errno.EADDRINUSE: "the port is in use; stop what holds it, or choose another {flag}",
    errno.EACCES: "that port needs more rights; give {flag} one above 1023",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--http-port",
        type=port_number,
        metavar="N",
        help="serve the console, the JSON API and metrics on this port; 0 picks a free one",
    )
    parser.add_argument(
        "--registry-port",
        type=port_number,
        metavar="N",
        help="serve a schema registry on this port, usually 8081; 0 picks a free one",
    )
    parser.add_argument(
        "--http-host",
        metavar="ADDRESS",
        help=f"where to serve both (default: localhost); elsewhere they need {TOKEN_VARIABLE}, "
        "or the token that is made and logged without it",
    )


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def start(options: argparse.Namespace, controls: Controls, tasks: trio.Nursery) -> str | None:
    """Listens on the ports that were asked for, before the brokers do. Returns the API's URL."""
    import secrets

    from wirebroker.config.views import Endpoint
    from wirebroker.devtools.web.access_control import AccessPolicy
    from wirebroker.host.network import is_loopback
    from wirebroker.server.listeners import format_address, local_endpoint

    given = _given_token()
    host = ("localhost" if options.http_host is None else options.http_host).strip("[]").lower()
    for_api = _bind(host, options.http_port, "--http-port")
    for_registry = _bind(host, options.registry_port, "--registry-port")
    is_local = all(is_loopback(each.getsockname()[0]) for each in (*for_api, *for_registry))
    made = (
        secrets.token_urlsafe(24) if not given and (controls.is_secured or not is_local) else None
    )
    access = AccessPolicy(host if is_local else None, given or made)

    def url_of(sockets: list[socket.socket]) -> str:
        endpoint = local_endpoint(Endpoint("HTTP", host, sockets[0].getsockname()[1]))
        return f"http://{format_address(endpoint)}"

    if for_api:
        from wirebroker.devtools.web.app import serve

        tasks.start_soon(serve, controls, access, for_api)
        logger.info("The console is at %s/", url_of(for_api))
    if for_registry:
        from wirebroker.devtools.web.registry_server import serve_registry

        tasks.start_soon(serve_registry, controls, access, for_registry)
        controls.require_registry().url = url_of(for_registry)
        logger.info("The schema registry is at %s", url_of(for_registry))
    if made:
        logger.warning(
            "HTTP needs this token, which in a browser is the password (set %s to choose it): %s",
            TOKEN_VARIABLE,
            made,
        )
    return url_of(for_api) if for_api else None


def _given_token() -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not re.fullmatch("[!-~]*", token):
        raise BrokerFailure(f"{TOKEN_VARIABLE} must be ASCII without spaces, to fit in a header")
    return token or None


def _bind(host: str, port: int | None, flag: str) -> list[socket.socket]:
    from wirebroker.host.real.network import listen

    if port is None:
        return []
    try:
        return [each.listening_socket for each in listen(host, port)]
    except (OSError, UnicodeError) as error:
        remedy = _REMEDIES.get(getattr(error, "errno", 0), "").format(flag=flag)
        remedy = remedy or f"{error}; give --http-host an address of this machine"
        raise BrokerFailure(f"cannot serve HTTP on {host}:{port}: {remedy}") from None
