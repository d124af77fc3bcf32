"""Holds what clients saw against the ledger and the seven promises.

It imports nothing from Protem, and takes what was asked for from the clients, not the ledger.
Each task has one delegation, and every call in a campaign needs a grant.
"""

import json
from collections import Counter, defaultdict
from datetime import datetime
from hashlib import sha256
from typing import NamedTuple

from tests.support.cast import ETHAN, MAYA, SPONSOR2

CHAIN = "one unbroken chain"
PERSON = "1 no allow without a person"
EXACT = "2 exactly what was approved"
NEXT_DENIED = "3 the next call is denied"
RECORDED = "4 answered means recorded"
FINAL = "5 ended is final"
TEMPORAL = "6 Temporal access is not authority"
USES = "7 at most as often as approved"
STRANDED = "no stranded delegation"
ERRORS = "no internal error"

_ENDS = ("denied", "expired", "revoked")
_MAY_APPROVE = {MAYA, SPONSOR2}


class Violation(NamedTuple):
    promise: str
    detail: str


def check(history):
    records = {seq: json.loads(text) for seq, text, _ in history.ledger}
    found = [*_chain(history, records), *_recorded(history.exchanges, records)]
    seen, written = defaultdict(list), defaultdict(list)
    for exchange in history.exchanges:
        seen[exchange.task].append(exchange)
    for record in records.values():
        if "task" in record:
            written[record["task"]].append(record)
    for task in seen.keys() | written.keys():
        story = _Story(seen[task], written[task], history, task in history.meddled)
        found += [Violation(promise, f"{task}: {detail}") for promise, detail in story.violations()]
    found += [Violation(STRANDED, f"{id} {why}") for id, why in history.stranded.items()]
    found += [
        Violation(TEMPORAL, f"{name} holds a secret")
        for name, text in history.texts.items()
        if any(secret in text for secret in history.secrets)
    ]
    found += [
        Violation(ERRORS, f"{e.task}: {e.kind} was answered {e.status}")
        for e in history.exchanges
        if e.status and e.status >= 500 and e.status != 503
    ]
    return found + [Violation(ERRORS, detail) for detail in history.bad_exits]


def _ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def _chain(history, records):
    before, at = "0" * 64, ""
    for place, (seq, text, stored_hash) in enumerate(history.ledger, 1):
        record = records[seq]
        if not place == seq == record["seq"]:
            yield Violation(CHAIN, f"record {place} is missing or out of place")
            return
        if record["prevHash"] != before or sha256(text.encode()).hexdigest() != stored_hash:
            yield Violation(CHAIN, f"the hashes break at {seq}")
        if record["at"] < at:
            yield Violation(CHAIN, f"time goes back at {seq}")
        before, at = stored_hash, record["at"]
    if tuple(history.head) != (len(history.ledger), before):
        yield Violation(CHAIN, "the head is not the last record")


def _recorded(exchanges, records):
    decided = [e for e in exchanges if e.kind == "call" and e.status in (200, 401, 403)]
    for e in decided:
        record = records.get(e.answer["seq"], {})
        said = {"event": "decision", "task": e.task, "allow": e.succeeded}
        said |= {"reason": e.answer["reason"], "resource": e.asked["resource"]}
        if any(record.get(name) != value for name, value in said.items()):
            yield Violation(RECORDED, f"{e.task}: no record of the answer {e.status} {e.answer}")
    for seq, answers in Counter(e.answer["seq"] for e in decided).items():
        if answers > 1:
            yield Violation(RECORDED, f"{answers} answers share the record {seq}")


