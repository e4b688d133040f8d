"""Whether a resource may have a set of overrides. A refusal carries Kafka's code."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from wirebroker.config import catalogue
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.catalogue import Definition
from wirebroker.config.values import SettingError, Value, parse
from wirebroker.protocol.errors import ApiError, ErrorCode


def check_topic(broker: BrokerValues, overrides: Mapping[str, str]) -> None:
    with _refused_as(ErrorCode.INVALID_CONFIG):
        values = _parse_all("topic", catalogue.TOPIC, overrides)
        names = "min.compaction.lag.ms", "max.compaction.lag.ms"
        least, most = (values.get(name, broker.for_topics(name)) for name in names)
        if isinstance(least, int) and isinstance(most, int) and least > most:
            raise SettingError(f"{names[0]} ({least}) may not be more than {names[1]} ({most}).")
        if values.get("remote.storage.enable"):
            raise SettingError("remote.storage.enable must be false: there is no tiered storage.")


def _parse_all(
    kind: str, definitions: Mapping[str, Definition], overrides: Mapping[str, str]
) -> dict[str, Value]:
    for name in overrides:
        if name not in definitions:
            hint = catalogue.suggestion(name, definitions)
            raise SettingError(f"Unknown {kind} config name: {name}.{hint}")
    return {name: parse(definitions[name], text) for name, text in overrides.items()}


@contextmanager
def _refused_as(code: ErrorCode) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise ApiError(code, str(error)) from None
