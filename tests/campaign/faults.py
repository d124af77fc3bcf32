"""The faults: which, in what order and for how long is fixed by the seed."""

import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple

from tests.support.disk import full_disk
from tests.support.waiting import eventually


class Fault(NamedTuple):
    target: str
    kind: str
    seconds: float
    pause: float
    """Until the next may begin. One that is short makes faults overlap."""


class Part:
    """Something that can be harmed. `inflict` returns once it runs again."""

    kinds = ("kill", "freeze")

    def __init__(self, thing):
        self.thing = thing

    def inflict(self, fault):
        getattr(self, fault.kind)(fault.seconds)

    def kill(self, seconds):
        self.thing.kill()
        time.sleep(seconds)
        self.start()

    def start(self):
        self.thing.start()

    def freeze(self, seconds):
        pids = self.pids()
        self._signal(pids, signal.SIGSTOP)
        time.sleep(seconds)
        self._signal(pids, signal.SIGCONT)

    @staticmethod
    def _signal(pids, number):
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, number)


class Temporal(Part):
    def pids(self):
        return [self.thing.pid]


class PostgreSQL(Part):
    kinds = ("kill", "freeze", "fill_disk")

    def pids(self):
        return self.thing.pids()

    def fill_disk(self, seconds):
        with full_disk(self.pids):
            time.sleep(seconds)
        # It cannot recover from a failed write to its log until there is room, and may have left.
        self.kill(0)


class Protem(Part):
    """A replica or a worker. On SQLite it is the one that writes to the disk."""

    def __init__(self, process, bad_exits, *, writes):
        super().__init__(process)
        self.bad_exits = bad_exits
        self.kinds = ("kill", "freeze", "freeze", "terminate", *["fill_disk"] * writes)

    def pids(self):
        return [self.thing.child.pid]

    def start(self):
        def starts():
            log = self.thing.output()
            return log.count("Working for") + log.count("Serving at")

        def is_up():
            # It refuses to start while its database is away, and a supervisor would try again.
            if not self.thing.child.running:
                self.thing.kill()
                self.thing.start(wait=False)
            return starts() > before

        before = starts()
        self.thing.start(wait=False)
        eventually(is_up, 180, every=0.1)

    def terminate(self, seconds):
        if status := self.thing.stop():
            self.bad_exits.append(f"{self.thing.log.name}: exit status {status} on SIGTERM")
        self.start()

    def fill_disk(self, seconds):
        with full_disk(self.pids):
            time.sleep(seconds)


def plan(random, parts, count):
    """Every kind of fault on every part, shuffled, before any comes round again."""
    deck = [(name, kind) for name, part in parts.items() for kind in part.kinds]
    faults = []
    while len(faults) < count:
        for target, kind in random.sample(deck, len(deck)):
            # Some freezes outlast every timeout in Protem.
            long = kind == "freeze" and random.random() < 0.1
            seconds = 6 if long else random.uniform(0.1, 1.2)
            faults.append(Fault(target, kind, seconds, random.uniform(0.2, 2)))
    return faults[:count]
