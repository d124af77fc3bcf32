"""Random histories, through the real operations, store, Temporal and worker, beside the model."""

import asyncio
import json
import time
from contextlib import AsyncExitStack

import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import update

from protem import worker
from protem.domain.access import Call
from protem.domain.arguments import digest
from protem.domain.errors import ProtemError
from protem.domain.messages.delegations import (
    Approval,
    Cascade,
    DelegationFilter,
    DelegationRequest,
    Denial,
    Revocation,
)
from protem.local.initialise import initialised
from protem.operations import (
    agents,
    delegations,
    identity,
    organisation,
    requests,
    revocation,
    votes,
)
from protem.operations.setup import local_tokens
from protem.settings import Settings
from protem.store import schema
from protem.store.database import Query
from tests.model.model import CAP, QUORUM, Model, covers
from tests.support.api import new_task

AGENTS = ["a1", "a2"]
SCOPES = {
    "ann": {"write", "approve"},
    "bob": {"read", "approve"},
    "cy": {"write", "approve"},
    "di": {"read", "approve"},
}
REAL_SCOPE = {"read": "ops:read", "write": "ops:write", "approve": "org:agents:approve"}
PATHS = ["svc:/d/a", "svc:/d/b", "svc:/d/a/x", "svc:/da"]

one = st.sampled_from
people, subjects = one(["cy", "di", "bob", "ann"]), one(["ann", "bob"])
patterns = one(["svc:/d/*", "svc:/d/a/*", *PATHS])
arguments = one([None, {"n": 1}, {"n": 2}])
recent = st.integers(1, 4)


def rarely(strategy):
    return st.integers(0, 3).flatmap(lambda n: strategy if n == 3 else st.none())


def file_for(scopes, allowlisted):
    action = {"scope": "ops:write", "scenario": "ops"}
    return json.dumps(
        {
            "version": 1,
            "scenarios": {"ops": {"scopes": ["ops:read", "ops:write"]}},
            "people": {"op": {"scopes": ["org:admin", "org:agents:operate"]}}
            | {name: {"scopes": [REAL_SCOPE[s] for s in held]} for name, held in scopes.items()},
            "agents": {
                name: {
                    "owner": "ann",
                    "actsFor": ["bob"],
                    "services": ["svc"] * (name in allowlisted),
                }
                for name in AGENTS
            },
            "services": {
                "svc": {
                    "dataClass": "regulated",
                    "enforcedBy": "caller",
                    "actions": {name: action | {"approvers": n} for name, n in QUORUM.items()},
                }
            },
        }
    ).encode()


class Service:
    """One store for all histories. Its clock stands still ahead of the real one until moved."""

    def __init__(self, runner, ctx):
        self.run, self.ctx = runner.run, ctx
        self.secrets = self.run(local_tokens(ctx, ["op", *SCOPES, *AGENTS], {}))
        self.callers = {
            name: self.run(identity.authenticate(ctx, secret.encode()))
            for name, secret in self.secrets.items()
        }
        self.now = time.time_ns() // 1_000_000
        self.tick(86_400_000)

    def tick(self, ms):
        async def move():
            async with self.ctx.store.write() as db:
                await db.fetch(Query(update(schema.head).values(at=self.now)))

        self.now += ms
        self.run(move())

    def do(self, who, operation, *given):
        """The operation's result, or the code of its refusal."""
        try:
            return self.run(operation(self.ctx, self.callers[who], *given))
        except ProtemError as error:
            return error.code

    def decide(self, who, call):
        async def decided():
            return await self.ctx.decider.decide(self.secrets[who].encode(), call)

        return self.run(decided()).verdict


