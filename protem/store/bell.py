"""LISTEN and NOTIFY for processes that share a SQLite file: a named pipe for each listener."""

import asyncio
import errno
import os
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path


@asynccontextmanager
async def listen(folder: Path, wake: Callable[[], None]) -> AsyncIterator[None]:
    pipe, fd = _open_pipe(folder)

    def drain() -> None:
        with suppress(BlockingIOError):
            os.read(fd, 65536)
        wake()

    loop = asyncio.get_running_loop()
    loop.add_reader(fd, drain)
    try:
        yield
    finally:
        loop.remove_reader(fd)
        pipe.unlink(missing_ok=True)
        os.close(fd)


def _open_pipe(folder: Path) -> tuple[Path, int]:
    folder.mkdir(mode=0o700, exist_ok=True)
    # It gets its name only once it is open, or `ring` would take it for a dead listener's.
    new = folder / f"{secrets.token_hex(8)}.new"
    os.mkfifo(new, 0o600)
    fd = os.open(new, os.O_RDWR | os.O_NONBLOCK)
    return new.rename(new.with_suffix(".pipe")), fd


def ring(folder: Path) -> None:
    """Never fails: the change is already committed, and listeners also look by themselves."""
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(".pipe"):
                _ring_one(folder / name)


def _ring_one(pipe: Path) -> None:
    try:
        with open(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as end:
            end.write(b"!")
    except OSError as error:
        if error.errno == errno.ENXIO:
            pipe.unlink(missing_ok=True)
