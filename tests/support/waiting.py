"""Waiting for a condition."""

import time


def eventually(condition, seconds=45, every=0.05):
    """What `condition` returns, once that is true."""
    __tracebackhide__ = True
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not true within {seconds} s"
        time.sleep(every)
    return value
