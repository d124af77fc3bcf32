"""A delegation's evidence, told line by line. The lines hold users' text as it was sent."""

import json
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby

from protem.domain.messages.audit import AuditRecord, Evidence
from protem.domain.text import rfc3339, to_ms

# A longer run of calls is told by its first and last.
_MOST_TOLD_IN_A_ROW = 20


def when(moment: datetime | None) -> str:
    return rfc3339(to_ms(moment)) if moment else "-"


def outcome(record: AuditRecord) -> str | None:
    if record.allow is None:
        return record.reason
    return "allowed" if record.allow else f"denied: {record.reason}"


def tell(evidence: Evidence) -> Iterator[str]:
    d = evidence.delegation
    why = "" if d.end_reason in (None, d.status) else f" ({d.end_reason})"
    yield f"{d.id} is {d.status}{why}."
    yield ""
    yield from _request(evidence)
    yield ""
    yield from _events(evidence)
    yield ""
    yield f"It was used {d.uses:,} {'time' if d.uses == 1 else 'times'}."
    limits = evidence.limits
    if limits.uses_cut_at:
        yield f"The file lists only the first {limits.uses_cut_at:,} uses."
    if limits.others_cut_at:
        yield f"The file lists only the first {limits.others_cut_at:,} refusals and checks."
    if limits.archived_through_seq:
        yield f"Records up to {limits.archived_through_seq} are archived, and are not in the file."


def _request(evidence: Evidence) -> Iterator[str]:
    d, held = evidence.delegation, evidence.held_request
    asked = d.requested
    yield f"{d.actor_name} asked to {d.action} on {asked.resource}, for {d.on_behalf_of}."
    yield f"  Task:        {d.task}"
    yield f"  Asked for:   {_terms(asked.ttl_seconds, asked.max_uses)}, at {when(d.created_at)}"
    yield f"  Its claim:   {d.reason}"
    if d.arguments is not None:
        yield f"  Arguments:   {json.dumps(d.arguments, ensure_ascii=False)}"
    if held:
        yield f"  Held:        {held.method} {held.path}{'?' if held.query else ''}{held.query}"
        yield from (f"  Header:      {name}: {value}" for name, value in held.headers)
        body = f"{held.body_base64} (base64)" if held.body is None else held.body
        yield f"  Body:        {body}"
    for vote in d.approvals:
        terms = _terms(vote.ttl_seconds, vote.max_uses)
        yield f"  Approved by: {vote.approver}: {vote.resource}, {terms}, at {when(vote.at)}"
    if evidence.credential:
        yield f"  Credential:  {d.vc_jti}, valid until {when(d.not_after)}"
    if d.ended_at:
        by = f" by {d.ended_by}" if d.ended_by else ""
        yield f"  Ended:       {when(d.ended_at)}{by}" + (f": {d.end_note}" if d.end_note else "")


def _terms(ttl_seconds: int, max_uses: int | None) -> str:
    return f"{ttl_seconds} s, uses: {max_uses or 'unlimited'}"


def _events(evidence: Evidence) -> Iterator[str]:
    changes = {record.seq for record in evidence.history}
    records = sorted([*evidence.history, *evidence.uses, *evidence.others], key=lambda r: r.seq)
    for is_change, group in groupby(records, key=lambda record: record.seq in changes):
        lines = [f"{when(record.at)}  #{record.seq}  {_event(record)}" for record in group]
        if not is_change and len(lines) > _MOST_TOLD_IN_A_ROW:
            lines[3:-3] = [f"… and {len(lines) - 6:,} more, which are in the file"]
        yield from lines


def _event(record: AuditRecord) -> str:
    if record.event == "decision":
        return f"{'used' if record.spent else 'called'} on {record.resource}: {outcome(record)}"
    by = f" by {record.by}" if record.by else ""
    why = f" ({record.reason})" if record.reason not in (None, record.event) else ""
    return f"{record.event.replace('_', ' ')}{by}{why}"
