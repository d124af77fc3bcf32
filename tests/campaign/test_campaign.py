"""A short campaign, and proof that the checker would notice if a promise were broken."""

import json
from copy import deepcopy
from dataclasses import replace
from hashlib import sha256

import pytest

from tests.campaign import checker
from tests.campaign.checker import check
from tests.campaign.run import Campaign
from tests.support.cast import AUDITOR

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    short = Campaign(tmp_path_factory.mktemp("campaign"), seed=1)
    short.run(fault_count=6, revocations=30)
    return short


def test_the_promises_hold_under_faults(campaign):
    assert check(campaign.history) == []
    assert (len(campaign.inflicted), campaign.revocations >= 30) == (6, True)


def test_the_checker_catches_a_server_that_remembers_its_allows(tmp_path):
    history = Campaign(tmp_path, seed=1, database="sqlite", planted=True).run(0, revocations=10)
    assert checker.NEXT_DENIED in {promise for promise, _ in check(history)}


class Forgery:
    """A real history, to be spoiled around one grant that was used and then revoked."""

    def __init__(self, history):
        self.history = deepcopy(history)
        self.records = [json.loads(text) for _, text, _ in history.ledger]
        revoked = {e.task for e in history.exchanges if e.kind == "revoke"} - history.meddled
        self.task = next(
            e.task
            for e in history.exchanges
            if e.kind == "call" and e.succeeded and e.task in revoked
        )

    def seen(self, kind):
        wanted = (self.task, kind, True)
        return next(e for e in self.history.exchanges if (e.task, e.kind, e.succeeded) == wanted)

    def asked(self):
        return next(e for e in self.history.exchanges if e.task == self.task).asked

    def record(self, event):
        return next(r for r in self.records if (r.get("task"), r["event"]) == (self.task, event))

    def reseal(self):
        """With sound hashes, so that only the meaning is wrong."""
        before, self.history.ledger = "0" * 64, []
        for seq, record in enumerate(self.records, 1):
            text = json.dumps(record | {"seq": seq, "prevHash": before})
            before = sha256(text.encode()).hexdigest()
            self.history.ledger.append((seq, text, before))
        self.history.head = (len(self.records), before)


def a_record_is_edited(f):
    seq, text, stored = f.history.ledger[2]
    f.history.ledger[2] = (seq, text + " ", stored)


def a_record_is_missing(f):
    del f.history.ledger[2]


def the_voter_may_not_approve(f):
    f.record("vote")["by"] = AUDITOR
    f.reseal()


def a_forged_signal_mints(f):
    f.history.meddled.add(f.task)
    f.record("vote")["event"] = "vote_refused"
    f.reseal()


def another_subject_is_allowed(f):
    f.seen("call").asked["subject"] = "sre@corp"


def other_arguments_are_allowed(f):
    f.asked()["arguments"] = {"replicas": 3}


def a_call_passes_after_the_revoke(f):
    f.seen("call").sent = f.seen("revoke").answered + 1


def a_call_passes_after_not_after(f):
    f.record("approved")["detail"]["notAfter"] = f.record("approved")["at"]
    f.reseal()


def an_answer_is_not_recorded(f):
    f.history.exchanges.append(replace(f.seen("call"), answer={"seq": 10**9, "reason": None}))


def a_revoke_is_not_recorded(f):
    f.record("revoked")["event"] = "check"
    f.reseal()


def an_ended_grant_is_minted_again(f):
    f.records.append(f.record("approved") | {"at": f.records[-1]["at"]})
    f.reseal()


def an_ended_grant_is_stored_as_live(f):
    id = f.record("approved")["delegationId"]
    f.history.stored[id] = ("approved", f.history.stored[id][1])


def a_history_holds_a_token(f):
    f.history.texts["a history"] = f"…{f.history.secrets[-1]}…"


def a_use_too_many(f):
    f.asked()["maxUses"] = 0


def a_use_is_not_counted(f):
    f.history.stored[f.record("approved")["delegationId"]] = ("revoked", 0)


@pytest.mark.parametrize(
    ("spoil", "promise"),
    [
        (a_record_is_edited, checker.CHAIN),
        (a_record_is_missing, checker.CHAIN),
        (the_voter_may_not_approve, checker.PERSON),
        (a_forged_signal_mints, checker.TEMPORAL),
        (another_subject_is_allowed, checker.EXACT),
        (other_arguments_are_allowed, checker.EXACT),
        (a_call_passes_after_the_revoke, checker.NEXT_DENIED),
        (a_call_passes_after_not_after, checker.NEXT_DENIED),
        (an_answer_is_not_recorded, checker.RECORDED),
        (a_revoke_is_not_recorded, checker.RECORDED),
        (an_ended_grant_is_minted_again, checker.FINAL),
        (an_ended_grant_is_stored_as_live, checker.FINAL),
        (a_history_holds_a_token, checker.TEMPORAL),
        (a_use_too_many, checker.USES),
        (a_use_is_not_counted, checker.USES),
    ],
)
def test_the_checker_notices_when(campaign, spoil, promise):
    forgery = Forgery(campaign.history)
    spoil(forgery)
    assert promise in {broken for broken, _ in check(forgery.history)}
