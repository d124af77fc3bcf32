"""The seven promises of docs/security.md, each against real processes and a real Temporal."""

import asyncio
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime

import httpx2
import pytest
from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus as Execution
from temporalio.common import RawValue
from temporalio.service import RPCError

from protem.domain.arguments import digest
from tests.support.api import new_task, ok, refusal, verdict
from tests.support.cast import (
    ADMIN,
    AUDITOR,
    BROKER,
    DELETE,
    ETHAN,
    MAYA,
    OPERATOR,
    OTHER,
    OUTSIDER,
    RUNBOOK,
    SRE,
    TRIAGE,
)
from tests.support.waiting import eventually


def execution(workflow, d):
    with suppress(RPCError):
        return workflow(d, lambda handle, _: handle.describe()).status


def state(workflow, d):
    """The workflow's own view, once it has dealt with every signal so far."""
    with suppress(RPCError):
        return workflow(d, lambda handle, _: handle.query("state"))


def caught_up(workflow, d, status):
    eventually(lambda: (state(workflow, d) or {}).get("status") == status)


async def reset_to_the_start(handle, client):
    events = (await handle.fetch_history()).events
    first = next(e for e in events if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED)
    await client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=handle.id),
            workflow_task_finish_event_id=first.event_id,
            request_id=str(uuid.uuid4()),
            # Signals too, so that the new run never hears of a revoke.
            reset_reapply_exclude_types=[1],
        )
    )


def after(moment):
    eventually(lambda: datetime.now(UTC) > datetime.fromisoformat(moment))


class TestNoAllowWithoutAPerson:
    def test_only_someone_who_passes_the_rule_can_approve(self, cluster, task):
        d = cluster.pending(task, onBehalfOf=SRE, **RUNBOOK)
        refusals = {
            TRIAGE: "lacks_approve_scope",
            ETHAN: "lacks_approve_scope",
            ADMIN: "lacks_approve_scope",
            OPERATOR: "lacks_approve_scope",
            OUTSIDER: "lacks_approve_scope",
            "service:runbooks-api": "lacks_approve_scope",
            AUDITOR: "outside_scenario_domain:devops-incident",
            SRE: "self_approval",
        }
        for who, reason in refusals.items():
            assert refusal(cluster.approve(d, who)) == (403, reason)
            assert refusal(cluster.deny(d, who)) == (403, reason)
        assert refusal(cluster.approve(d, SRE, approver=MAYA)) == (403, "approver_mismatch")
        nobody = cluster.http.post(f"/v1/delegations/{d['id']}/approve", json={"approver": MAYA})
        assert refusal(nobody) == (401, "unauthenticated")
        assert verdict(cluster.authz(task, subject=SRE, **RUNBOOK)) == (401, "pending")

    def test_an_approval_while_temporal_is_stopped_allows_nothing_until_it_is_back(
        self, cluster, task
    ):
        d = cluster.pending(task)
        cluster.temporal.kill()
        assert ok(cluster.approve(d), 202)["status"] == "pending"
        assert verdict(cluster.authz(task)) == (401, "pending")
        cluster.temporal.start()
        assert cluster.show(d, wait=60)["status"] == "approved"
        eventually(lambda: cluster.authz(task).status_code == 200)

    def test_a_grant_that_its_workflow_cannot_confirm_is_not_allowed(self, cluster, task):
        eventually(lambda: cluster.grant(new_task())["status"] == "approved")
        cluster.grant(task)
        cluster.temporal.kill()
        assert verdict(cluster.authz(task)) == (503, "workflow_unavailable")

    def test_a_row_that_no_workflow_made_live_is_not_allowed(self, cluster, workflow, task):
        d = cluster.pending(task)
        caught_up(workflow, d, "pending")
        cluster.sql(f"UPDATE delegations SET status = 'approved' WHERE id = '{d['id']}'")
        assert verdict(cluster.authz(task)) == (503, "workflow_unavailable")
        ok(cluster.revoke(d))


