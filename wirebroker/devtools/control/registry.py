"""A cluster's own schema registry, as the operations use it. It is imported only if it is on."""

from collections.abc import Sequence
from functools import partial

from wirebroker.client.client import Client
from wirebroker.client.models import Encoding, NewRecord
from wirebroker.host.machine import RunInThread
from wirebroker.schema_registry.client.client import RegistryClient
from wirebroker.schema_registry.client.local_transport import LocalTransport
from wirebroker.schema_registry.id_validation import validate_ids
from wirebroker.schema_registry.serde.decoder import Decoder
from wirebroker.schema_registry.serde.encoder import Encoder
from wirebroker.schema_registry.store import SchemaStore


class Registry:
    def __init__(self, client: Client, run_in_thread: RunInThread) -> None:
        self.url: str | None = None  # Set by whoever serves it.
        self.store = SchemaStore(client, run_in_thread)
        self.client = RegistryClient(LocalTransport(self.store))  # Faults do not apply to it.
        self.validate_ids = partial(validate_ids, self.store)
        self._run_in_thread = run_in_thread

    def new_decoder(self) -> Decoder:
        return Decoder(self.client, self._run_in_thread)

    async def encode(self, records: Sequence[NewRecord], encoding: Encoding) -> list[NewRecord]:
        encoder = await Encoder.open(self.client, encoding, self._run_in_thread)
        return await encoder.encode(records)
