"""A `Host` whose disk, sockets, clocks and threads are all the simulation's."""

from contextvars import ContextVar
from random import Random

import trio

from tests.support.fake_disk import Crash, FakeDisk, Fault
from tests.support.simulator.network import address_of

START_OF_TIME_MS = 1_800_000_000_000

running_host = ContextVar("running_host", default=None)  # Whose process a task belongs to.


def true_time_ms():
    return START_OF_TIME_MS + round(trio.current_time() * 1000)


class FakeHost:
    descriptor_limit = 4096

    def __init__(self, party, network, seed):
        self.party = party
        self.name = address_of(party)
        self.random = Random(seed)
        self.disk = FakeDisk(seed)
        self.wall_offset_ms = 0  # Change it to make the wall clock jump.
        self.longest_sync_s = 0.002
        self.is_paused = False
        self._network = network
        self._booted_ms = 0

    @property
    def is_alive(self):
        """It dies with its disk, so that a crash planned in a disk operation silences it too."""
        return self.disk.fault not in (Fault.KILL, Fault.POWER_CUT)

    def check_alive(self):
        if not self.is_alive:
            raise Crash

    def boot(self):
        self.disk.restart()
        self._booted_ms = true_time_ms() - self.random.randrange(10**7)
        self._network.plug_in(self.party)

    def wall_ms(self):
        return true_time_ms() + self.wall_offset_ms

    def monotonic_ms(self):
        return true_time_ms() - self._booted_ms

    async def listen(self, address, port):
        return [self._network.listen(self, port)]

    async def connect(self, address, port):
        self.check_alive()
        return await self._network.connect(self, address, port)

    async def run_in_thread(self, work):
        """The work takes effect at the start or the end of its time, and cannot be cancelled."""
        await trio.lowlevel.checkpoint_if_cancelled()
        duration_s = round(self.random.random() * self.longest_sync_s, 3)
        with trio.CancelScope(shield=True):
            if self.random.random() < 0.5:
                await trio.sleep(duration_s)
                return work()
            result = work()
            await trio.sleep(duration_s)
            return result
