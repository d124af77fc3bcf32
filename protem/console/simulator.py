"""`/simulate`: a preview of a person's authority, and a dry run of a call."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from protem.console import forms
from protem.console.signin import Session
from protem.console.visits import Visit, Visiting
from protem.console.wording import editable, indented
from protem.domain.arguments import parse_json
from protem.domain.errors import Forbidden, Invalid
from protem.domain.messages.simulation import AuthorityPreview, SimulatedCall
from protem.operations import delegations, simulation

router = APIRouter(prefix="/simulate")

_Tab = Literal["preview", "live"]
_Fields = Mapping[str, str]


@router.get("")
async def simulator(
    visit: Visiting,
    tab: _Tab = "preview",
    like: Annotated[str | None, Query(pattern=r"^[\w-]{1,64}$")] = None,
) -> Response:
    if like:
        return await _page(visit, "live", await _fields_like(visit, like), _call)
    fields = visit.request.query_params
    asks = tab == "preview" and "person" in fields
    return await _page(visit, tab, fields, _preview if asks else None)


@router.post("")
async def dry_run(visit: Visiting, session: Session) -> Response:
    """Posted, since arguments do not belong in an address."""
    return await _page(visit, "live", session.form, _call)


def _preview(fields: _Fields) -> AuthorityPreview:
    return forms.read(AuthorityPreview, fields)


def _call(fields: _Fields) -> SimulatedCall:
    text = fields.get("arguments", "").strip()
    return forms.read(SimulatedCall, {**fields, "arguments": parse_json(text) if text else ""})


async def _fields_like(visit: Visit, id: str) -> _Fields:
    d = await delegations.get(visit.ctx, visit.caller, id)
    return {
        "actor": d.actor,
        "onBehalfOf": d.subject,
        "task": d.task,
        "action": d.action,
        "resource": editable(d.terms.resource),
        "arguments": indented(d.arguments) if d.arguments else "",
    }


async def _page(
    visit: Visit,
    tab: _Tab,
    fields: _Fields,
    question: Callable[[_Fields], SimulatedCall | AuthorityPreview] | None,
) -> Response:
    org = visit.view.org
    simulation.require_simulator(org, visit.caller)
    answer: dict[str, Any] = {}
    try:
        if question:
            answer = {
                "result": await simulation.simulate(visit.ctx, visit.caller, question(fields))
            }
    except (Forbidden, Invalid) as error:
        answer = {"problem": error.message, "status": error.status}
    return await visit.page(
        "simulator.html",
        tab=tab,
        fields=fields,
        scenarios=[(name, name) for name in sorted(org.scenarios)],
        actions=sorted({a.name for s in org.services.values() for a in s.actions.values()}),
        **answer,
    )
