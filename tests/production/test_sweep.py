"""The sweep, when Temporal has forgotten a delegation."""

import asyncio

from protem.operations import temporal as protem_temporal
from protem.settings import Settings
from tests.support.api import ok
from tests.support.waiting import eventually


def test_a_terminated_workflow_is_started_again(pair, task):
    def with_temporal(act, queue=pair.task_queue):
        async def main():
            settings = Settings(temporal_address=pair.temporal.address, temporal_task_queue=queue)
            client = await protem_temporal.connect(settings)
            return await act(protem_temporal.Workflows(client, settings), client)

        return asyncio.run(main())

    def is_running(**where):
        return d["id"] in with_temporal(lambda workflows, _: workflows.running(), **where)

    def run_id():
        return with_temporal(lambda _, c: c.get_workflow_handle(d["id"]).describe()).run_id

    d = pair.pending(task)
    eventually(is_running)
    assert not is_running(queue="another installation")
    eventually(lambda: not pair.sql("SELECT 1 FROM delegations WHERE behind_since IS NOT NULL"))

    first = run_id()
    with_temporal(lambda _, client: client.get_workflow_handle(d["id"]).terminate())
    eventually(lambda: run_id() != first)
    ok(pair.revoke(d))
    eventually(lambda: not is_running())
