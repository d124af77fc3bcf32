"""One campaign: two replicas and two workers under load and faults, and what they leave."""

import asyncio
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random

from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig

from protem.local.temporal_server import EmbeddedTemporal
from tests.campaign import faults
from tests.campaign.clients import Clients
from tests.campaign.history import History, now
from tests.campaign.load import ARGUMENT, REASON, Load
from tests.support.postgres import Postgres
from tests.support.programs import need
from tests.support.stack import Cluster
from tests.support.waiting import eventually

_STORIES_AT_ONCE = 8
_RECOVERY_SECONDS = 120
_HISTORIES_READ = 50


class Campaign:
    def __init__(self, folder, seed, *, database="postgresql", planted=False, say=print):
        self.folder, self.seed, self.say = folder, seed, say
        self.database, self.planted = database, planted
        self.history = History()
        self.inflicted = []
        self.revocations = 0

    def run(self, fault_count, revocations):
        with ExitStack() as stack:
            self._start(stack)
            planned = faults.plan(Random(self.seed), self.parts, fault_count)
            asyncio.run(self._drive(planned, revocations))
            for process in self.cluster.processes:
                process.kill()
                self.history.texts[process.log.name] = process.output()
            self._read_store()
        return self.history

    def _start(self, stack):
        binary = Path(need("temporal"))
        temporal = stack.enter_context(EmbeddedTemporal(binary, self.folder, port=0, ui_port=None))
        self.parts, url = {"temporal": faults.Temporal(temporal)}, None
        if self.database == "postgresql":
            postgres = stack.enter_context(Postgres(self.folder))
            self.parts["postgresql"], url = faults.PostgreSQL(postgres), postgres.create_database()
        cluster = self.cluster = Cluster(self.folder, temporal, database_url=url, max_pending=10**6)
        if self.planted:
            cluster.server.command = [sys.executable, "-m", "tests.campaign.planted", "serve"]
            cluster.server.env["PYTHONPATH"] = str(Path(__file__).parents[2])
        stack.enter_context(cluster)
        worker = cluster.process("worker", cluster.worker.command).start()
        self.replicas = [cluster, cluster.replica()]
        processes = {"api-1": cluster.server, "api-2": self.replicas[1].process}
        processes |= {"worker-1": cluster.worker, "worker-2": worker}
        for name, process in processes.items():
            self.parts[name] = faults.Protem(process, self.history.bad_exits, writes=not url)
        eventually(lambda: "Working for" in worker.output(), 120)
        self.history.secrets = [REASON, ARGUMENT, *cluster.tokens.values()]

    async def _drive(self, planned, revocations):
        quiet = Runtime(telemetry=TelemetryConfig(logging=None))
        self.temporal = await Client.connect(self.cluster.temporal.address, runtime=quiet)
        clients = Clients(self.replicas, self.history, Random(self.seed))
        load = Load(clients, self.temporal, self.cluster.task_queue)
        async with clients.http:
            async with asyncio.TaskGroup() as group:
                group.create_task(load.run(_STORIES_AT_ONCE))
                await self._inflict(planned, load, revocations)
                load.stopping = True
            self.revocations = load.revocations
            self.history.stranded = await self._recover()
            await self._approve_those_waiting(load)
        await self._read_histories()

    async def _inflict(self, planned, load, revocations):
        """Faults keep pace with revocations, so that each of them meets a system at work."""
        under_way = {}
        for number, fault in enumerate(planned, 1):
            await _until_revoked(load, revocations * number / (len(planned) + 1))
            if fault.target in under_way:
                await under_way[fault.target]
            self.say(
                f"{number:4} {fault.kind} {fault.target} for {fault.seconds:.1f} s"
                f" ({load.revocations} revocations)"
            )
            harm = asyncio.to_thread(self.parts[fault.target].inflict, fault)
            under_way[fault.target] = asyncio.create_task(harm)
            self.inflicted.append(fault)
            await asyncio.sleep(fault.pause)
        await asyncio.gather(*under_way.values())
        await _until_revoked(load, revocations)

    async def _recover(self):
        """With no client asking, the workers alone must put everything in order."""
        deadline = time.monotonic() + _RECOVERY_SECONDS
        while (wrong := await self._out_of_order()) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.5)
        return wrong

    async def _out_of_order(self):
        running = {w.id async for w in self.temporal.list_workflows("ExecutionStatus='Running'")}
        query = "SELECT id, status, due_at, behind_since FROM delegations"
        wrong = {}
        for id, status, due_at, behind_since in await asyncio.to_thread(self.cluster.sql, query):
            is_open = status in ("pending", "approved")
            if is_open != (id in running):
                wrong[id] = f"is {status}, and its workflow is {'gone' if is_open else 'running'}"
            elif is_open and due_at < now():
                wrong[id] = "is open past its time"
            elif behind_since is not None:
                wrong[id] = "has a change that its workflow never saw"
        return wrong

    async def _approve_those_waiting(self, load):
        for _, id in load.waiting:
            self.history.stranded[id] = "waited through the faults, and then could not be used"
        with suppress(TimeoutError):
            async with asyncio.timeout(_RECOVERY_SECONDS):
                for request, id in load.waiting:
                    await load.answer("approve", request, id)
                    while not (await load.clients.call(request)).succeeded:  # noqa: ASYNC110
                        await asyncio.sleep(0.1)
                    del self.history.stranded[id]

    async def _read_histories(self):
        async for run in self.temporal.list_workflows(limit=_HISTORIES_READ):
            handle = self.temporal.get_workflow_handle(run.id, run_id=run.run_id)
            raw = b"".join([e.SerializeToString() async for e in handle.fetch_history_events()])
            self.history.texts[f"the history of {run.id}"] = raw.decode("latin-1")

    def _read_store(self):
        sql = self.cluster.sql
        self.history.ledger = sql("SELECT seq, record, hash FROM ledger ORDER BY seq")
        self.history.head = sql("SELECT seq, hash FROM head")[0]
        rows = sql("SELECT id, status, count FROM delegations JOIN uses USING (ordinal)")
        self.history.stored = {id: (status, uses) for id, status, uses in rows}


async def _until_revoked(load, wanted):
    before, since = load.revocations, time.monotonic()
    while load.revocations < wanted:
        if load.revocations > before:
            before, since = load.revocations, time.monotonic()
        assert time.monotonic() - since < _RECOVERY_SECONDS, "Protem has stopped making progress"
        await asyncio.sleep(0.05)
