"""The story. Each line that it prints with a tick was first checked against the running system."""

import re
import shlex
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace

from langchain_core.messages import BaseMessage

from protem import ProtemError, SigningKey, sample
from protem.demo.narrator import Narrator
from protem.demo.stage import Stage
from protem.domain.messages.audit import AuditRecord, Verification
from protem.domain.messages.delegations import DelegationView
from protem.domain.messages.sessions import Link, LinkRequest
from protem.local.initialise import sample_url_of
from protem.sample import triage_agent
from protem.sample.access_broker import NAME as BROKER
from protem.sample.runbook_tool import read_runbook, resource_for
from protem.sample.scripted_model import chat_model
from protem.sample.triage_agent import ACTION, Incident
from protem.sample.triage_agent import NAME as TRIAGE
from protem.sdk.audit import Audit

_MAYA = "maya.chen@northstar.example"
_AUDITOR = "auditor@northstar.example"
_ETHAN = "ethan.park@northstar.example"
_SRE = "sre@corp"
_TASK = "INC-123"
_RUNBOOK = "db-failover"
# A busy machine may take longer than the first to make one call.
_SHORT_SECONDS = (2, 8, 32)
_ALERT = (
    f"{_TASK}: 5xx spike on web, and the primary database is not answering. Runbook: {_RUNBOOK}"
)


def _refusal(attempt: Callable[[], object]) -> str | None:
    try:
        attempt()
    except ProtemError as error:
        return error.code
    return None


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