class _Story:
    """One task: what its clients saw, and its records in order."""

    def __init__(self, exchanges, records, history, meddled):
        self.exchanges, self.records, self.history = exchanges, records, history
        self.unapproved = TEMPORAL if meddled else PERSON
        self.request = next((e.asked for e in exchanges if e.kind == "request"), {})
        self.allowed = self.answered("call")
        self.allows = [r for r in records if r.get("allow")]
        self.mint = next(iter(self.events("approved")), None)
        self.ends = self.events(*_ENDS)

    def answered(self, *kinds):
        return [e for e in self.exchanges if e.kind in kinds and e.succeeded]

    def events(self, *events):
        return [r for r in self.records if r["event"] in events]

    def violations(self):
        for rule in (self.person, self.exact, self.in_time, self.recorded, self.final, self.uses):
            yield from rule()

    def person(self):
        if not self.mint:
            if self.allowed or self.allows:
                yield self.unapproved, "allowed, and never approved"
            return
        tried = {e.who for e in self.exchanges if e.kind == "approve"}
        voted = {r["by"] for r in self.events("vote") if r["seq"] < self.mint["seq"]}
        needed = 2 if self.request.get("action") == "deployment:delete" else 1
        if len(voted & tried & _MAY_APPROVE) < needed:
            yield self.unapproved, f"minted on the votes of {sorted(voted)}"
        if self.allows and self.allows[0]["seq"] < self.mint["seq"]:
            yield self.unapproved, "allowed before it was approved"

    def exact(self):
        asked = self.request
        for e in self.allowed:
            fits = all(e.asked[name] == asked.get(name) for name in ("action", "resource"))
            bound = "arguments" not in asked or e.asked["arguments"] == asked["arguments"]
            if not (fits and bound and (e.who, e.asked["subject"]) == (asked["actorName"], ETHAN)):
                yield EXACT, f"allowed {e.who} {e.asked}"
        wanted = (asked.get("actorName"), ETHAN, asked.get("action"), asked.get("resource"))
        for r in self.allows:
            if (r["actor"], r["subject"], r["action"], r["resource"]) != wanted:
                yield EXACT, f"record {r['seq']} allows something else"

    def in_time(self):
        taken = min((e.answered for e in self.answered("revoke", "deny")), default=float("inf"))
        if late := [e for e in self.allowed if e.sent > taken]:
            yield NEXT_DENIED, f"{len(late)} calls sent after the revoke had answered were allowed"
        if self.ends and self.allows and self.allows[-1]["seq"] > self.ends[0]["seq"]:
            yield NEXT_DENIED, f"record {self.allows[-1]['seq']} allows after the end"
        if self.mint:
            not_after = _ms(self.mint["detail"]["notAfter"])
            times = [e.sent for e in self.allowed] + [_ms(r["at"]) for r in self.allows]
            if times and max(times) >= not_after:
                yield NEXT_DENIED, "allowed after notAfter"
            voted = max((_ms(r["at"]) for r in self.events("vote")), default=0)
            if not_after > voted + self.request.get("ttlSeconds", 0) * 1000:
                yield EXACT, "lives longer than was asked"

    def recorded(self):
        wanted = {"request": ("requested",), "deny": ("denied",), "revoke": _ENDS}
        for kind, events in wanted.items():
            if self.answered(kind) and not self.events(*events):
                yield RECORDED, f"the answered {kind} has no record"
        for e in self.answered("approve"):
            if not any(r["by"] == e.who for r in self.events("vote")):
                yield RECORDED, f"the answered vote of {e.who} has no record"
        for e in self.answered("revoke"):
            if not any(r["seq"] == e.answer["auditSeq"] for r in self.events(*_ENDS, "call_cut")):
                yield RECORDED, "the receipt names no record of an end"

    def final(self):
        if any(len(some) > 1 for some in (self.events("requested"), self.events("approved"))):
            yield FINAL, "requested or minted twice"
        if self.ends:
            moves = self.events("vote", "approved", *_ENDS)
            if moves[-1] is not self.ends[0]:
                yield FINAL, f"{moves[-1]['event']} after it had ended"
            status, _ = self.history.stored.get(self.ends[0]["delegationId"], (None, 0))
            if status != self.ends[0]["event"]:
                yield FINAL, f"{self.ends[0]['event']} in the ledger, and stored as {status}"
        views = self.answered("request", "approve", "deny", "revoke", "show")
        if ended := [e for e in views if e.answer["status"] in _ENDS]:
            first = min(ended, key=lambda e: e.answered)
            later = {e.answer["status"] for e in views if e.sent > first.answered}
            if later - {first.answer["status"]}:
                yield FINAL, f"seen as {first.answer['status']}, and later as {sorted(later)}"

    def uses(self):
        most = self.request.get("maxUses", float("inf"))
        if (times := max(len(self.allowed), len(self.allows))) > most:
            yield USES, f"allowed {times} times, and approved for {most}"
        if self.mint:
            _, counted = self.history.stored.get(self.mint["delegationId"], (None, 0))
            if counted != len(self.allows):
                yield USES, f"{len(self.allows)} allows were counted as {counted}"
