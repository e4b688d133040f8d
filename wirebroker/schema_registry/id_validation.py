"""Schema id validation: a topic config that refuses records whose id is not of the right subject.

As in Confluent's, the payload itself is not checked, and a null key or value passes.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice

from wirebroker.client.models import Record
from wirebroker.client.partition_reader import records_of
from wirebroker.config.views import TopicSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import Batch
from wirebroker.records.validation import RecordError, RecordValidationError
from wirebroker.schema_registry.errors import RegistryError
from wirebroker.schema_registry.formats.codec import InvalidData
from wirebroker.schema_registry.models import Version
from wirebroker.schema_registry.parsing import parse
from wirebroker.schema_registry.serde.framing import Frame, Part, frame_of, topic_subject
from wirebroker.schema_registry.state import RegistryState
from wirebroker.schema_registry.store import Store

_MAX_ERRORS = 1000


async def validate_ids(
    store: Store, partition: TopicPartition, settings: TopicSettings, batch: Batch
) -> None:
    strategies: dict[Part, str] = {}
    if settings.confluent_key_schema_validation:
        strategies["key"] = settings.confluent_key_subject_name_strategy
    if settings.confluent_value_schema_validation:
        strategies["value"] = settings.confluent_value_subject_name_strategy
    try:
        errors = await store.read(partial(_first_errors, partition, strategies, batch))
    except RegistryError as error:  # The producer tries again.
        raise ApiError(ErrorCode.REQUEST_TIMED_OUT, error.message) from None
    if errors:
        raise RecordValidationError(errors)


def _first_errors(
    partition: TopicPartition, strategies: Mapping[Part, str], batch: Batch, state: RegistryState
) -> list[RecordError]:
    def errors() -> Iterator[RecordError]:
        for position, record in enumerate(records_of(partition, batch)):
            for part, strategy in strategies.items():
                if problem := _problem(state, record, part, strategy):
                    message = f"Its {part} {problem}, and confluent.{part}.schema.validation is on."
                    yield RecordError(position, ErrorCode.INVALID_RECORD, message)
                    break

    return list(islice(errors(), _MAX_ERRORS))


def _problem(state: RegistryState, record: Record, part: Part, strategy: str) -> str | None:
    if getattr(record, part) is None:
        return None
    if (frame := frame_of(record, part)) is None:
        return "carries no schema id"
    id = frame.id
    versions = state.by_id[".", id] if isinstance(id, int) else state.by_guid[id]
    if (first := next(iter(versions), None)) is None:
        return f"names schema {id}, which is not registered"
    subject = topic_subject(record.topic, part)
    if strategy.endswith("RecordNameStrategy"):
        if (name := _record_name(state, first, frame)) is None:
            return f"names schema {id}, which gives it no record name"
        subject = f"{record.topic}-{name}" if strategy.endswith("TopicRecordNameStrategy") else name
    for each in state.by_text[subject, first.definition.text]:
        if not each.is_deleted and id in (each.id, each.definition.guid):
            return None
    return f"names schema {id}, which is not registered under the subject {subject!r:.300}"


def _record_name(state: RegistryState, version: Version, frame: Frame) -> str | None:
    try:
        return parse(state, version.subject, version.definition).codec.record_name(frame.payload)
    except (InvalidData, RegistryError):
        return None