class Story:
    def __init__(
        self, stage: Stage, narrator: Narrator, model: str | None, *, interactive: bool
    ) -> None:
        self._stage = stage
        self._out = narrator
        self._model_name = model
        self._model = chat_model(model, triage_agent.script)
        self._interactive = interactive

    def tell(self) -> None:
        out, named = self._out, self._model_name
        out.aside(
            f"Both agents use the model {named}."
            if named
            else "The agents' chat model is scripted (see --model). Everything else is real."
        )
        incident = Incident(self._stage.client(TRIAGE).task(_TASK), self._key(TRIAGE))
        pool = ThreadPoolExecutor(1)
        try:
            working = pool.submit(triage_agent.triage, self._model, incident, _ALERT)
            d = self._approve(self._escalate(working))
            self._plan(d, self._conversation(working))
        finally:
            incident.control.request_drain()
            pool.shutdown(wait=False)
        self._steal(incident)
        self._revoke(incident, d)
        self._expire(incident)
        self._audit()
        out.say(f"\nAll {out.checks} checks held. To try it yourself: protem up --sample")

    def _key(self, agent: str) -> SigningKey:
        return SigningKey.load(sample.agent_key_file(self._stage.data_dir, agent))

    def _ledger(self, **filters: object) -> list[AuditRecord]:
        return Audit(self._stage.client(_AUDITOR)).search(task=_TASK, **filters).items

    def _conversation(self, working: Future[list[BaseMessage]]) -> list[BaseMessage]:
        try:
            return working.result()
        except Exception as error:
            # A provider's errors are its own: a bad key, no network, an unknown model.
            raise ProtemError("agent_failed", f"{TRIAGE} stopped: {error}") from error

    def _escalate(self, working: Future[list[BaseMessage]]) -> DelegationView:
        out = self._out
        out.scene(f"{TRIAGE} works on {_TASK} for Ethan, and wants the runbook {_RUNBOOK}")
        while not (asked := self._stage.client(_MAYA).list(status="pending").items):
            if wait([working], timeout=0.1).done:
                out.check(False, "It escalates.", self._conversation(working)[-1].text)
        d = asked[0]
        denied = self._ledger(actor=TRIAGE, action=ACTION, allow=False, reason="no_delegation")
        out.check(
            denied, "Denied: Ethan cannot read runbooks, and nobody has lent it that.", denied
        )

        out.scene(f"It escalates to another agent, {BROKER}")
        hops = self._ledger(actor=TRIAGE, action="agent:invoke", via="proxy", allow=True)
        same = hops and hops[0].subject == _ETHAN
        out.check(same, "Protem's proxy decides that hop too, for the same person.", hops)
        out.check(
            (d.requester, d.actor_name, d.on_behalf_of, d.resource)
            == (BROKER, TRIAGE, _ETHAN, resource_for(_RUNBOOK)),
            f"The broker asks for this one runbook, for {d.ttl_seconds} s, and waits:",
            d,
        )
        out.quote(d.reason)
        return d

    def _approve(self, d: DelegationView) -> DelegationView:
        out, client = self._out, self._stage.client
        out.scene("A person decides, and not just any person")
        why = _refusal(lambda: client(_AUDITOR).approve(d.id)) or ""
        out.check(why.startswith("outside_scenario"), f"The auditor may not approve ({why}).", why)
        own = client(TRIAGE).task(_TASK, _SRE)
        other = own.request_delegation(ACTION, d.resource, reason="For the SRE on call.")
        why = _refusal(lambda: client(_SRE).approve(other.id)) or ""
        claim = f"Nobody approves a request made on their own behalf ({why})."
        out.check(why == "self_approval", claim, why)
        client(TRIAGE).revoke(other.id)

        if self._interactive:
            self._invite(d)
        else:
            client(_MAYA).approve(d.id)
        d = client(_MAYA).wait(d.id)
        if self._interactive and d.status == "denied":
            raise ProtemError(
                "denied",
                "You denied it, so the agent got nothing. Run the demo again and approve, "
                "to see the rest.",
            )
        claim = f"{d.approver} approves. A Temporal workflow mints the grant."
        out.check(d.vc_jti and d.approver, claim, d.status)
        return d

    def _invite(self, d: DelegationView) -> None:
        wanted = LinkRequest(name=_MAYA, next=f"/approvals/{d.id}")
        link = self._stage.client(_MAYA).call("POST", "/v1/links", json=wanted, answer=Link)
        command = [sys.executable, "-m", "protem", "approve", d.id, "--as", "maya.chen"]
        command += ["--data-dir", str(self._stage.data_dir)]
        self._out.to_copy("Your turn. Sign in as Maya, and approve:", link.url)
        self._out.to_copy("Or, in another terminal:", shlex.join(command))

    def _plan(self, d: DelegationView, messages: list[BaseMessage]) -> None:
        out, plan = self._out, messages[-1].text
        out.scene("The agent carries on by itself")
        reads = self._ledger(delegation_id=d.id, via="resource", allow=True)
        claim = "It answers the runbook service's challenge with its own key, and reads."
        out.check(reads, claim, plan)
        read = "\n".join(m.text for m in messages if m.name == "read_runbook")
        steps = triage_agent.steps_in(read)
        quoted = [step for step in steps if _words(step) in _words(plan)]
        claim = f"Its plan takes {len(quoted)} of {len(steps)} steps from the runbook:"
        out.check(len(quoted) * 2 > len(steps), claim, plan)
        out.quote(plan)

    def _steal(self, incident: Incident) -> None:
        self._out.scene("The credential is of no use to anyone else")
        stolen = replace(incident.runbooks, identity=self._key(BROKER))
        service = f"{sample_url_of(self._stage.data_dir)}/runbooks-api"
        why = _refusal(lambda: read_runbook(stolen, _RUNBOOK, service))
        claim = f"The broker fetched it, and is refused when it presents it ({why})."
        self._out.check(why == "wrong_holder", claim, why)

    def _revoke(self, incident: Incident, d: DelegationView) -> None:
        self._out.scene("Maya revokes the grant, with time still on it")
        self._stage.client(_MAYA).revoke(d.id, reason="The incident is over.")
        why = _refusal(lambda: read_runbook(incident.runbooks, _RUNBOOK, incident.task))
        self._out.check(why == "revoked", f"The very next read is denied ({why}).", why)

    def _expire(self, incident: Incident) -> None:
        self._out.scene("Left alone, a grant runs out")
        task, maya, resource = incident.task, self._stage.client(_MAYA), resource_for("cache-flush")
        for seconds in _SHORT_SECONDS:
            d = task.request_delegation(ACTION, resource, reason="The cache may be stale.")
            maya.approve(d.id, ttl_seconds=seconds)
            maya.wait(d.id)
            if before := task.authorize(ACTION, resource):
                break
        self._out.check(before, f"Maya allows another runbook, but for {seconds} s only.", before)
        while maya.get(d.id).status == "approved":
            time.sleep(0.1)
        why = task.authorize(ACTION, resource).reason
        self._out.check(why == "expired", f"After that it is denied again ({why}).", why)

    def _audit(self) -> None:
        self._out.scene("All of it is on record")
        auditor = self._stage.client(_AUDITOR)
        chain = auditor.call("GET", "/v1/audit/verify", answer=Verification)
        claim = f"The ledger's hash chain verifies: {chain.verified_through_seq} records."
        self._out.check(chain.ok, claim, chain.message)
