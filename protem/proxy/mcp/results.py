"""How a call's outcome is put to the client: text for the model, and `_meta` for programs."""

import mcp_types as types
from mcp.server.session import ServerSession

from protem.domain.errors import ProtemError
from protem.operations.decisions import Decision
from protem.proxy.mcp.gate import NotRun

_META = "protem/decision"
_APPROVAL = "approval"


def _error(text: str, **facts: object) -> types.CallToolResult:
    """A model is shown an error result, where a protocol error would stop at its client."""
    known = {name: value for name, value in facts.items() if value is not None}
    return types.CallToolResult(
        content=[types.TextContent(text=text)], is_error=True, _meta={_META: known}
    )


def refusal(why: NotRun) -> types.CallToolResult:
    return _error(
        f"The tool was not run ({why.reason}). {why.advice}",
        allow=False,
        reason=why.reason,
        needsApproval=why.needs_approval,
        delegationId=why.delegation_id,
        approvalUrl=why.approval_url,
    )


def failure(error: ProtemError) -> types.CallToolResult:
    return _error(f"The call failed ({error.code}). {error.message}", reason=error.code)


def relayed(result: types.CallToolResult, decision: Decision) -> types.CallToolResult:
    """The upstream's `_meta` is about its connection with Protem, and is left behind."""
    facts: dict[str, object] = {"allow": True, "auditSeq": decision.seq}
    if decision.verdict.grant:
        facts["delegationId"] = decision.verdict.grant.id
    return result.model_copy(update={"meta": {_META: facts}})


def elicitation(
    why: NotRun, session: ServerSession, params: types.CallToolRequestParams
) -> types.InputRequiredResult | None:
    """Asks a client that can to open the approval link, once for each call.

    Its "accept" only makes it call again, and that call is decided like any other.
    """
    client = session.client_capabilities
    can_open = client and client.elicitation and client.elicitation.url is not None
    if not why.approval_url or not can_open or params.input_responses:
        return None
    ask = types.ElicitRequestURLParams(
        message=f"{params.name} needs a person's approval. Open the link, or send it to one who "
        "may approve. Continue once it is approved.",
        url=why.approval_url,
    )
    return types.InputRequiredResult(input_requests={_APPROVAL: types.ElicitRequest(params=ask)})


def declined(params: types.CallToolRequestParams) -> bool:
    answer = (params.input_responses or {}).get(_APPROVAL)
    return isinstance(answer, types.ElicitResult) and answer.action != "accept"
