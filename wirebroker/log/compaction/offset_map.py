"""Where each key was last written, in a fixed amount of memory."""

from array import array
from hashlib import blake2b

from wirebroker.host.disk import Bytes
from wirebroker.log.steps import Steps

_DIGEST_BYTES = 16  # Two keys are taken to be equal if their digests are.
_SLOT_BYTES = _DIGEST_BYTES + 8
_FEWEST_SLOTS = 4
_SLOTS_PER_STEP = 8192
_VACANT = -1


class OffsetMap:
    """A hash table in two flat buffers. A dict would take six times the memory for each key."""

    def __init__(self) -> None:
        self._digests = bytearray()
        self._offsets = array("q")
        self._room = 0

    def allocate(self, budget_bytes: int, most_keys: int) -> Steps[None]:
        slots = max(min(budget_bytes // _SLOT_BYTES, 2 * most_keys), _FEWEST_SLOTS)
        self._room = slots * 3 // 4  # Searches grow long in a table that is fuller.
        while more := min(slots - len(self._offsets), _SLOTS_PER_STEP):
            self._digests += bytes(more * _DIGEST_BYTES)
            self._offsets += array("q", [_VACANT]) * more
            yield None

    def put(self, key: Bytes, offset: int) -> bool:
        """False if the key is new and there is no room for it."""
        digest = blake2b(key, digest_size=_DIGEST_BYTES).digest()
        slot = self._slot_of(digest)
        if self._offsets[slot] == _VACANT:
            if not self._room:
                return False
            self._room -= 1
            self._digests[slot * _DIGEST_BYTES : (slot + 1) * _DIGEST_BYTES] = digest
        self._offsets[slot] = offset
        return True

    def get(self, key: Bytes) -> int:
        """Below every offset if the key is unknown."""
        return self._offsets[self._slot_of(blake2b(key, digest_size=_DIGEST_BYTES).digest())]

    def _slot_of(self, digest: bytes) -> int:
        offsets, digests = self._offsets, self._digests
        slots = len(offsets)
        slot = hash(digest) % slots  # Salted, so that no producer can aim its keys at one slot.
        while offsets[slot] != _VACANT and not digests.startswith(digest, slot * _DIGEST_BYTES):
            slot = (slot + 1) % slots
        return slot
