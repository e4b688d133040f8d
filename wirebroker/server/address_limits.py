"""Connection limits per IP address: max.connections.per.ip and its overrides."""

import logging
import socket
from functools import partial

from wirebroker.config.settings import Settings
from wirebroker.config.values import split_list
from wirebroker.config.views import ConnectionSettings
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.server.failure import BrokerFailure

logger = logging.getLogger("wirebroker.server")

_SETTING = "max.connections.per.ip.overrides"


class AddressLimits:
    def __init__(self, host: Host, settings: Settings, changed: Signal) -> None:
        self._host = host
        self._settings = settings.view(ConnectionSettings)
        self._changed = changed
        self._resolved_text = str(settings.static[_SETTING])
        self._limits, problems = _resolve(self._resolved_text)
        if problems:
            raise BrokerFailure(problems[0])

    def limit_for(self, address: str) -> int:
        return self._limits.get(address, self._settings.max_connections_per_ip)

    async def watch_config(self) -> None:
        """Apply config changes. A bad host name only warns: fixing it needs a running broker."""
        settings = self._settings
        changed = Condition(
            lambda: settings.max_connections_per_ip_overrides != self._resolved_text,
            [self._changed],
        )
        while True:
            await wait(changed)
            text = self._resolved_text = settings.max_connections_per_ip_overrides
            self._limits, problems = await self._host.run_in_thread(partial(_resolve, text))
            if problems:
                logger.warning("%s; the other entries apply", problems[0])


def _resolve(overrides: str) -> tuple[dict[str, int], list[str]]:
    limits: dict[str, int] = {}
    problems = []
    for pair in split_list(overrides):
        name, _, count = pair.rpartition(":")
        try:
            found = socket.getaddrinfo(name.strip(), 0, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            problems.append(f"{_SETTING} names {name!r}, which has no address ({error})")
        else:
            limits |= {str(sockaddr[0]): int(count) for *_, sockaddr in found}
    return limits, problems
