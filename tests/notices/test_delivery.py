"""Notices from a real worker to a local webhook receiver and a local mail server."""

import asyncio
import base64
import json
import re
import threading

import pytest
from standardwebhooks.webhooks import Webhook, WebhookVerificationError
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import Client

from tests.notices.receivers import SECRET, mail_server, web_server
from tests.support.api import new_task, ok
from tests.support.cast import DELETE, ETHAN, MAYA, OPERATOR, RUNBOOK, SPONSOR2, SRE, TRIAGE
from tests.support.stack import Cluster
from tests.support.waiting import eventually

FILE = """
version: 1
channels:
  hook:
    webhook: http://{web}/hook/hush-hush
    secret: {secret}
    scenarios: [devops-incident]
  security:
    webhook: http://{web}/security
    secret: {secret}
    scenarios: [security]
  pager:
    apprise: json://{web}/pager/hush-hush
    people: [SRE@corp, ethan.park@northstar.example, typo@northstar.example]
    events: [requested]
  mail:
    apprise: mailto://127.0.0.1:{mail}?from=protem@northstar.example
    eachApprover: true
    events: [requested, denied]
"""


@pytest.fixture(scope="module")
def _protem(tmp_path_factory, temporal, postgres):
    folder = tmp_path_factory.mktemp("notices")
    with web_server() as web, mail_server() as mail:
        file = folder / "notices.yaml"
        file.write_text(FILE.format(web=web.address, mail=mail.port, secret=SECRET))
        settings = {"notices_file": file, "database_url": postgres.create_database()}
        with Cluster(folder, temporal, sweep_seconds=0.5, **settings) as cluster:
            cluster.web, cluster.mail = web, mail
            yield cluster


@pytest.fixture
def protem(_protem):
    yield _protem
    vars(_protem.web).pop("answer", None)
    _protem.mail.refusing.clear()
    ok(_protem.post(OPERATOR, "/v1/revocation/cascade", all=True))


def taken(protem, d):
    posts = protem.web.about(d, "/hook")
    return [post.json["type"].removeprefix("delegation.") for post in posts if post.status == 200]


def wait_for(protem, d, event):
    eventually(lambda: event in taken(protem, d))


def on_workflow(protem, d, act):
    async def main():
        client = await Client.connect(protem.temporal.address)
        return await asyncio.wait_for(act(client, client.get_workflow_handle(d["id"])), 90)

    return asyncio.run(main())


def finished(protem, d):
    """The history, once the workflow has closed. Nothing more is sent after that."""

    async def history(_, workflow):
        await workflow.result()
        return await workflow.fetch_history()

    return on_workflow(protem, d, history)


def test_a_webhook_is_signed_and_tells_each_event_once(protem, task):
    d = protem.pending(task, **DELETE)
    wait_for(protem, d, "requested")
    for _ in range(20):
        ok(protem.request(task, **DELETE), 200)
    for approver in (MAYA, SPONSOR2):
        ok(protem.approve(d, approver))
    wait_for(protem, d, "approved")
    ok(protem.revoke(d, reason="All better"))
    finished(protem, d)

    assert taken(protem, d) == ["requested", "approved", "revoked"]
    posts = protem.web.about(d, "/hook")
    requested, _, revoked = (Webhook(SECRET).verify(post.body, post.headers) for post in posts)
    assert requested["data"]["url"] == d["approvalUrl"] and d["approvalUrl"] in requested["text"]
    assert requested["data"]["mayApprove"] == [MAYA, SPONSOR2, SRE]
    assert f"{MAYA} revoked" in revoked["text"] and "All better" in revoked["text"]
    assert len({post.headers["webhook-id"] for post in posts}) == 3
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(posts[0].body.replace(b"web", b"db"), posts[0].headers)


def test_a_denial_and_an_expiry_are_told(protem, task):
    denied, brief = protem.pending(task), protem.grant(task, ttlSeconds=1, **RUNBOOK)
    ok(protem.deny(denied, reason="Not now"))
    wait_for(protem, denied, "denied")
    wait_for(protem, brief, "expired")
    assert (
        "Note: Not now" in eventually(lambda: protem.mail.about(denied, "Denied"))[0].get_content()
    )


def test_a_cancel_in_temporal_is_told_as_a_revoke(protem, task):
    d = protem.grant(task)
    on_workflow(protem, d, lambda _, workflow: workflow.cancel())
    finished(protem, d)
    assert {"approved", "revoked"} <= set(taken(protem, d))


@pytest.mark.parametrize(("subject", "pages"), [(ETHAN, 1), (SRE, 0)])
def test_only_those_who_may_approve_are_told(protem, task, subject, pages):
    d = protem.pending(task, onBehalfOf=subject, **RUNBOOK)
    eventually(lambda: len(protem.mail.about(d, "needed")) == 2)
    eventually(lambda: len(protem.web.about(d, "/pager")) >= pages)
    ok(protem.revoke(d, TRIAGE))
    finished(protem, d)
    assert [m.recipients for m in protem.mail.about(d, "")] == [[MAYA], [SPONSOR2]]
    assert len(protem.web.about(d, "/pager")) == pages
    assert not protem.web.about(d, "/security")


