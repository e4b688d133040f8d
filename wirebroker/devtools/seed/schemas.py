"""Registers a seed's schemas, and encodes its records. It is imported only if it has some."""

from wirebroker.client.client import Client
from wirebroker.client.models import Encoding
from wirebroker.devtools.seed.documents import error_at, errors_located_at
from wirebroker.devtools.seed.seed_file import Seed, SeedRecord, SeedTopic
from wirebroker.host.machine import RunInThread
from wirebroker.schema_registry.client.client import RegistryClient
from wirebroker.schema_registry.client.local_transport import dry_run_on, registry_of
from wirebroker.schema_registry.serde.encoder import Encoder, EncodingError


class SeedSchemas:
    def __init__(self, client: Client, seed: Seed, run_in_thread: RunInThread) -> None:
        self._client = client
        self._seed = seed
        self._run_in_thread = run_in_thread
        self._ids: list[int] = []
        self._topics: list[SeedTopic] = []

    async def try_out(self) -> list[SeedTopic]:
        """The topics with their records encoded. It changes nothing."""
        registry = await dry_run_on(self._client, self._run_in_thread)
        self._ids = await self._register(registry)
        self._topics = [await self._encoded(registry, each) for each in self._seed.topics]
        return self._topics

    async def register(self) -> list[SeedTopic]:
        registry = registry_of(self._client, self._run_in_thread)
        if await self._register(registry) == self._ids:  # Or another process registered meanwhile.
            return self._topics
        return [await self._encoded(registry, each) for each in self._seed.topics]

    async def _register(self, registry: RegistryClient) -> list[int]:
        ids = []
        for subject, definition, compatibility, where in self._seed.schemas:
            with errors_located_at(where):
                if compatibility is not None:
                    await registry.set_compatibility(subject, compatibility)
                ids.append((await registry.register(subject, definition)).id)
        return ids

    async def _encoded(self, registry: RegistryClient, topic: SeedTopic) -> SeedTopic:
        if topic.encoding == Encoding():
            return topic
        with errors_located_at(topic.where):
            encoder = await Encoder.open(registry, topic.encoding, self._run_in_thread)
        try:
            encoded = await encoder.encode([each.record for each in topic.records])
        except EncodingError as error:
            raise error_at(topic.records[error.position].where(), error.problem) from None
        places = (each.where for each in topic.records)
        return topic._replace(records=list(map(SeedRecord, encoded, places)))
