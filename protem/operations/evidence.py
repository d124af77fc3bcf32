"""A delegation's evidence: its whole story in one signed file."""

import base64
from typing import get_args

import msgspec

from protem.credentials import evidence as signed
from protem.credentials.issuer import verify_signed
from protem.domain.arguments import digest_of_canonical
from protem.domain.chain import Broken
from protem.domain.delegation import Delegation, HeldRequest, Terms
from protem.domain.errors import Conflict
from protem.domain.messages.audit import (
    AuditRecord,
    CredentialEvidence,
    Evidence,
    EvidenceLimits,
    HeldRequestEvidence,
)
from protem.domain.messages.delegations import DelegationView
from protem.domain.record import Event, hash_of
from protem.domain.search import Clause, any_of
from protem.domain.text import to_datetime
from protem.operations import delegations, finding, keyring
from protem.operations.context import Caller, Context
from protem.operations.pacing import SEARCHES, Pace
from protem.store import holds, issuer, records

MOST_USES = 5000
MOST_OTHERS = 1000

_CHANGES = {"requested", "vote", "approved", "denied", "expired", "revoked", "call_cut"}
_HISTORY = [any_of("event", _CHANGES)]
_USES = [any_of("spent", [True])]
_OTHERS = [any_of("event", set(get_args(Event)) - _CHANGES), any_of("spent", [False])]


async def evidence(ctx: Context, caller: Caller, id: str) -> bytes:
    """The file, as JSON, for whoever may see the delegation. It is `messages.audit.Evidence`."""
    await delegations.get(ctx, caller, id)
    # Under the lock, so that the delegation is exactly what the records up to `size` make it.
    async with ctx.change() as change:
        d, size = await change.load(id), change.tx.seq
    archived = (await records.extent(ctx.store)).archived
    low = max(d.ordinal, archived + 1)
    history = await _records(ctx, d, _HISTORY, low, d.changed_seq, MOST_OTHERS)
    uses = await _records(ctx, d, _USES, low, size, MOST_USES) if d.uses else []
    others = await _records(ctx, d, _OTHERS, low, size, MOST_OTHERS)
    await finding.refuse_if_archived_since(ctx.store, archived)
    held, _ = await holds.request(ctx.store, d.ordinal)
    if d.ordinal > archived:
        _refuse_gaps(d, held, history, uses)

    signer = await ctx.keyring.issuer(ctx.store)
    document = Evidence(
        issuer=signer.did,
        at=to_datetime(change.now),
        ledger_size=size,
        delegation=DelegationView.of(d, ctx.settings.url),
        held_request=_held_request(held) if held else None,
        credential=await _credential(ctx, d),
        history=history,
        uses=uses[:MOST_USES],
        others=others[:MOST_OTHERS],
        limits=EvidenceLimits(
            uses_cut_at=MOST_USES if len(uses) > MOST_USES else None,
            others_cut_at=MOST_OTHERS if len(others) > MOST_OTHERS else None,
            archived_through_seq=archived if d.ordinal <= archived else None,
        ),
    ).model_dump(mode="json", by_alias=True)
    parts, pace = {}, Pace(ctx.store, SEARCHES)
    for count, (place, digest) in enumerate(signed.digests(document)):
        parts[place] = digest
        if count % 128 == 0:
            await pace.rest()
    document["signature"] = signed.sign(signer, parts)
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


async def _records(
    ctx: Context, d: Delegation, clauses: list[Clause], low: int, high: int, most: int
) -> list[AuditRecord]:
    """More than `most` of them only to show that there are more."""
    found, pace = [], Pace(ctx.store, SEARCHES)
    async for rows in finding.find(
        ctx.store, [any_of("delegation_id", [d.id]), *clauses], low, high
    ):
        for row in rows:
            seq, stored, hash = row
            if hash_of(stored).encode() != hash:
                raise Broken("changed", seq, _not_signed(f"record {seq} was changed"))
            found.append(AuditRecord.of(row))
        if len(found) > most:
            break
        await pace.rest()
    return found


def _refuse_gaps(
    d: Delegation, held: HeldRequest | None, history: list[AuditRecord], uses: list[AuditRecord]
) -> None:
    """The delegation's rows are not in the chain, so they are held to the records that are."""
    places = {record.seq for record in history}
    votes = [(record.by, _terms_in(record)) for record in history if record.event == "vote"]
    if (
        not places.issuperset((d.ordinal, d.changed_seq))
        or not _is_request_of(d, held, history[0])
        or votes != [(vote.approver, vote.terms) for vote in d.votes]
        or min(len(uses), MOST_USES + 1) != min(d.uses, MOST_USES + 1)
    ):
        raise Conflict("records_missing", _not_signed(f"its records do not add up to {d.id}"))


def _is_request_of(d: Delegation, held: HeldRequest | None, record: AuditRecord) -> bool:
    detail = record.detail or {}
    digest = d.args_digest if d.arguments is None else digest_of_canonical(d.arguments)
    return (
        (record.actor, record.subject, record.task) == (d.actor, d.subject, d.task)
        and (record.action, _terms_in(record)) == (d.action, d.requested)
        and (detail.get("note"), detail.get("argsDigest")) == (d.reason, digest)
        and (held is None or detail.get("requestSha256") == held.sha256())
    )


def _terms_in(record: AuditRecord) -> Terms:
    detail = record.detail or {}
    return Terms(record.resource or "", detail.get("ttlSeconds", 0), detail.get("maxUses"))


def _not_signed(cause: str) -> str:
    return f"The ledger is damaged, so no evidence is signed: {cause}. Run `protem audit verify`."


def _held_request(held: HeldRequest) -> HeldRequestEvidence:
    try:
        text, encoded = held.body.decode(), None
    except UnicodeError:
        text, encoded = None, base64.b64encode(held.body).decode()
    return HeldRequestEvidence(
        method=held.method,
        path=held.path,
        query=held.query,
        headers=list(held.headers),
        body=text,
        body_base64=encoded,
    )


async def _credential(ctx: Context, d: Delegation) -> CredentialEvidence | None:
    """Without its signature: evidence goes to people who must not be able to present it."""
    vc = await issuer.credential(ctx.store, d.ordinal) if d.vc_jti else None
    if vc is None:
        return None
    claims = verify_signed(vc, "vc+jwt", await keyring.did_document(ctx.store))
    return CredentialEvidence(claims=claims, sha256=hash_of(vc.encode()))