class TestExactlyWhatWasApproved:
    def test_any_other_actor_subject_task_action_resource_or_arguments_is_denied(
        self, cluster, task
    ):
        arguments = {"replicas": 3}
        cluster.grant(task, arguments=arguments)
        cluster.grant(task, **RUNBOOK)
        exact = {"digest": digest(arguments)}
        assert cluster.authz(task, **exact).status_code == 200
        assert cluster.authz(task, **RUNBOOK).status_code == 200
        for other in (
            cluster.authz(task, OTHER, **RUNBOOK),
            cluster.authz(task, subject=SRE, **RUNBOOK),
            cluster.authz(task + "0", **exact),
            cluster.authz(task, **DELETE, **exact),
            cluster.authz(task, resource="deployments-api:/deployments/web2", **exact),
            cluster.authz(task, resource="deployments-api:/deployments/web/x", **exact),
            cluster.authz(task, resource="deployments-api:/deployments/Web", **exact),
        ):
            assert verdict(other) == (401, "no_delegation")
        assert verdict(cluster.authz(task)) == (401, "arguments_differ")
        assert verdict(cluster.authz(task, digest=digest({}))) == (401, "arguments_differ")
        assert verdict(cluster.authz(task, BROKER, actor=TRIAGE)) == (403, "actor_mismatch")


class TestTheNextCallIsDenied:
    def test_on_every_replica_with_temporal_and_the_worker_down(self, cluster):
        other = cluster.replica()
        revoked = cluster.grant(new_task())
        for replica in (cluster, other):
            eventually(lambda r=replica: r.authz(revoked["task"]).status_code == 200)
        expiring = cluster.grant(new_task(), ttlSeconds=6)
        assert other.authz(expiring["task"]).status_code == 200
        cluster.temporal.kill()
        cluster.worker.kill()

        assert other.authz(revoked["task"]).status_code == 200
        ok(cluster.revoke(revoked))
        for replica in (other, cluster):
            assert verdict(replica.authz(revoked["task"])) == (401, "revoked")
        after(expiring["notAfter"])
        for replica in (other, cluster):
            assert verdict(replica.authz(expiring["task"])) == (401, "expired")
        other.process.kill()

    def test_no_allow_starts_after_another_replica_has_answered_a_revoke(self, cluster, task):
        other, calls, done = cluster.replica(), [], threading.Event()
        d = cluster.grant(task)

        def call():
            while not done.is_set():
                calls.append((time.monotonic(), other.authz(task).status_code))

        with ThreadPoolExecutor(4) as threads:
            loops = [threads.submit(call) for _ in range(4)]
            try:
                eventually(lambda: sum(status == 200 for _, status in calls) > 50)
                receipt = ok(cluster.revoke(d))
                answered = time.monotonic()
                eventually(lambda: sum(start > answered for start, _ in calls) > 50)
            finally:
                done.set()
        [loop.result() for loop in loops]
        assert 200 not in {status for start, status in calls if start > answered}
        allows = cluster.ledger(task=task, allow=True)
        assert allows[-1]["seq"] < receipt["auditSeq"]
        assert receipt["uses"] == len(allows)
        other.process.kill()


