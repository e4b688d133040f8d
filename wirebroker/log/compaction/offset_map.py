"""The offset map: each key's latest offset, in bounded memory (Kafka's SkimpyOffsetMap)."""

from array import array
from hashlib import blake2b

from wirebroker.host.disk import Bytes
from wirebroker.log.steps import Steps

_DIGEST_BYTES = 16  # Keys with equal digests are treated as equal.
_SLOT_BYTES = _DIGEST_BYTES + 8
_MIN_SLOTS = 4
_SLOTS_PER_STEP = 8192
_EMPTY = -1


class OffsetMap:
    """A hash table in two flat buffers. A dict would use six times as much memory per key."""

    def __init__(self) -> None:
        self._digests = bytearray()
        self._offsets = array("q")
        self._free_entries = 0

    def allocate(self, budget_bytes: int, max_keys: int) -> Steps[None]:
        slots = max(min(budget_bytes // _SLOT_BYTES, 2 * max_keys), _MIN_SLOTS)
        self._free_entries = slots * 3 // 4  # Linear probing is slow above this load factor.
        while more := min(slots - len(self._offsets), _SLOTS_PER_STEP):
            self._digests += bytes(more * _DIGEST_BYTES)
            self._offsets += array("q", [_EMPTY]) * more
            yield None

    def put(self, key: Bytes, offset: int) -> bool:
        """Returns False if the key is new and the map is full."""
        digest = blake2b(key, digest_size=_DIGEST_BYTES).digest()
        slot = self._slot_of(digest)
        if self._offsets[slot] == _EMPTY:
            if not self._free_entries:
                return False
            self._free_entries -= 1
            self._digests[slot * _DIGEST_BYTES : (slot + 1) * _DIGEST_BYTES] = digest
        self._offsets[slot] = offset
        return True

    def get(self, key: Bytes) -> int:
        """Return the key's latest offset, or -1 if the key is unknown."""
        return self._offsets[self._slot_of(blake2b(key, digest_size=_DIGEST_BYTES).digest())]

    def _slot_of(self, digest: bytes) -> int:
        offsets, digests = self._offsets, self._digests
        slots = len(offsets)
        slot = hash(digest) % slots  # Salted, so that a producer cannot force collisions.
        while offsets[slot] != _EMPTY and not digests.startswith(digest, slot * _DIGEST_BYTES):
            slot = (slot + 1) % slots
        return slot
