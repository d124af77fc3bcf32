"""A full disk, for some processes only."""

import os
import subprocess
from contextlib import contextmanager, suppress

from tests.support.programs import need


@contextmanager
def full_disk(pids):
    """Every write to a file fails in the processes that `pids()` lists, and in their children."""
    try:
        _limit_files(pids(), "0")
        yield
    finally:
        _limit_files(pids(), "unlimited")


def _limit_files(pids, size):
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            # As the process's owner, who needs no privilege to do it.
            owner = os.stat(f"/proc/{pid}")
            command = [need("prlimit"), f"--pid={pid}", f"--fsize={size}:"]
            done = subprocess.run(
                command, user=owner.st_uid, group=owner.st_gid, capture_output=True, text=True
            )
            assert done.returncode == 0 or pid != pids[0], done.stderr
