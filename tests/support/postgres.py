"""A real PostgreSQL server for tests, on a free loopback port."""

import contextlib
import os
import pwd
import signal
import subprocess
import time
import uuid
from pathlib import Path

from protem.local.ports import pick_port
from protem.local.tether import Tethered
from tests.support.programs import need


class Postgres:
    """Keeps its data and log in `folder`. A second start() has the same port and databases."""

    def __init__(self, folder):
        self._bin = Path(need("initdb")).resolve().parent
        self._data = Path(folder).absolute() / "pgdata"
        self._log = self._data.with_name("postgres.log")
        self._child = None
        self.port = pick_port(0)

    def start(self):
        if not self._data.exists():
            self._data.mkdir(mode=0o700, parents=True)
            # --no-sync spares only initdb's own flush; the server keeps fsync on.
            options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
            with self._spawn("initdb", *options) as initdb:
                assert initdb.process.wait() == 0, self._log.read_text()
        settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 200,
            # Files in the data folder, so that a kill leaves nothing in /dev/shm.
            "dynamic_shared_memory_type": "mmap",
        }
        self._child = self._spawn(
            "postgres", *(f"--{name}={value}" for name, value in settings.items())
        )
        deadline = time.monotonic() + 90
        while self._client("pg_isready").returncode != 0:
            if not self._child.running or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"PostgreSQL did not start:\n{self._log.read_text()[-3000:]}")
            time.sleep(0.05)

    def stop(self):
        """Shut down in order, even if frozen, and drop any connections."""
        if self._child:
            self._signal(self.pids(), signal.SIGCONT)
            self._child.stop(60, by=signal.SIGINT)

    def kill(self):
        """End every process as a crash would."""
        if not self._child:
            return
        # Stopped first, the server cannot start a process that the list would miss.
        self._child.process.send_signal(signal.SIGSTOP)
        pids = self.pids()
        self._signal(pids, signal.SIGKILL)
        self._child.kill()
        # The next start refuses to run while any of them still has the shared memory.
        while any(pid in pids for pid, _ in _live_processes()):
            time.sleep(0.02)

    def pids(self):
        """The server's process, then its children. Signal each: they share no process group."""
        if not (self._child and self._child.running):
            return []
        server = self._child.pid
        return [server, *(pid for pid, parent in _live_processes() if parent == server)]

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        created = self._client("createdb", name)
        assert created.returncode == 0, created.stderr
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def _spawn(self, program, *arguments):
        """Run a server program on the data folder."""
        with contextlib.ExitStack() as stack:
            log = stack.enter_context(self._log.open("ab"))
            data, options = self._data, {}
            if os.geteuid() == 0:
                # PostgreSQL refuses to run as root. Its own user cannot pass through pytest's
                # 0700 folders, so it gets the data folder already open.
                account = pwd.getpwnam("postgres")
                os.chown(data, account.pw_uid, account.pw_gid)
                opened = os.open(data, os.O_RDONLY)
                stack.callback(os.close, opened)
                data = f"/proc/self/fd/{opened}"
                options = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
                options["pass_fds"] = [opened]
            command = [self._bin / program, "-D", data, *arguments]
            return Tethered(command, cwd="/", env=_environment(), stdout=log, stderr=log, **options)

    def _client(self, program, *arguments):
        where = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        command = [self._bin / program, *where, *arguments]
        return subprocess.run(command, env=_environment(), capture_output=True, text=True)

    @staticmethod
    def _signal(pids, number):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)


def _environment():
    return {name: value for name, value in os.environ.items() if not name.startswith("PG")}


def _live_processes():
    """(pid, parent's pid) of every process but zombies."""
    table = subprocess.check_output([need("ps"), "-A", "-o", "pid=,ppid=,state="], text=True)
    rows = (line.split() for line in table.splitlines())
    return [(int(pid), int(parent)) for pid, parent, state in rows if not state.startswith("Z")]
