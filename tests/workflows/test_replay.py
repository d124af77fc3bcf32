"""Recorded histories replay, so that an upgrade cannot strand a delegation that is waiting."""

import pytest
from temporalio import workflow
from temporalio.client import WorkflowHistory
from temporalio.common import RawValue
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from protem.worker import RUNNER
from protem.workflows.delegation import DelegationWorkflow
from protem.workflows.messages import WORKFLOW
from tests.workflows.record import HISTORIES


def history(path):
    return WorkflowHistory.from_json(path.stem, path.read_text())


@pytest.mark.parametrize("path", sorted(HISTORIES.glob("*.json")), ids=lambda path: path.stem)
async def test_a_recorded_history_replays(path):
    replayer = Replayer(workflows=[DelegationWorkflow], workflow_runner=RUNNER)
    result = await replayer.replay_workflow(history(path), raise_on_replay_failure=False)
    assert result.replay_failure is None


@workflow.defn(name=WORKFLOW)
class _Changed(DelegationWorkflow):
    @workflow.run
    async def run(self, *_: RawValue):
        await workflow.sleep(1)
        return await super().run()


async def test_an_incompatible_change_is_caught():
    replayer = Replayer(workflows=[_Changed], workflow_runner=UnsandboxedWorkflowRunner())
    with pytest.raises(workflow.NondeterminismError):
        await replayer.replay_workflow(history(HISTORIES / "0.1-live.json"))
