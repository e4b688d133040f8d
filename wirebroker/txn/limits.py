"""Limits on the state that clients can create in one broker's transaction coordinator."""

import logging

from wirebroker.config.views import TransactionSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.txn.transaction import TransactionMetadata

logger = logging.getLogger("wirebroker.txn")

_CHARACTERS_PER_ID = 256  # A longer id counts as several.
# Half of the default max.message.bytes, so that the record that ends a transaction fits too.
MAX_PARTITION_LIST_BYTES = 512 * 1024
_BYTES_PER_PARTITION, _BYTES_PER_TOPIC, _LONGEST_TOPIC = 4, 6, 249
_ALWAYS_FITS = MAX_PARTITION_LIST_BYTES // (
    _BYTES_PER_PARTITION + _BYTES_PER_TOPIC + _LONGEST_TOPIC
)


class TransactionLimits:
    """Shared by all shards. Only growth is rejected: loaded transactions are kept, and can end."""

    def __init__(self, settings: TransactionSettings) -> None:
        self._settings = settings
        self._ids = self._partitions = 0
        self._last_warning = ""

    def count(
        self,
        transactional_id: str,
        before: TransactionMetadata | None,
        after: TransactionMetadata | None,
    ) -> None:
        if before is not None:
            self._ids -= _weight(transactional_id)
            self._partitions -= len(before.partitions)
        if after is not None:
            self._ids += _weight(transactional_id)
            self._partitions += len(after.partitions)

    def check_new_id(self, transactional_id: str) -> None:
        limit = self._settings.max_transactional_ids
        if self._ids + _weight(transactional_id) > limit:
            raise self._limit_error(
                f"A new transactional id would exceed max.transactional.ids ({limit}). Reuse ids, "
                "raise that limit, or lower transactional.id.expiration.ms."
            )

    def check_growth(self, before: TransactionMetadata, after: TransactionMetadata) -> None:
        limit, partitions = self._settings.max_partitions_in_transactions, after.partitions
        added = len(partitions) - len(before.partitions)
        if added and self._partitions + added > limit:
            raise self._limit_error(
                f"The open transactions would exceed max.partitions.in.transactions ({limit})."
            )
        if len(partitions) > _ALWAYS_FITS:
            names = sum(_BYTES_PER_TOPIC + len(topic) for topic in {t for t, _ in partitions})
            if names + _BYTES_PER_PARTITION * len(partitions) > MAX_PARTITION_LIST_BYTES:
                raise self._limit_error(
                    f"A transaction's list of partitions would exceed {MAX_PARTITION_LIST_BYTES} "
                    "bytes. Split the transaction."
                )

    def _limit_error(self, message: str) -> ApiError:
        """These responses have no error message field, so the cause is logged."""
        if message != self._last_warning:
            self._last_warning = message
            logger.warning("Refusing with POLICY_VIOLATION. %s", message)
        return ApiError(ErrorCode.POLICY_VIOLATION, message)


def _weight(transactional_id: str) -> int:
    return -(-len(transactional_id) // _CHARACTERS_PER_ID)
