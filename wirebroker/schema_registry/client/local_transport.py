"""Calls the registry's routes in this process, on a cluster's `_schemas` or on a copy in memory."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from starlette.datastructures import QueryParams

from wirebroker.client.client import Client
from wirebroker.host.machine import RunInThread
from wirebroker.schema_registry.call import Call
from wirebroker.schema_registry.client.client import RegistryClient, RestCall, as_refusal
from wirebroker.schema_registry.records import StoreRecord
from wirebroker.schema_registry.rest import ROUTES
from wirebroker.schema_registry.state import RegistryState
from wirebroker.schema_registry.store import SchemaStore, Store

T = TypeVar("T")


class LocalTransport:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def send(self, call: RestCall) -> Any:
        with as_refusal():
            arguments = Call(call.path, QueryParams(call.query), json.dumps(call.body).encode())
            return await ROUTES[call.route][call.method](self._store, arguments)


def registry_of(client: Client, run_in_thread: RunInThread) -> RegistryClient:
    """It may write beside a registry that is being served: see `SchemaStore`."""
    return RegistryClient(LocalTransport(SchemaStore(client, run_in_thread)))


async def dry_run_on(client: Client, run_in_thread: RunInThread) -> RegistryClient:
    """It begins with the cluster's schemas, and keeps its changes to itself."""
    with as_refusal():
        state = await SchemaStore(client, run_in_thread).read(lambda state: state)
    return RegistryClient(LocalTransport(_MemoryStore(state, run_in_thread)))


class _MemoryStore:
    def __init__(self, state: RegistryState, run_in_thread: RunInThread) -> None:
        self._state = state
        self._run_in_thread = run_in_thread

    async def read(self, query: Callable[[RegistryState], T]) -> T:
        return await self._run_in_thread(partial(query, self._state))

    async def write(self, decide: Callable[[RegistryState], tuple[list[StoreRecord], T]]) -> T:
        records, result = await self.read(decide)
        for record in records:
            self._state.replay(record)
        return result