class Machine(RuleBasedStateMachine):
    def __init__(self, service, seen):
        super().__init__()
        self.service, self.seen, self.ids, self.prefix = service, seen, [], new_task()
        self.model = Model(service.now, {p: set(s) for p, s in SCOPES.items()}, set(AGENTS))

    def teardown(self):
        self.service.do("op", revocation.cascade, Cascade(all=True))
        self.service.do("op", organisation.apply, file_for(SCOPES, AGENTS))
        for name in self.model.suspended:
            self.service.do("op", agents.reinstate, name)

    def agree(self, got, expected):
        assert (got if isinstance(got, str) else "ok") == expected
        self.seen.add(expected)

    def pick(self, back):
        index = max(len(self.ids) - back, 0)
        return self.ids[index], self.model.records[index]

    @initialize()
    def begin_with_a_grant(self):
        self.request("a1", "ann", "t1", "restart", "svc:/d/*", 100, 2, None)
        self.vote(1, "cy", None, None, None)

    @rule(
        actor=one(AGENTS),
        subject=subjects,
        task=one(["t1", "t2"]),
        action=one(list(QUORUM)),
        resource=patterns,
        ttl=one([100, 3600]),
        uses=one([None, 1, 2]),
        args=rarely(arguments),
    )
    def request(self, actor, subject, task, action, resource, ttl, uses, args):
        body = DelegationRequest(
            actor_name=actor,
            on_behalf_of=subject,
            task=self.prefix + task,
            action=action,
            resource=resource,
            reason="why",
            ttl_seconds=ttl,
            max_uses=uses,
            arguments=args,
        )
        got = self.service.do(actor, requests.request, body)
        if not isinstance(got, str):
            self.ids += [got[0].id] * got[1]
            got = "opened" if got[1] else "merged"
        self.agree(got, self.model.request(actor, subject, task, action, resource, ttl, uses, args))

    @rule(back=recent)
    def request_again(self, back):
        *call, args, ttl, uses = self.pick(back)[1].asked
        self.request(*call, ttl, uses, args)

    @rule(
        back=recent,
        person=people,
        resource=rarely(patterns),
        ttl=rarely(one([50, 200])),
        uses=rarely(one([1, 3])),
    )
    def vote(self, back, person, resource, ttl, uses):
        id, r = self.pick(back)
        body = Approval(resource=resource, ttl_seconds=ttl, max_uses=uses)
        got = self.service.do(person, votes.approve, id, body)
        if not isinstance(got, str) and got.has_quorum:
            self.service.do("op", delegations.get, id, 60)
        self.agree(got, self.model.vote(person, r, resource, ttl, uses))

    @rule(back=recent)
    def everyone_votes(self, back):
        for person in ("di", "cy", "bob"):
            self.vote(back, person, None, None, None)

    @rule(back=recent, person=people)
    def deny(self, back, person):
        id, r = self.pick(back)
        self.agree(self.service.do(person, votes.deny, id, Denial()), self.model.deny(person, r))

    @rule(back=recent, who=one([*AGENTS, *SCOPES, "op"]))
    def revoke(self, back, who):
        (id, r), model = self.pick(back), self.model
        may = who in (r.actor, r.subject, "op") or (
            who in SCOPES and not model.may_not_vote(who, r)
        )
        expected = "suspended" if who in model.suspended else "ok" if may else "may_not_revoke"
        self.agree(self.service.do(who, revocation.revoke, Revocation(id=id)), expected)
        model.end([o for o in model.open() if o is r and expected == "ok"], "revoked")

    @rule(by=one([("task", "t2"), ("actor", "a2"), ("subject", "bob"), ("approver", "di")]))
    def cascade(self, by):
        field, value = by
        ended = [
            r
            for r in self.model.open()
            if value in (getattr(r, field, None), *r.votes * (field == "approver"))
        ]
        body = Cascade(**{field: self.prefix + value if field == "task" else value})
        assert self.service.do("op", revocation.cascade, body) == len(ended)
        self.model.end(ended, "revoked")

    @rule(name=one([*AGENTS, *SCOPES]))
    def suspend_or_reinstate(self, name):
        name = min(self.model.suspended, default=name)
        self.model.suspended ^= {name}
        self.model.authority_changed()
        operation = agents.suspend if self.model.suspended else agents.reinstate
        self.agree(self.service.do("op", operation, name), "ok")

    @rule(person=people, scope=one(list(REAL_SCOPE)), agent=rarely(one(AGENTS)))
    def apply(self, person, scope, agent):
        model = self.model
        model.scopes[person] ^= {scope}
        model.allowlisted = set(AGENTS) - {agent}
        model.authority_changed()
        file = file_for(model.scopes, model.allowlisted)
        self.agree(self.service.do("op", organisation.apply, file), "ok")

    @precondition(lambda self: self.model.open())
    @rule(ms=one([1, 49_999, 60_000, 99_999, 3_600_000]))
    def clock(self, ms):
        self.service.tick(ms)
        self.model.tick(ms)

    @rule(
        back=recent,
        other=st.fixed_dictionaries(
            {
                "actor": rarely(one(AGENTS)),
                "subject": rarely(subjects),
                "resource": rarely(one(PATHS)),
            }
        ),
        args=rarely(arguments),
        call_ids=st.lists(one([None, "c1", "c2"]), min_size=1, max_size=3),
    )
    def call(self, back, other, args, call_ids):
        r, model = self.pick(back)[1], self.model
        actor, subject = other["actor"] or r.actor, other["subject"] or r.subject
        resource = other["resource"] or next(p for p in PATHS if covers(r.resource, p))
        args = args or r.arguments
        for call_id in call_ids:
            call = Call(
                *("authz", self.prefix + r.task, "svc", r.action, resource, actor, subject),
                args_digest=args and digest(args),
                call_id=call_id and self.prefix + call_id,
            )
            verdict = self.service.decide(actor, call)
            claimed = call_id and (actor, call_id) in model.claimed and "call_already_claimed"
            grants = model.grants_for(actor, subject, r.task, r.action, resource, args)
            self.agree(
                "allow" if verdict.allow else "ask" if verdict.needs_approval else verdict.reason,
                model.barred(actor, subject) or claimed or ("allow" if grants else "ask"),
            )
            if verdict.allow:
                spent = model.records[self.ids.index(verdict.grant.id)]
                assert any(spent is grant for grant in grants)
                model.spend(spent)
                model.claimed.add((actor, call_id))

    @invariant()
    def every_delegation_has_the_models_status_and_terms(self):
        newest = DelegationFilter(limit=max(len(self.ids), 1))
        found = self.service.do("op", delegations.page, newest)[0][: len(self.ids)][::-1]
        assert [(d.status, d.terms.resource, d.terms.ttl_seconds, d.approvers) for d in found] == [
            (r.status, r.resource, r.ttl, tuple(r.votes)) for r in self.model.records
        ]


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_the_service_agrees_with_the_model(request, tmp_path, temporal, database):
    url = request.getfixturevalue(database).create_database() if database == "postgres" else None
    options = Settings(
        data_dir=tmp_path,
        database_url=url,
        temporal_address=temporal.address,
        temporal_task_queue=new_task(),
        max_pending=CAP,
        token_seconds=10**9,
    )
    stack, seen = AsyncExitStack(), set()
    with asyncio.Runner() as runner:
        try:
            opening = initialised(options, org_file=file_for(SCOPES, AGENTS))
            ctx = runner.run(stack.enter_async_context(opening))
            runner.run(stack.enter_async_context(worker.working(ctx)))
            service = Service(runner, ctx)
            run_state_machine_as_test(
                seed(2027)(lambda: Machine(service, seen)),
                settings=settings(
                    max_examples=60 if database == "sqlite" else 25,
                    stateful_step_count=40,
                    deadline=None,
                    database=None,
                    suppress_health_check=list(HealthCheck),
                ),
            )
        finally:
            runner.run(stack.aclose())
    # Histories that never reached these would agree with any model.
    assert {"allow", "ask", "merged", "self_approval", "suspended", "already_decided"} <= seen
