"""The load: delegations that are asked for, used and ended in each way, many at a time."""

import asyncio
from contextlib import asynccontextmanager, suppress
from itertools import count

from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import TemporalError

from tests.support.cast import AUDITOR, DELETE, MAYA, OTHER, RESTART, SPONSOR2, SRE, TRIAGE

REASON = "reason-that-stays-out-of-histories"
ARGUMENT = "argument-that-stays-out-of-histories"
_NEAR_MISSES = (
    {"resource": "deployments-api:/deployments/db"},
    {"action": "deployment:delete"},
    {"subject": SRE},
    {"who": OTHER},
    {"arguments": {"note": "another"}},
)


class Load:
    def __init__(self, clients, temporal, task_queue):
        self.clients, self.random = clients, clients.random
        self.temporal, self.task_queue = temporal, task_queue
        self.revocations = 0
        """Answered revokes that ended a live grant."""
        self.waiting = []
        """Requests that are left pending through every later fault."""
        self.stopping = False
        self._ended = []
        self._numbers = count(1)

    async def run(self, at_once):
        await asyncio.gather(self._revisit(), *(self._tell_stories() for _ in range(at_once)))

    async def _tell_stories(self):
        stories = {
            self.revoked: 12,
            self.revoked_while_minting: 2,
            self.used_up: 3,
            self.timed_out: 1,
            self.never_approved: 1,
            self.left_waiting: 0.4,
        }
        while not self.stopping:
            await self.random.choices(list(stories), stories.values())[0]()

    async def _revisit(self):
        """What has ended is tried again after later faults, and its workflow started anew."""
        while not self.stopping:
            await asyncio.sleep(0.1)
            if self._ended:
                request, id = self.random.choice(self._ended)
                if self.random.random() < 0.05:
                    await self._meddle(request, id, "start")
                await self.clients.call(request)
                await self.show(request, id)

    async def ask(self, **terms):
        task = f"T-{next(self._numbers)}"
        request = {"actorName": TRIAGE, "task": task, "reason": REASON, "idempotencyKey": task}
        request |= RESTART | {"ttlSeconds": 3600} | terms
        if self.random.random() < 0.3:
            request["arguments"] = {"note": ARGUMENT}
        path = "/v1/delegations/request"
        asked = await self.clients.insist("request", task, TRIAGE, path, request)
        assert asked.succeeded, asked
        return request, asked.answer["id"]

    def answer(self, kind, request, id, who=MAYA):
        return self.clients.insist(kind, request["task"], who, f"/v1/delegations/{id}/{kind}", {})

    def show(self, request, id, wait=0):
        path = f"/v1/delegations/{id}?wait={wait}"
        return self.clients.insist("show", request["task"], TRIAGE, path)

    async def approve(self, request, id):
        for who in (MAYA, SPONSOR2) if request["action"] == DELETE["action"] else (MAYA,):
            seen = await self.answer("approve", request, id, who)
        while seen.answer.get("status", "pending") == "pending" and not self.stopping:
            seen = await self.show(request, id, wait=2)

    async def revoke(self, request, id):
        done = await self.clients.insist("revoke", request["task"], MAYA, "/v1/revoke", {"id": id})
        assert done.succeeded, done
        self.revocations += done.answer["status"] == "revoked" and bool(done.answer["vcJti"])
        await self._call_everywhere(request)
        self._ended.append((request, id))

    async def _call_everywhere(self, request, times=1):
        calls = (self.clients.call(request, replica) for replica in self.clients.replicas * times)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*calls), 1)

    @asynccontextmanager
    async def _calling(self, request):
        """Calls on each replica all the while, so that some race whatever the block does."""

        async def keep_calling(replica):
            while not finished:
                miss = self.random.choice(_NEAR_MISSES) if self.random.random() < 0.15 else {}
                allowed = (await self.clients.call(request, replica, **miss)).succeeded
                await asyncio.sleep(self.random.uniform(0, 0.1 if allowed else 0.6))

        finished = False
        callers = [asyncio.create_task(keep_calling(replica)) for replica in self.clients.replicas]
        try:
            yield
        finally:
            finished = True
            for caller in callers:
                caller.cancel()

    async def _meddle(self, request, id, how):
        """What anyone with the Temporal UI can do."""
        self.clients.history.meddled.add(request["task"])
        with suppress(TemporalError, TimeoutError):
            async with asyncio.timeout(1):
                if how == "terminate":
                    await self.temporal.get_workflow_handle(id).terminate()
                else:
                    await self.temporal.start_workflow(
                        "DelegationWorkflow",
                        id=id,
                        task_queue=self.task_queue,
                        start_signal="approve",
                        start_signal_args=[{"approver": MAYA}],
                        id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE,
                    )

    async def revoked(self):
        request, id = await self.ask(**(DELETE if self.random.random() < 0.15 else {}))
        async with self._calling(request):
            await self.approve(request, id)
            await self._call_everywhere(request)
            await asyncio.sleep(self.random.uniform(0, 0.3))
            await self.revoke(request, id)

    async def revoked_while_minting(self):
        request, id = await self.ask()
        async with self._calling(request):
            approving = asyncio.create_task(self.answer("approve", request, id))
            await asyncio.sleep(self.random.uniform(0, 0.1))
            await self.revoke(request, id)
            await approving

    async def used_up(self):
        request, id = await self.ask(maxUses=self.random.randint(1, 4), ttlSeconds=30)
        await self.approve(request, id)
        for _ in range(2):
            await self._call_everywhere(request, times=3)
        self._ended.append((request, id))

    async def timed_out(self):
        request, id = await self.ask(ttlSeconds=1)
        async with self._calling(request):
            await self.approve(request, id)
            await asyncio.sleep(1.2)
        self._ended.append((request, id))

    async def never_approved(self):
        """One vote of two, a vote by someone who may not, and a forged signal."""
        request, id = await self.ask(**DELETE)
        async with self._calling(request):
            for who in (MAYA, MAYA, AUDITOR):
                await self.answer("approve", request, id, who)
            await self._meddle(request, id, "start")
            await asyncio.sleep(0.3)
            await self.answer("deny", request, id, SPONSOR2)
        self._ended.append((request, id))

    async def left_waiting(self):
        request, id = await self.ask()
        self.waiting.append((request, id))
        if self.random.random() < 0.5:
            await asyncio.sleep(0.2)
            await self._meddle(request, id, "terminate")
