"""Protem's rules on one page, for one service. It shares no code with Protem."""

from dataclasses import dataclass, field

QUORUM = {"restart": 1, "delete": 2}
PENDING_MS, COOLDOWN_MS, CAP = 3_600_000, 60_000, 4


@dataclass
class Record:
    actor: str
    subject: str
    task: str
    action: str
    resource: str
    ttl: int
    uses_left: int | None
    arguments: dict | None
    due: int
    status: str = "pending"
    votes: list = field(default_factory=list)
    asked: tuple = ()


def covers(pattern, resource):
    return pattern == resource or (pattern.endswith("/*") and resource.startswith(pattern[:-1]))


class Model:
    """`ann` owns every agent. `scopes` and `allowlisted` are what a file can change."""

    def __init__(self, now, scopes, allowlisted):
        self.now, self.scopes, self.allowlisted = now, scopes, allowlisted
        self.suspended, self.claimed, self.records = set(), set(), []

    def open(self):
        return [r for r in self.records if r.status in ("pending", "approved")]

    def end(self, records, status):
        for r in records:
            r.status, r.due = status, self.now

    def tick(self, ms):
        self.now += ms
        self.end([r for r in self.open() if r.due <= self.now], "expired")

    def barred(self, actor, subject):
        if self.suspended & {actor, subject, "ann"}:
            return "suspended"
        if actor not in self.allowlisted:
            return "not_allowlisted"
        return None if self.scopes[subject] & {"read", "write"} else "outside_scenario_domain:ops"

    def may_not_vote(self, person, r):
        held = self.scopes[person]
        checks = {
            "suspended": person in self.suspended,
            "lacks_approve_scope": "approve" not in held,
            "outside_scenario_domain:ops": not held & {"read", "write"},
            "self_approval": person in (r.subject, "ann"),
            "exceeds_authority": "write" not in held
            and ("write" not in self.scopes[r.subject] or r.subject in self.suspended),
        }
        return next((reason for reason, fails in checks.items() if fails), None)

    def authority_changed(self):
        for r in self.open():
            if self.barred(r.actor, r.subject) or any(self.may_not_vote(p, r) for p in r.votes):
                self.end([r], "revoked")

    def request(self, actor, subject, task, action, resource, ttl, uses, arguments):
        if reason := self.barred(actor, subject):
            return reason
        call = (actor, subject, task, action, resource, arguments)
        alike = [r for r in self.records if r.asked[:6] == call]
        if any(r.status == "pending" and r.asked[6:] == (ttl, uses) for r in alike):
            return "merged"
        if any(r.status == "denied" and self.now < r.due + COOLDOWN_MS for r in alike):
            return "recently_denied"
        if sum(r.actor == actor and r.status == "pending" for r in self.records) >= CAP:
            return "too_many_pending"
        due = self.now + PENDING_MS
        self.records.append(Record(*call[:5], ttl, uses, arguments, due, asked=(*call, ttl, uses)))
        return "opened"

    def vote(self, person, r, resource, ttl, uses):
        if reason := self.may_not_vote(person, r) or (r.status != "pending" and "already_decided"):
            return reason
        if person not in r.votes:
            resource, ttl, uses = resource or r.resource, ttl or r.ttl, uses or r.uses_left
            if not covers(r.resource, resource) or ttl > r.ttl or (uses or 0) > (r.uses_left or 99):
                return "wider_than_requested"
            r.resource, r.ttl, r.uses_left, r.votes = resource, ttl, uses, [*r.votes, person]
            if len(r.votes) == QUORUM[r.action]:
                r.status, r.due = "approved", self.now + ttl * 1000
        return "ok"

    def deny(self, person, r):
        if reason := self.may_not_vote(person, r) or (r.status != "pending" and "already_decided"):
            return reason
        self.end([r], "denied")
        return "ok"

    def grants_for(self, actor, subject, task, action, resource, arguments):
        return [
            r
            for r in self.open()
            if (r.status, r.actor, r.subject, r.task, r.action)
            == ("approved", actor, subject, task, action)
            and covers(r.resource, resource)
            and r.arguments in (None, arguments)
        ]

    def spend(self, r):
        r.uses_left = r.uses_left and r.uses_left - 1
        if r.uses_left == 0:
            self.end([r], "expired")
