"""The cluster as a whole, and its brokers."""

from typing import NamedTuple

from wirebroker import __version__
from wirebroker.devtools.control.broker_control import BrokerStatus
from wirebroker.devtools.web.operations import Site


class Cluster(NamedTuple):
    version: str
    bootstrap_servers: str
    clock_shift_ms: int
    brokers: list[BrokerStatus]


async def describe_cluster(site: Site) -> Cluster:
    """The brokers of this process, and how far the clock has been advanced."""
    controls = site.controls
    shift_ms = controls.clock_shift_ms
    return Cluster(__version__, controls.bootstrap_servers, shift_ms, controls.broker_statuses())


async def restart(site: Site) -> None:
    """Stop every broker, and start them again on the same data and ports."""
    await site.controls.restart()


async def reset(site: Site) -> None:
    """Remove all faults, topics and offsets, bring every broker up, and apply the seed again."""
    await site.controls.reset()


async def advance_clock(site: Site, ms: int) -> None:
    """Move the clock on, so that retention and time-outs act with no waiting."""
    await site.controls.advance_clock(ms)


async def stop_broker(site: Site, broker: int, hand_over: bool = True) -> None:
    """Stop a broker. With `hand_over`, it first gives up the partitions that it leads."""
    await site.controls.stop_broker(broker, hand_over)


async def start_broker(site: Site, broker: int) -> None:
    """Start a stopped broker on its data and port."""
    await site.controls.start_broker(broker)


async def cut_off(site: Site, broker: int, from_clients: bool = False) -> None:
    """Cut a broker off from the others, and with `from_clients` from its clients too."""
    await site.controls.cut_off(broker, from_clients)


async def reconnect(site: Site, broker: int) -> None:
    """End a broker's being cut off."""
    await site.controls.reconnect(broker)