class TestAnsweredMeansRecorded:
    def test_kill_9_under_load_loses_no_answered_decision(self, cluster, task):
        cluster.grant(task)
        answers = {}

        def call(n):
            with suppress(httpx2.TransportError):
                while True:
                    answer = cluster.authz(task if n % 2 else f"{task}-none")
                    if seq := answer.headers.get("x-protem-audit-seq"):
                        answers[int(seq)] = answer.status_code == 200

        with ThreadPoolExecutor(8) as threads:
            threads.map(call, range(8))
            try:
                eventually(lambda: Counter(list(answers.values()))[True] > 200)
            finally:
                cluster.server.kill()
        recorded = {r["seq"]: r["allow"] for r in cluster.ledger(event="decision")}
        assert answers.items() <= recorded.items()
        cluster.server.start()
        assert ok(cluster.get(AUDITOR, "/v1/audit/verify"))["ok"] is True

    def test_kill_9_of_everything_keeps_what_was_pending_and_what_was_approved(self, cluster):
        pending, live = cluster.pending(new_task()), cluster.grant(new_task())
        for part in (cluster.server, cluster.worker, cluster.temporal):
            part.kill()
        for part in (cluster.temporal, cluster.worker, cluster.server):
            part.start()
        assert (cluster.show(pending), cluster.show(live)) == (pending, live)
        ok(cluster.approve(pending))
        for d in (pending, live):
            eventually(lambda d=d: cluster.authz(d["task"]).status_code == 200)


class TestEndedIsFinal:
    @pytest.mark.parametrize("ending", ["revoked", "denied", "expired"])
    def test_no_retry_signal_reset_or_new_run_brings_it_back(self, cluster, workflow, task, ending):
        if ending == "denied":
            d = ok(cluster.deny(cluster.pending(task)))
        else:
            d = cluster.grant(task, ttlSeconds=2 if ending == "expired" else 300)
        if ending == "revoked":
            ok(cluster.revoke(d))
        eventually(lambda: execution(workflow, d) == Execution.COMPLETED)
        ended, records = cluster.show(d), cluster.ledger(delegationId=d["id"])

        def start_anew(handle, client):
            return client.start_workflow(
                "DelegationWorkflow",
                id=handle.id,
                task_queue=cluster.task_queue,
                start_signal="approve",
            )

        assert refusal(cluster.approve(d)) == (409, "already_decided")
        for act in (reset_to_the_start, start_anew):
            workflow(d, act)
            assert workflow(d, lambda handle, _: handle.result())["status"] == ending
        assert (cluster.show(d), cluster.ledger(delegationId=d["id"])) == (ended, records)
        assert verdict(cluster.authz(task)) == (401, ending)

    def test_a_revoke_that_races_the_mint_wins(self, cluster, workflow):
        requests = [cluster.pending(new_task()) for _ in range(40)]
        with ThreadPoolExecutor(2) as threads:
            for n, d in enumerate(requests):
                approving = threads.submit(cluster.approve, d)
                # Spread over the time that a mint takes.
                time.sleep(n / 1000)
                ok(cluster.revoke(d, OPERATOR))
                assert approving.result().status_code in (200, 202, 409)
        for d in requests:
            eventually(lambda d=d: execution(workflow, d) == Execution.COMPLETED)
            assert cluster.ledger(delegationId=d["id"])[-1]["event"] == "revoked"
            assert verdict(cluster.authz(d["task"])) == (401, "revoked")

    def test_a_vote_that_is_not_minted_before_not_after_never_is(self, cluster, workflow, task):
        d = cluster.pending(task, ttlSeconds=1)
        cluster.worker.kill()
        assert ok(cluster.approve(d))["status"] == "expired"
        cluster.worker.start()
        eventually(lambda: execution(workflow, d) == Execution.COMPLETED)
        assert cluster.ledger(delegationId=d["id"], event="approved") == []


