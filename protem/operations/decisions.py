"""Deciding calls. Those that arrive together share one transaction, and so one fsync.

Under the ledger's lock a batch reads the clock, tokens, organisation and grants, decides, counts
uses and appends. Nobody is answered before the commit.
"""

import asyncio
import logging
import time
from functools import partial

from msgspec import Struct

from protem.domain import lifecycle, reasons
from protem.domain.access import Admitted, Call, Candidate, GrantKey, Verdict, admit, authorize
from protem.domain.errors import Unauthenticated, Unavailable
from protem.domain.record import Record
from protem.operations import metrics, tracing
from protem.operations.change import Change
from protem.operations.confirmations import Confirmations
from protem.operations.directory import Directory
from protem.operations.limits import RateLimiter
from protem.operations.temporal import Workflows
from protem.settings import Settings
from protem.store import decisions, ledger, tokens
from protem.store.database import Database, unavailable
from protem.store.tokens import Token

log = logging.getLogger(__name__)

UNCONFIRMED = Verdict(False, "workflow_unavailable")

_LARGEST_BATCH = 512
_MOST_REMEMBERED = 20_000


def unauthenticated() -> Unauthenticated:
    return Unauthenticated(
        "unauthenticated",
        "The token is missing, unknown, expired or revoked. "
        "Send a valid one, in the header `Authorization: Bearer <token>`.",
    )


def unconfirmed() -> Unavailable:
    return Unavailable("workflow_unavailable", reasons.explain("workflow_unavailable"))


class Decision(Struct, frozen=True, gc=False):
    """A verdict that is on disk, at place `seq` of the ledger."""

    verdict: Verdict
    seen: Admitted
    seq: int
    caller: Token


class _Waiting(Struct):
    token_hash: str
    call: Call
    answer: "asyncio.Future[Decision]"
    counted: bool
    asked: dict[str, bool] | None = None
    """What workflows have said for this call, by delegation."""


class _Remembered:
    """What earlier batches read. It is exact for as long as the head has this `generation`."""

    def __init__(self, generation: int) -> None:
        self.generation = generation
        self.tokens: dict[str, Token] = {}
        self.candidates: dict[GrantKey, list[Candidate]] = {}
        self.size = 0


class _Batch:
    """The work of one transaction."""

    def __init__(self, change: Change) -> None:
        self.change = change
        self.decided: list[tuple[_Waiting, Decision]] = []
        self.unconfirmed: list[tuple[_Waiting, Candidate]] = []
        self._spent: dict[int, int] = {}
        self._claims: dict[str, int] = {}
        self._used_up: list[str] = []

    def record(self, seen: Admitted, verdict: Verdict, caller: Token, claim: str | None) -> int:
        call, grant = seen.call, verdict.grant
        spent = verdict.allow and seen.spends and grant is not None
        detail = call.detail
        if call.args_digest or call.call_id:
            given = (("argsDigest", call.args_digest), ("callId", call.call_id))
            detail = {name: value for name, value in given if value} | (detail or {})
        is_check = call.via == "check"
        seq = self.change.tx.append(
            Record(
                event="check" if is_check else "decision",
                by=None if caller.name == seen.actor else caller.name,
                actor=seen.actor,
                subject=seen.subject,
                task=call.task or None,
                action=seen.action or None,
                resource=seen.resource,
                allow=None if is_check else verdict.allow,
                reason=verdict.reason,
                delegation_id=grant.id if grant else None,
                via=call.via,
                spent=spent,
                detail=detail,
            )
        )
        if claim and verdict.allow:
            self._claims[claim] = seq
        if spent and grant:
            self._spend(grant)
        return seq

    def _spend(self, grant: Candidate) -> None:
        self._spent[grant.ordinal] = self._spent.get(grant.ordinal, 0) + 1
        if grant.max_uses is not None:
            # Counted here, so that the next call of this very batch sees it.
            grant.uses += 1
            self.change.tx.outdate_decisions()
            if grant.uses >= grant.max_uses:
                grant.status, grant.end_reason = "expired", "used_up"
                self._used_up.append(grant.id)

    async def write(self) -> None:
        change = self.change
        await decisions.spend(change.db, self._spent, change.now)
        await decisions.claim(change.db, self._claims)
        for id in self._used_up:
            await change.end(lifecycle.use_up(await change.load(id), change.now))


