"""How a transaction ended, as the coordinator announces it."""

from enum import StrEnum
from typing import Protocol

from wirebroker.txn.transaction import TransactionMetadata


class Outcome(StrEnum):
    COMMITTED = "committed"
    ABORTED = "aborted"
    TIMED_OUT = "timed out"
    FENCED = "fenced"


class TransactionListener(Protocol):
    def on_transaction_end(
        self, transactional_id: str, transaction: TransactionMetadata, outcome: Outcome
    ) -> None:
        """Called once the decision is committed, with the transaction as it was before it."""