class TestTemporalAccessIsNotAuthority:
    def test_forged_and_malformed_signals_neither_approve_nor_wedge(self, cluster, workflow, task):
        d = cluster.pending(task)
        caught_up(workflow, d, "pending")
        garbage = RawValue(Payload(metadata={"encoding": b"binary/unknown"}, data=b"\xff"))
        broken = RawValue(Payload(metadata={"encoding": b"json/plain"}, data=b'{"n":'))

        async def forge(handle, _):
            for name in ("approve", "deny", "refresh", "mint"):
                for args in (
                    [],
                    [{"approver": MAYA, "ttlSeconds": 9999}],
                    [1, 2],
                    [garbage],
                    [broken],
                ):
                    await handle.signal(name, args=args)

        workflow(d, forge)
        assert state(workflow, d)["status"] == "pending"
        assert cluster.show(d) == d
        assert verdict(cluster.authz(task)) == (401, "pending")

        ok(cluster.approve(d))
        live = cluster.show(d, wait=60)
        workflow(d, forge)
        assert state(workflow, d)["status"] == "approved"
        assert cluster.show(d) == live

    def test_a_reset_or_terminate_extends_nothing_and_the_sweep_revives_the_run(
        self, cluster, workflow, task
    ):
        live, pending = cluster.grant(task), cluster.pending(new_task())
        for d in (live, pending):
            caught_up(workflow, d, d["status"])
            workflow(d, reset_to_the_start)
            caught_up(workflow, d, d["status"])
            workflow(d, lambda handle, _: handle.terminate())
            eventually(lambda d=d: execution(workflow, d) == Execution.RUNNING)
            caught_up(workflow, d, d["status"])
            assert cluster.show(d) == d
        assert len(cluster.ledger(delegationId=live["id"], event="approved")) == 1

    @pytest.mark.parametrize("how", ["signal", "cancel"])
    def test_a_bare_revoke_or_a_cancel_ends_the_grant(self, cluster, workflow, task, how):
        d = cluster.grant(task)
        workflow(
            d, lambda handle, _: handle.cancel() if how == "cancel" else handle.signal("revoke")
        )
        [record] = eventually(lambda: cluster.ledger(delegationId=d["id"], event="revoked"))
        assert record["by"] == "temporal"
        assert verdict(cluster.authz(task)) == (401, "revoked")

    def test_a_workflow_started_by_hand_makes_no_delegation(self, cluster, workflow, task):
        d = {"id": "dlg-0000000000000000"}
        wish = {"status": "approved", "actor": TRIAGE, "task": task}

        def run(handle, client):
            queue = cluster.task_queue
            return client.execute_workflow(
                "DelegationWorkflow", wish, id=handle.id, task_queue=queue
            )

        assert workflow(d, run) is None
        assert verdict(cluster.authz(task)) == (401, "no_delegation")

    def test_a_history_holds_no_token_credential_arguments_or_reason(self, cluster, workflow, task):
        d = cluster.grant(task, reason="why-it-asked", arguments={"password": "the-argument"})
        vc = ok(cluster.get(TRIAGE, f"/v1/delegations/{d['id']}/vc"))["vc"]
        ok(cluster.revoke(d, reason="why-it-ended"))
        eventually(lambda: execution(workflow, d) == Execution.COMPLETED)
        events = workflow(d, lambda handle, _: handle.fetch_history()).events
        history = b"".join(event.SerializeToString() for event in events)
        assert task.encode() in history
        secrets = ["why-it-asked", "why-it-ended", "the-argument", vc.split(".")[2], "ptm_"]
        assert [secret for secret in secrets if secret.encode() in history] == []


class TestAtMostAsOftenAsApproved:
    def test_200_calls_at_once_on_two_replicas_get_exactly_5_allows(self, cluster, task):
        other = cluster.replica()
        d = cluster.grant(task, maxUses=5)

        async def call_all():
            limits = httpx2.Limits(max_connections=None)
            async with httpx2.AsyncClient(limits=limits, timeout=90, trust_env=False) as http:
                urls = [f"{replica.url}/authz" for replica in (cluster, other)] * 100
                headers = cluster.authz_headers(task)
                return await asyncio.gather(*(http.post(url, headers=headers) for url in urls))

        verdicts = Counter(map(verdict, asyncio.run(call_all())))
        assert verdicts == {(200, None): 5, (401, "used_up"): 195}
        ended = cluster.show(d)
        assert (ended["status"], ended["endReason"], ended["uses"]) == ("expired", "used_up", 5)
        other.process.kill()
