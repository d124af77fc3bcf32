"""Real Protem processes: `protem up`, or the parts one by one."""

import asyncio
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import asyncpg
import httpx2

from protem.local import access
from protem.local.ports import pick_port
from protem.local.tether import Tethered
from tests.support.api import Api
from tests.support.programs import need
from tests.support.waiting import eventually

PROTEM = [sys.executable, "-m", "protem"]


def environment(**settings):
    """Ours without Protem's settings, plus these: `rate_limit=5` is `PROTEM_RATE_LIMIT=5`."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("PROTEM_")}
    return kept | {
        name if name.isupper() else f"PROTEM_{name.upper()}": str(value)
        for name, value in settings.items()
        if value is not None
    }


class Process:
    """A command that can be killed, frozen and started again. It dies with the tests."""

    def __init__(self, command, log, env, port=None):
        self.command, self.log, self.env, self.port = command, log, env, port
        self.url = f"http://127.0.0.1:{port}"
        self.child = None

    def start(self, wait=True):
        with self.log.open("ab") as log:
            self.child = Tethered(self.command, env=self.env, stdout=log, stderr=log)
        return self.wait_until_ready() if wait else self

    def wait_until_ready(self):
        if self.port:
            eventually(self._answers, 120)
        return self

    def _answers(self):
        assert self.child.running, self.output()
        try:
            return httpx2.get(f"{self.url}/readyz", trust_env=False).status_code != 503
        except httpx2.TransportError:
            return False

    def output(self):
        return self.log.read_text()

    def kill(self):
        self.child.kill()

    def stop(self):
        return self.child.stop(30)

    def freeze(self):
        os.kill(self.child.pid, signal.SIGSTOP)

    def thaw(self):
        os.kill(self.child.pid, signal.SIGCONT)


class Stack(Api):
    """What `Up` and `Cluster` share: the API's calls, the CLI, and a look into the database."""

    def __init__(self, folder, port, **settings):
        self.folder = folder
        self.data_dir = folder / "data"
        self.database_url = settings.get("database_url")
        self.env = environment(data_dir=self.data_dir, port=port, **settings)
        self.processes = []
        super().__init__(f"http://127.0.0.1:{port}", {})

    @property
    def access(self):
        return access.read(self.data_dir)

    def process(self, name, command, port=None, /, **settings):
        env = self.env | {k: v for k, v in environment(**settings).items() if "PROTEM_" in k}
        log = self.folder / f"{name}-{len(self.processes)}.log"
        self.processes.append(Process(command, log, env, port))
        return self.processes[-1]

    def cli(self, *arguments, who=None, **options):
        """Run `protem …` to its end, with the token of `who` or else by `access.json`."""
        env = self.env | ({"PROTEM_URL": self.url, "PROTEM_TOKEN": self.tokens[who]} if who else {})
        command = [*PROTEM, *map(str, arguments)]
        options = {"env": env, "cwd": self.folder, "timeout": 120} | options
        return subprocess.run(command, capture_output=True, text=True, **options)

    def sql(self, statement):
        """Rows straight from the database, behind Protem's back."""
        if self.database_url:
            return asyncio.run(_postgres_rows(self.database_url, statement))
        with closing(sqlite3.connect(self.data_dir / "protem.db", timeout=30)) as db, db:
            return db.execute(statement).fetchall()

    def ledger(self, **equal):
        """The stored records that have these fields, oldest first."""
        rows = self.sql("SELECT record FROM ledger ORDER BY seq")
        records = (json.loads(row[0]) for row in rows)
        return [r for r in records if all(r.get(name) == value for name, value in equal.items())]

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.http.close()
        for process in self.processes:
            if process.child:
                process.kill()


async def _postgres_rows(url, statement):
    connection = await asyncpg.connect(url)
    try:
        return [tuple(row) for row in await connection.fetch(statement)]
    finally:
        await connection.close()


class Up(Stack):
    """`protem up --sample`, as `self.up`."""

    def __init__(self, folder, arguments=("--sample",), **settings):
        need("temporal")
        port = pick_port(0)
        super().__init__(folder, port, **settings)
        self.up = self.process("up", [*PROTEM, "up", *arguments], port)

    def start(self):
        self.up.start()
        self.tokens.update(self.access.tokens)


class Cluster(Stack):
    """`protem init --sample`, `self.server` and `self.worker`, on a Temporal that is given."""

    def __init__(self, folder, temporal, **settings):
        port = pick_port(0)
        self.temporal = temporal
        super().__init__(folder, port, temporal_address=temporal.address, **settings)
        # A queue of its own, so that clusters can share a Temporal server.
        self.task_queue = self.env["PROTEM_TEMPORAL_TASK_QUEUE"] = f"protem-{port}"
        self.server = self.process("serve", [*PROTEM, "serve"], port)
        self.worker = self.process("worker", [*PROTEM, "worker"])
        self._upstreams_port = pick_port(0)

    def start(self):
        upstreams_url = f"http://127.0.0.1:{self._upstreams_port}"
        access.write_private(self.data_dir / "sample-upstreams", upstreams_url.encode())
        done = self.cli("init", "--sample")
        assert done.returncode == 0, done.stderr
        self.tokens.update(self.access.tokens)
        self.worker.start()
        self.server.start()
        eventually(lambda: "Working for" in self.worker.output(), 120)

    def replica(self, **settings):
        """Another `protem serve`, as an `Api` with its `process`."""
        port = pick_port(0)
        settings = {
            "port": port,
            "public_url": self.env.get("PROTEM_PUBLIC_URL", self.url),
        } | settings
        replica = Api(f"http://127.0.0.1:{port}", self.tokens)
        replica.process = self.process("serve", [*PROTEM, "serve"], port, **settings).start()
        return replica

    def serve_upstreams(self):
        port = self._upstreams_port
        command = [sys.executable, "-m", "protem.sample.upstreams", self.data_dir, str(port)]
        return self.process("upstreams", command, port).start()