class Decider:
    def __init__(
        self,
        settings: Settings,
        store: Database,
        directory: Directory,
        limiter: RateLimiter,
        workflows: Workflows,
    ) -> None:
        self._store = store
        self._directory = directory
        self._limiter = limiter
        self._workflows = workflows
        self.confirmations = Confirmations(workflows, remember=settings.workflow_query == "once")
        self._loop = asyncio.get_running_loop()
        self._queue: list[_Waiting] = []
        self._since = 0.0
        self._draining: asyncio.Task[None] | None = None
        self._remembered = _Remembered(-1)

    def decide(
        self, secret: bytes, call: Call, counted: bool = False
    ) -> "asyncio.Future[Decision]":
        """Authenticate, decide, count and record a call.

        `counted` says that its request has already counted towards the token's rate.
        Raises `Unauthenticated`, `TooMany` or `Unavailable`. Those three are not recorded.
        """
        waiting = _Waiting(tokens.hash_of(secret), call, self._loop.create_future(), counted)
        self._enqueue(waiting)
        return waiting.answer

    def _enqueue(self, waiting: _Waiting) -> None:
        if not self._queue:
            self._since = time.monotonic()
        self._queue.append(waiting)
        if self._draining is None:
            self._draining = self._loop.create_task(self._drain())

    async def _drain(self) -> None:
        try:
            while self._queue:
                calls, self._queue = self._queue[:_LARGEST_BATCH], self._queue[_LARGEST_BATCH:]
                since = self._since
                try:
                    with tracing.batch(len(calls)):
                        self._answer(await self._transact(calls))
                except Exception as error:
                    self._fail(calls, error)
                metrics.DECISION_SECONDS.observe(time.monotonic() - since)
        finally:
            self._draining = None

    async def _transact(self, calls: list[_Waiting]) -> _Batch:
        async with ledger.transaction(self._store) as tx:
            known = self._remembered
            if known.generation != tx.generation or known.size > _MOST_REMEMBERED:
                known = self._remembered = _Remembered(tx.generation)
            batch = _Batch(Change(tx, await self._directory.at(tx.db, tx.org_version)))
            admitted = await self._admit(batch.change, known, calls)

            if missing := {key for _, _, _, key, _ in admitted if key not in known.candidates}:
                found = await decisions.candidates(tx.db, missing)
                known.candidates.update(found)
                known.size += sum(1 + len(some) for some in found.values())
            claims = [claim for _, _, _, _, claim in admitted if claim]
            claimed = await decisions.claimed(tx.db, claims)

            for waiting, caller, seen, key, claim in admitted:
                verdict = authorize(seen, known.candidates[key], claim in claimed, tx.now)
                grant = verdict.grant
                if verdict.allow and grant and grant.id not in self.confirmations.confirmed:
                    said = waiting.asked.get(grant.id) if waiting.asked else None
                    if said is None:
                        batch.unconfirmed.append((waiting, grant))
                        continue
                    verdict = verdict if said else UNCONFIRMED
                if claim and verdict.allow:
                    claimed.add(claim)
                seq = batch.record(seen, verdict, caller, claim)
                batch.decided.append((waiting, Decision(verdict, seen, seq, caller)))
            await batch.write()
        return batch

    async def _admit(
        self, change: Change, known: _Remembered, calls: list[_Waiting]
    ) -> list[tuple[_Waiting, Token, Admitted, GrantKey, str | None]]:
        if missing := {w.token_hash for w in calls if w.token_hash not in known.tokens}:
            found = await tokens.by_hash(change.db, missing)
            known.tokens.update(found)
            known.size += len(found)
        admitted = []
        for waiting in calls:
            if waiting.answer.done():
                continue  # Its caller has left, and must not spend a use.
            caller = known.tokens.get(waiting.token_hash)
            if caller is None or not caller.is_valid("api", change.now):
                metrics.TURNED_AWAY.labels("unauthenticated").inc()
                waiting.answer.set_exception(unauthenticated())
            elif not waiting.counted and not self._limiter.allows(caller.id):
                metrics.TURNED_AWAY.labels("rate_limited").inc()
                waiting.answer.set_exception(self._limiter.refusal())
            else:
                seen, call_id = admit(change.org, caller.name, waiting.call), waiting.call.call_id
                claim = decisions.claim_key(seen.actor, call_id) if call_id else None
                admitted.append((waiting, caller, seen, seen.key, claim))
        return admitted

    def _answer(self, batch: _Batch) -> None:
        outcomes = dict.fromkeys(metrics.DECISIONS, 0)
        for waiting, decision in batch.decided:
            v = decision.verdict
            outcomes["allow" if v.allow else "needs_approval" if v.needs_approval else "deny"] += 1
            if not waiting.answer.done():
                waiting.answer.set_result(decision)
        for outcome, count in outcomes.items():
            if count:
                metrics.DECISIONS[outcome].inc(count)
        # The query runs outside the lock, and the call is then decided afresh.
        for waiting, grant in batch.unconfirmed:
            asking = self.confirmations.ask(grant, batch.change.now)
            asking.add_done_callback(partial(self._decide_again, waiting, grant.id))
        self._workflows.announce(batch.change.changed.values())

    def _decide_again(self, waiting: _Waiting, id: str, asking: "asyncio.Task[bool]") -> None:
        if asking.cancelled():
            waiting.answer.cancel()
        else:
            waiting.asked = {**(waiting.asked or {}), id: asking.result()}
            waiting.counted = True
            self._enqueue(waiting)

    def _fail(self, calls: list[_Waiting], error: Exception) -> None:
        # Uses that were counted in memory never reached the disk.
        self._remembered = _Remembered(-1)
        if isinstance(error, Unavailable):
            # Those queued behind have waited out the same outage.
            calls, self._queue = calls + self._queue, []
        else:
            log.error("A batch of decisions failed", exc_info=error)
        for waiting in calls:
            if not waiting.answer.done():
                metrics.TURNED_AWAY.labels("unavailable").inc()
                waiting.answer.set_exception(unavailable())
