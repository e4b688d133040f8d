"""Problems found in a stored log, and what log recovery will do about each."""

from enum import Enum
from typing import NamedTuple

from wirebroker.log.checkpoint import CHECKPOINT_FILE


class RecoveryAction(Enum):
    TRUNCATED = (
        "At its next start the broker truncates the log here and moves the rest to set-aside/."
    )
    TRIMMED = "At its next start the broker moves the rest of this file to set-aside/."
    SET_ASIDE = "This is moved to set-aside/ with the corrupt data before it."
    UNCHECKED = (
        "The broker does not check this part at startup, so consumers read the corrupt data. To "
        f"truncate the log here instead, stop the broker and remove {CHECKPOINT_FILE}."
    )
    SERVED = "The broker serves the batch as it is, and consumers may fail on it."
    REBUILT = "The broker rebuilds it from the log."
    REREAD = "At its next start the broker reads the whole log, and rebuilds what it needs."
    DATA_LOST = "At its next start the broker reads the whole log, and reports the lost offsets."
    START_MOVED = "At its next start the broker advances the log start offset to here."
    TRUSTED = f"The broker trusts it. To rebuild it, stop the broker and remove {CHECKPOINT_FILE}."
    STATE_LOST = "If recovery needs it, the state of producers that wrote only before it is lost."
    MISLEADING = "The broker may trust it. Stop the broker and remove the file."
    REWRITTEN = "At its next start the broker writes it again."
    NO_START = "The broker does not start on this directory."
    OFFLINE = "If the broker gets the same error, it takes the directory offline."


class Problem(NamedTuple):
    path: str
    position: int
    description: str
    action: RecoveryAction
