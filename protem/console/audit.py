"""`/audit`: searching, charting, exporting and verifying the ledger."""

from datetime import timedelta
from typing import Any, Literal, get_args

from fastapi import APIRouter, Response
from fastapi.responses import StreamingResponse

from protem.api.audit import while_connected
from protem.console import forms
from protem.console.rendering import attachment
from protem.console.signin import Session
from protem.console.visits import Visit, Visiting
from protem.domain.arguments import parse_json
from protem.domain.errors import Forbidden, Invalid, ProtemError
from protem.domain.messages.audit import AuditExport, AuditFilter, AuditSearch, Bucket
from protem.domain.record import Event
from protem.domain.text import to_datetime
from protem.operations import audit

router = APIRouter(prefix="/audit")

_EVENTS = [(event, event.replace("_", " ").capitalize()) for event in get_args(Event)]
_Span = Literal["hour", "day", "week", "month"]
_SPANS: dict[_Span, timedelta] = {
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=30),
}


@router.get("")
async def ledger(visit: Visiting, span: _Span = "day") -> Response:
    fields = visit.request.query_params
    found: dict[str, Any]
    try:
        wanted = forms.read(AuditSearch, {**fields, "limit": ""})
        found = {
            "filters": {name: fields[name] for name in wanted.given()},
            "records": await audit.search(visit.ctx, visit.caller, wanted),
            "buckets": await _chart(visit, wanted, _SPANS[span]),
        }
    except Invalid as error:
        found = {"filters": dict(fields), "problem": error.message, "status": error.status}
    return await visit.page("audit.html", events=_EVENTS, span=span, **found)


async def _chart(visit: Visit, wanted: AuditFilter, span: timedelta) -> list[Bucket]:
    if not visit.view.org.sees_all(visit.caller.name):
        return []
    now = to_datetime(visit.view.now)
    end = max(min(wanted.until or now, now), to_datetime(0))
    charted = wanted.model_copy(update={"since": wanted.since or end - span})
    return await audit.decisions_over_time(visit.ctx, visit.caller, charted)


@router.get("/export")
async def export(visit: Visiting) -> Response:
    wanted = forms.read(AuditExport, visit.request.query_params)
    file = await audit.export(visit.ctx, visit.caller, wanted, wanted.format)
    return StreamingResponse(file.chunks, 200, attachment(file.file_name), file.media_type)


@router.get("/checkpoint")
async def checkpoint(visit: Visiting) -> Response:
    signed = await audit.checkpoint(visit.ctx, visit.caller)
    headers = attachment(f"checkpoint-{signed.size}.json")
    return Response(signed.model_dump_json(by_alias=True), 200, headers, "application/json")


@router.get("/verify")
async def unverified(visit: Visiting) -> Response:
    return await visit.page("verify.html", here="/audit")


@router.post("/verify")
async def verify(visit: Visiting, session: Session) -> Response:
    saved = session.form.get("checkpoint", "").strip()
    found: dict[str, Any]
    try:
        verifying = audit.verify(visit.ctx, visit.caller, _signed_part(saved))
        found = {"result": await while_connected(visit.request, verifying)}
    except Forbidden:
        raise
    except ProtemError as error:
        found = {"problem": error.message, "status": error.status}
    return await visit.page("verify.html", here="/audit", saved=saved, **found)


def _signed_part(saved: str) -> str | None:
    if not saved:
        return None
    match parse_json(saved):
        case {"checkpoint": str(signed)} if signed:
            return signed
    raise Invalid("invalid_checkpoint", "This is not a checkpoint. Paste the whole saved file.")
