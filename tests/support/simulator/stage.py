"""Runs a story on a simulated cluster, so that the same seed gives the same run."""

import gc
import logging
import sys
from contextlib import contextmanager

import trio
import trio.testing

from tests.support.simulator.cluster import Cluster
from tests.support.simulator.host import running_host
from wirebroker.server.failure import first_cause

_LONGEST_STORY_S = 24 * 3600
_MOST_STEPS_AT_ONE_TIME = 20_000


def simulate(story, *, seed=0, brokers=3, settings=None, quiet=False):
    """Returns what `await story(cluster)` does. Unless `quiet`, a failure prints the journal."""
    scribe = _Scribe()

    async def main():
        async with trio.open_nursery() as tasks:
            cluster = scribe.cluster = Cluster(seed, brokers, settings or {}, tasks)
            trio.lowlevel.add_instrument(spinning := _SpinDetector(cluster))
            try:
                with trio.fail_after(_LONGEST_STORY_S):
                    await cluster.start(*cluster.ids)
                    return await story(cluster)
            finally:
                cluster.end()
                assert not spinning.culprit, f"{spinning.culprit} runs for ever and never waits"

    try:
        with _seeded_scheduler(seed), _without_collector(), scribe.listening():
            try:
                result = trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
            finally:
                scribe.raise_first_bug()  # It is the likely cause of any other failure.
        assert not scribe.cluster.failures, f"brokers gave up: {scribe.cluster.failures}"
    except (Exception, BaseExceptionGroup) as failure:
        cause = first_cause(failure)
        cause.add_note(f"The seed was {seed}.")
        if not quiet:
            for time_s, who, text in scribe.cluster.journal:
                print(f"{time_s:8.3f} {who}: {text}", file=sys.stderr)
        raise cause from cause.__cause__
    return result


@contextmanager
def _seeded_scheduler(seed):
    """trio has no public way to seed the order in which it runs the tasks that are ready."""
    from trio._core import _run

    before = _run._ALLOW_DETERMINISTIC_SCHEDULING, _run._r.getstate()
    _run._ALLOW_DETERMINISTIC_SCHEDULING = True
    _run._r.seed(seed)
    try:
        yield
    finally:
        _run._ALLOW_DETERMINISTIC_SCHEDULING = before[0]
        _run._r.setstate(before[1])


@contextmanager
def _without_collector():
    """When it runs depends on what the process did before, and weak references would show that."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _SpinDetector(trio.abc.Instrument):
    """Time passes only when every task waits, so one that never does would hang the run."""

    def __init__(self, cluster):
        self.culprit = None
        self._cluster = cluster
        self._time_s = self._steps = 0

    def before_task_step(self, task):
        self._steps += 1
        if self._steps % _MOST_STEPS_AT_ONE_TIME == 0:
            if trio.current_time() == self._time_s:
                self.culprit = task.name
                self._cluster.end()
            self._time_s = trio.current_time()


class _Scribe(logging.Handler):
    """Puts what living brokers log in the journal. A traceback there is a bug."""

    def __init__(self):
        super().__init__()
        self.cluster = None
        self._bugs = []

    def emit(self, record):
        host = running_host.get()
        if host is None or host.is_alive:
            self.cluster.note(record.getMessage(), host.name if host else "test")
            if record.exc_info:
                self._bugs.append(record)

    def raise_first_bug(self):
        for record in self._bugs:
            raise AssertionError(f"bug logged: {record.getMessage()}") from record.exc_info[1]

    @contextmanager
    def listening(self):
        logger = logging.getLogger("wirebroker")
        level, propagates = logger.level, logger.propagate
        logger.addHandler(self)
        logger.setLevel(logging.INFO)
        logger.propagate = False
        try:
            yield
        finally:
            logger.removeHandler(self)
            logger.setLevel(level)
            logger.propagate = propagates
