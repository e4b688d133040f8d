"""SIGSTOP and SIGCONT for a simulated broker."""

import trio
from trio._core._run import GLOBAL_RUN_CONTEXT

from tests.support.simulator.host import running_host


class Pause(trio.abc.Instrument):
    """Takes a broker's tasks off the run queue, for which trio has no public interface.

    Time passes and messages arrive meanwhile, so it wakes with old beliefs and expired timers.
    """

    def __init__(self, host):
        self._host = host
        self._held = []

    def __enter__(self):
        self._host.is_paused = True
        trio.lowlevel.add_instrument(self)

    def task_scheduled(self, task):
        if task.context.get(running_host) is self._host:
            self._held.append(GLOBAL_RUN_CONTEXT.runner.runq.pop())

    def __exit__(self, *_):
        trio.lowlevel.remove_instrument(self)
        self._host.is_paused = False
        GLOBAL_RUN_CONTEXT.runner.runq.extend(self._held)
