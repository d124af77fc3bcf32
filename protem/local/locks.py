"""Locks on files, which the kernel releases when their last holder dies."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from protem.domain.errors import Conflict, Unavailable


@contextmanager
def exclusive(path: Path, *, patience: float, refusal: str) -> Iterator[int]:
    """Hold the lock, or raise `refusal` after `patience` seconds.

    Yields a file descriptor. A child that inherits it holds the lock for as long as it lives.
    """
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        file = path.open("ab")
    except OSError as error:
        raise Unavailable(
            "folder_unusable",
            f"Cannot write in {path.parent}: {error.strerror}. Make it a folder you can write in.",
        ) from error
    with file:
        deadline = time.monotonic() + patience
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise Conflict("in_use", refusal) from None
                time.sleep(0.02)
        yield file.fileno()
