"""The Temporal server that `protem up` runs: one child process, on SQLite, on loopback."""

import asyncio
import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from protem.domain.errors import Unavailable
from protem.domain.text import visible
from protem.local.locks import exclusive
from protem.local.ports import LOOPBACK, pick_port
from protem.local.tether import Tethered

_START_SECONDS = 90
_ATTEMPTS = 4
_LOCK_SECONDS = 5
# After an error the program prints its usage or its stack, which would crowd out the cause.
_AFTER_THE_CAUSE = re.compile(r"^(?:Usage:|goroutine \d+ )", re.MULTILINE)

# The server shares one machine with its only user, so limits meant for tenants only cause errors.
_RATE_LIMITS = (
    "frontend.rps",
    "frontend.namespaceRPS",
    "frontend.namespaceRPS.visibility",
    "frontend.namespaceCount",
    "frontend.persistenceMaxQPS",
    "history.rps",
    "history.persistenceMaxQPS",
    "matching.rps",
    "matching.persistenceMaxQPS",
    "system.visibilityPersistenceMaxReadQPS",
    "system.visibilityPersistenceMaxWriteQPS",
)
_DYNAMIC_CONFIG = {
    **dict.fromkeys(_RATE_LIMITS, "100000"),
    "frontend.enableServerVersionCheck": "false",
    "system.forceSearchAttributesCacheRefreshOnRead": "true",
    # Partitions spread a queue over hosts. On one host they only add polling and forwarding.
    "matching.numTaskqueueReadPartitions": "1",
    "matching.numTaskqueueWritePartitions": "1",
}


@contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Keep a data folder, which is made if need be, to this process."""
    refusal = (
        f"Another `protem up` is running on {folder}. "
        "Stop it, or give this one another folder with --data-dir."
    )
    # A process that was just killed takes a moment to let go.
    with exclusive(folder / "up.lock", patience=1, refusal=refusal):
        yield


class EmbeddedTemporal:
    """A Temporal server with its database and log in `folder`. It dies with this process.

    The ports are preferences until the first start, and 0 means any. With `ui_port=None` there
    is no UI. The methods block, and may be called from any thread.
    """

    def __init__(
        self, binary: Path, folder: Path, *, port: int = 7233, ui_port: int | None = 8233
    ) -> None:
        self._binary = binary
        self._folder = folder.absolute()
        self._log = self._folder / "temporal.log"
        self._log_start = 0
        self._port = port
        self._ui_port = ui_port
        self._ports_settled = False
        self._child: Tethered | None = None

    @property
    def address(self) -> str:
        return f"{LOOPBACK}:{self._port}"

    @property
    def ui_url(self) -> str | None:
        return None if self._ui_port is None else f"http://{LOOPBACK}:{self._ui_port}"

    @property
    def pid(self) -> int | None:
        """The server's process id, or None while it is not running."""
        return self._child.pid if self._child and self._child.running else None

    def start(self) -> None:
        """Return once the default namespace answers. A later start keeps ports and database."""
        if self.pid is not None:
            return
        try:
            # Losing a race for a port can be a bare panic, so every early exit is tried again.
            for attempt in range(_ATTEMPTS):
                self.kill()
                # Two servers that each win one port would otherwise go on colliding.
                if self._try_to_start(any_ports=attempt >= 2):
                    self._ports_settled = True
                    return
            raise self._failure("stopped while it was starting")
        except BaseException:
            self.kill()
            raise

    def stop(self) -> None:
        """Ask the server to end, and wait until it has."""
        if self._child:
            # It waits for open long polls, and a kill loses nothing that it has answered.
            self._child.stop(timeout=2)

    def kill(self) -> None:
        """End the server as a crash would."""
        if self._child:
            self._child.kill()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _try_to_start(self, *, any_ports: bool) -> bool:
        refusal = f"Another Temporal server has its database open in {self._folder}. Stop it first."
        # The server inherits the lock, so it is held exactly as long as the database is open.
        with exclusive(
            self._folder / "temporal.lock", patience=_LOCK_SECONDS, refusal=refusal
        ) as lock:
            # Temporal creates its tables only in a new file, so a half-made one would never work.
            unfinished = self._folder / "temporal.unfinished"
            if unfinished.exists() or not (self._folder / "temporal.db").exists():
                unfinished.touch()
                for file in self._folder.glob("temporal.db*"):
                    file.unlink()
            if not self._ports_settled:
                self._port = pick_port(0 if any_ports else self._port)
                if self._ui_port is not None:
                    any_ui_port = any_ports or self._ui_port == self._port
                    self._ui_port = pick_port(0 if any_ui_port else self._ui_port)
            self._child = self._spawn(lock)
            if not self._wait_until_ready():
                return False
            unfinished.unlink(missing_ok=True)
            return True

    def _spawn(self, lock: int) -> Tethered:
        command = [str(self._binary.absolute()), "server", "start-dev"]
        command += ["--ip", LOOPBACK, "--port", str(self._port)]
        # The name is relative because it goes into a URI, where a folder's `?` or `#` would cut it.
        command += ["--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL"]
        command += ["--headless"] if self._ui_port is None else ["--ui-port", str(self._ui_port)]
        for key, value in _DYNAMIC_CONFIG.items():
            command += ["--dynamic-config-value", f"{key}={value}"]
        # The user's TEMPORAL_* settings are meant for another server.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TEMPORAL_")}
        with self._log.open("ab") as log:
            self._log_start = log.tell()
            return Tethered(
                command,
                cwd=self._folder,
                env=environment | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"},
                stdout=log,
                stderr=log,
                pass_fds=[lock],
                umask=0o077,
            )

    def _wait_until_ready(self) -> bool:
        # Until our server says that it has the port, an answer there could be another server's.
        listening = re.compile(rf"Server: +\S+:{self._port}\b")
        deadline = time.monotonic() + _START_SECONDS
        # A thread of its own, because the caller's may already be running an event loop.
        with ThreadPoolExecutor(1) as thread:
            while self.pid is not None:
                if (
                    listening.search(self._read_log())
                    and thread.submit(asyncio.run, _answers(self.address)).result()
                ):
                    return self.pid is not None
                if time.monotonic() > deadline:
                    raise self._failure(f"did not answer within {_START_SECONDS} seconds")
                time.sleep(0.02)
        return False

    def _read_log(self) -> str:
        """What the latest attempt has logged."""
        with self._log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def _failure(self, what: str) -> Unavailable:
        lines = _AFTER_THE_CAUSE.split(self._read_log())[0].strip().expandtabs().splitlines()
        tail = "\n".join(f"  {visible(line[:500])}" for line in lines[-15:])
        return Unavailable(
            "temporal_not_started",
            f"Temporal ({self._binary}) {what}. Its log, {self._log}, ends:\n{tail}",
        )


async def _answers(address: str) -> bool:
    """Whether the visibility, matching and history services all serve the default namespace."""
    try:
        async with asyncio.timeout(3):
            client = await Client.connect(address)
            await client.count_workflows()
            await client.workflow_service.describe_task_queue(
                DescribeTaskQueueRequest(
                    namespace=client.namespace,
                    task_queue=TaskQueue(name="protem-probe"),
                    task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
                )
            )
            try:
                await client.get_workflow_handle("protem-probe").describe()
            except RPCError as error:
                return error.status == RPCStatusCode.NOT_FOUND
            return True
    except (RPCError, RuntimeError, TimeoutError):
        return False
