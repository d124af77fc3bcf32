"""What a person needs beside a delegation, in order to decide on it."""

from dataclasses import dataclass
from itertools import islice

from protem.domain import authority, chain
from protem.domain.authority import Ruling
from protem.domain.delegation import Delegation, HeldRequest
from protem.domain.resources import is_glob
from protem.domain.search import any_of
from protem.domain.usage import Usage, usage_of
from protem.operations import finding, votes
from protem.operations.context import Caller, Context, View
from protem.store import holds, queues

# A page names five, and needs a sixth to say that there are more.
_MOST_OTHERS = 6
_MOST_EARLIER = 10
_MOST_BATCHES = 8


@dataclass(frozen=True, slots=True)
class Briefing:
    d: Delegation
    data_class: str | None
    may_answer: Ruling
    """Whether they may deny it. Approving may take more."""
    may_approve: Ruling
    has_voted: bool
    may_revoke: bool
    others: list[str] | None
    """The first few who may still approve. None if they need not be told."""
    earlier: Usage | None
    held: HeldRequest | None
    """With only the stretch of its body that was asked for."""
    body_bytes: int


class Briefer:
    """For one person and one page, whose cards mostly need the same things looked up."""

    def __init__(self, ctx: Context, caller: Caller, view: View) -> None:
        self._ctx = ctx
        self._caller = caller
        self._org = view.org
        self._seq = view.seq
        self._usages: dict[tuple[str, str, str, bool], Usage] = {}
        self._past_gates: dict[str, list[str]] = {}

    async def on(self, d: Delegation, *, body: range, whole_only: bool = False) -> Briefing:
        """`body` is the stretch of a held body to read. With `whole_only`, a longer one is not."""
        org, name = self._org, self._caller.name
        waits = d.status == "pending" and not d.has_quorum
        may_answer = may_approve = authority.decide(org, name, d)
        if may_answer.allowed:
            may_approve = votes.may_approve_with(self._ctx, self._caller)
        has_voted = name in d.approvers
        service = org.services.get(d.service)
        held, body_bytes = None, 0
        if body and d.kind == "hold":
            held, body_bytes = await holds.request(
                self._ctx.store, d.ordinal, body, whole_only=whole_only
            )
        return Briefing(
            d=d,
            data_class=service.data_class if service else None,
            may_answer=may_answer,
            may_approve=may_approve,
            has_voted=has_voted,
            may_revoke=d.is_open and authority.may_revoke(org, name, d),
            others=self._others(d) if waits and (has_voted or not may_answer.allowed) else None,
            earlier=await self._usage(d) if waits else None,
            held=held,
            body_bytes=body_bytes,
        )

    def _others(self, d: Delegation) -> list[str]:
        org = self._org
        action = org.action(d.service, d.action)
        if action is None:
            return []
        scenario = action.scenario
        if scenario.name not in self._past_gates:
            covering = (name for name in org.approvers if org.people[name].covers(scenario))
            self._past_gates[scenario.name] = list(covering)
        eligible = (
            name
            for name in self._past_gates[scenario.name]
            if name not in d.approvers and authority.decide(org, name, d).allowed
        )
        return list(islice(eligible, _MOST_OTHERS))

    async def _usage(self, d: Delegation) -> Usage:
        key = (d.actor, d.service, d.action, is_glob(d.terms.resource))
        if key not in self._usages:
            found = await queues.answered(self._ctx.store, d.actor, d.action, _MOST_EARLIER)
            earlier = [
                e
                for e in found
                if e.service == d.service and authority.may_see(self._org, self._caller.name, e)
            ]
            used = [e for e in earlier if e.uses and is_glob(d.terms.resource)]
            self._usages[key] = usage_of(earlier, await self._called_under(used))
        return self._usages[key]

    async def _called_under(self, grants: list[Delegation]) -> list[str]:
        """Some of what was called lately. Only the ledger knows that of a wildcard."""
        called = [d.terms.resource for d in grants if not is_glob(d.terms.resource)]
        if wide := [d for d in grants if is_glob(d.terms.resource)]:
            clauses = [any_of("delegation_id", [d.id for d in wide]), any_of("spent", [True])]
            high = max(self._seq if d.is_open else d.changed_seq for d in wide)
            batches = finding.find(
                self._ctx.store, clauses, wide[-1].ordinal, high, newest_first=True
            )
            left = _MOST_BATCHES
            async for rows in batches:
                records = (chain.read(stored) for _, stored, _ in rows)
                called += (record.resource for record in records if record and record.resource)
                left -= 1
                if rows or not left:
                    break
        return called