def test_a_name_that_cannot_be_reached_is_logged(protem, task):
    protem.pending(task)
    eventually(lambda: f"{SRE} is not a mail address" in protem.worker.output())
    assert "names typo@northstar.example" in protem.worker.output()


def test_channels_that_fail_at_first_get_their_notice_once(protem, task):
    web, mail = protem.web, protem.mail
    web.answer = lambda _: 500
    mail.refusing.add(MAYA)
    d = protem.pending(task, reason="A private reason", arguments={"key": "A private argument"})
    eventually(lambda: len(web.about(d, "/hook")) >= 2 and mail.about(d, "needed"))
    eventually(lambda: web.about(d, "/pager"))
    del web.answer
    mail.refusing.clear()
    wait_for(protem, d, "requested")
    eventually(
        lambda: len(mail.about(d, "needed")) == 2 and web.about(d, "/pager")[-1].status == 200
    )
    assert len({post.headers["webhook-id"] for post in web.about(d, "/hook")}) == 1
    ok(protem.revoke(d, TRIAGE))
    history = finished(protem, d).to_json()

    assert taken(protem, d) == ["requested", "revoked"]
    assert [m.recipients for m in mail.about(d, "needed")] == [[SPONSOR2], [MAYA]]
    payloads = (base64.b64decode(data).decode() for data in re.findall(r'"data": "(.*)"', history))
    kept = history + "".join(payloads)
    assert "hook has not taken the notice" in kept and '"channel":"hook"' in kept
    assert "private" not in kept
    for secret in ("hush-hush", SECRET, web.address):
        assert secret not in kept
    assert "hook did not take the notice" in protem.worker.output()
    assert "hush-hush" not in protem.worker.output()


def test_a_request_that_is_over_is_not_announced_and_its_end_is_retried(protem, task):
    protem.web.answer = lambda _: 503
    d = protem.pending(task)
    eventually(lambda: protem.web.about(d, "/hook"))
    ok(protem.deny(d))
    eventually(lambda: any(b"delegation.denied" in p.body for p in protem.web.about(d, "/hook")))
    del protem.web.answer
    finished(protem, d)
    assert taken(protem, d) == ["denied"]


def test_a_hanging_channel_delays_no_decision_and_no_other_channel(protem, task):
    release = threading.Event()
    protem.web.answer = lambda _: release.wait(200) and 200
    try:
        backlog = [protem.pending(new_task()) for _ in range(6)]
        d, brief = protem.grant(task), protem.grant(task, ttlSeconds=1, **RUNBOOK)
        assert protem.authz(task).status_code == 200
        eventually(lambda: protem.mail.about(backlog[-1], "needed"))

        async def status(_, workflow):
            return (await workflow.query("state"))["status"]

        eventually(lambda: on_workflow(protem, brief, status) == "expired")
        ok(protem.revoke(d))
        assert protem.authz(task).status_code == 401
        assert not any(taken(protem, each) for each in (*backlog, d, brief))
    finally:
        release.set()
    wait_for(protem, d, "revoked")


def test_a_reset_or_revived_workflow_repeats_no_notice(protem, task):
    d = protem.pending(task)
    wait_for(protem, d, "requested")

    async def delivered(_, workflow):
        events = (await workflow.fetch_history()).events
        return (
            sum(e.event_type == EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED for e in events) == 3
        )

    async def run_id(_, workflow):
        return (await workflow.describe()).run_id

    async def reset(client, workflow):
        events = (await workflow.fetch_history()).events
        done = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
        request = ResetWorkflowExecutionRequest(
            namespace=client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=d["id"]),
            workflow_task_finish_event_id=next(e.event_id for e in events if e.event_type == done),
            request_id=task,
        )
        await client.workflow_service.reset_workflow_execution(request)

    eventually(lambda: on_workflow(protem, d, delivered))
    for disturb in (reset, lambda _, workflow: workflow.terminate()):
        before = on_workflow(protem, d, run_id)
        on_workflow(protem, d, disturb)
        eventually(lambda: on_workflow(protem, d, run_id) != before)  # noqa: B023
        eventually(lambda: on_workflow(protem, d, delivered))
    assert taken(protem, d) == ["requested"]
    assert len(protem.web.about(d, "/pager")) == 1
    assert len(protem.mail.about(d, "")) == 2


def test_a_faulty_file_stops_the_worker_at_start(protem, tmp_path):
    file = tmp_path / "notices.yaml"
    file.write_text(
        "version: 1\nchannels:\n  chat:\n    apprise: slack://hush-hush\n    people: [a]"
    )
    done = protem.cli("worker", env=protem.env | {"PROTEM_NOTICES_FILE": str(file)})
    assert done.returncode == 1 and "line 4: apprise cannot use this URL" in done.stderr
    assert "hush-hush" not in done.stderr


def test_with_no_channel_there_is_no_activity(up, task):
    d = up.grant(task)
    ok(up.revoke(d))

    async def events():
        workflow = (await Client.connect(up.access.temporal)).get_workflow_handle(d["id"])
        await workflow.result()
        return json.loads((await workflow.fetch_history()).to_json())["events"]

    kinds = {event["eventType"] for event in asyncio.run(events())}
    assert "EVENT_TYPE_MARKER_RECORDED" in kinds and not any("ACTIVITY" in kind for kind in kinds)
