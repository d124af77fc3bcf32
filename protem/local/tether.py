"""Child processes that cannot outlive this one, even when it is killed with SIGKILL."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Sequence
from typing import Any, Self

# A watcher joins the child's process group and kills the group when our end of a pipe closes,
# which the kernel does however we die. PDEATHSIG is Linux's alone, and follows a thread.
# The shell then becomes the command, so the pid and the exit status are the command's own.
_WATCH_THEN_EXEC = """
( trap '' HUP INT QUIT TERM; (read -r _ <&3; kill -s KILL 0) & ) 3<&0 >/dev/null 2>&1
exec "$@" </dev/null
"""


class Tethered:
    """Starts `command`, and ties it and its process group to the life of this process.

    It has a session of its own, so Ctrl-C reaches only us and we choose when it stops.
    `options` go to `subprocess.Popen`, all but `stdin`; `process` is that Popen.
    """

    def __init__(self, command: Sequence[str | os.PathLike[str]], **options: Any) -> None:
        watched, held = os.pipe()
        try:
            self.process: subprocess.Popen[Any] = subprocess.Popen(
                ["/bin/sh", "-c", _WATCH_THEN_EXEC, "tether", *command],
                stdin=watched,
                start_new_session=True,
                **options,
            )
        except BaseException:
            os.close(held)
            raise
        finally:
            os.close(watched)
        self._held: int | None = held

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def stop(self, timeout: float = 10, *, by: signal.Signals = signal.SIGTERM) -> int:
        """Ask the child to end, kill what is left after `timeout`, and return its exit status."""
        try:
            self.process.send_signal(by)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(timeout)
        finally:
            status = self.kill()
        return status

    def kill(self) -> int:
        """Kill the child and its process group, and return its exit status."""
        if self._held is not None:
            held, self._held = self._held, None
            # The watcher keeps the group's id from being reused until the pipe closes.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
            os.close(held)
        return self.process.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
