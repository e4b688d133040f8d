"""Operations on the whole cluster and on its brokers."""

from typing import NamedTuple

from wirebroker import __version__
from wirebroker.devtools.control import coordinators
from wirebroker.devtools.control.broker_control import BrokerStatus
from wirebroker.devtools.control.operation import OperationContext, operation
from wirebroker.protocol.errors import ApiError, ErrorCode

_MAX_ADVANCE_MS = 100 * 366 * 24 * 3600 * 1000


class RemoteBroker(NamedTuple):
    id: int
    is_live: bool


class Cluster(NamedTuple):
    version: str
    bootstrap_servers: str
    clock_shift_ms: int
    brokers: list[BrokerStatus]
    is_on_zookeeper: bool
    remote_brokers: list[RemoteBroker]  # Those of other processes, as far as one here knows.
    schema_registry_url: str | None


@operation("GET", "/api/cluster")
async def describe_cluster(context: OperationContext) -> Cluster:
    """The brokers of this process, and how far the clock has been advanced."""
    brokers = context.brokers.statuses()
    addresses = ",".join(broker.address for broker in brokers)
    local = {broker.id for broker in brokers}
    nodes = context.brokers.image.nodes.values() if context.brokers.running else ()
    remote = sorted(RemoteBroker(n.id, not n.is_fenced) for n in nodes if n.id not in local)
    controls = context.controls
    shift_ms = controls.host.wall_shift_ms
    return Cluster(
        __version__,
        addresses,
        shift_ms,
        brokers,
        controls.is_on_zookeeper,
        remote,
        controls.registry.url if controls.registry else None,
    )


@operation("POST", "/api/cluster/restart")
async def restart(context: OperationContext) -> None:
    """Stop every broker, and start them again on the same data and ports."""
    await context.brokers.restart()


@operation("POST", "/api/cluster/reset")
async def reset(context: OperationContext, *, cancel_on_disconnect: bool = False) -> None:
    """Remove all faults, topics and offsets, bring every broker up, and apply the seed again."""
    await context.controls.reset(await context.abandoned(cancel_on_disconnect))


@operation("POST", "/api/cluster/advance-clock")
async def advance_clock(context: OperationContext, ms: int, *, keep_sessions: bool = False) -> None:
    """Advance the clock, so that retention and timeouts act with no waiting.

    With `keep_sessions`, the jump does not count towards the timeouts of group members.
    """
    host, brokers = context.controls.host, context.brokers
    if not 0 <= ms <= _MAX_ADVANCE_MS - host.wall_shift_ms:
        message = f"The clock goes forward, by 100 years at most in all: not by {ms!r} ms."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    host.advance(ms)
    for broker in brokers.running if keep_sessions else ():
        for shard in broker.services.groups.shards:
            shard.postpone_member_timeouts(ms)
    await coordinators.run_due_timers(brokers)
    for broker in brokers.running:
        await brokers.run_on(broker, broker.services.log_manager.expire_now)


@operation("POST", "/api/brokers/{broker}/stop")
async def stop_broker(context: OperationContext, broker: int, *, hand_over: bool = True) -> None:
    """Stop a broker.

    With `hand_over` it is a controlled shutdown, which first moves the leaders elsewhere. Without,
    the broker disappears while it still leads, as in a crash.
    """
    await context.brokers.stop(broker, hand_over=hand_over)


@operation("POST", "/api/brokers/{broker}/start")
async def start_broker(context: OperationContext, broker: int) -> None:
    """Start a stopped broker on its data and port."""
    await context.brokers.start(broker)


@operation("POST", "/api/brokers/{broker}/cut-off")
async def cut_off(context: OperationContext, broker: int, *, from_clients: bool = False) -> None:
    """Cut a broker off from the others, and with `from_clients` from its clients too.

    The others elect new leaders, while it still acts as the leader.
    """
    await context.brokers.cut_off(broker, from_clients=from_clients)


@operation("POST", "/api/brokers/{broker}/reconnect")
async def reconnect(context: OperationContext, broker: int) -> None:
    """Reconnect a broker that was cut off."""
    await context.brokers.reconnect(broker)
