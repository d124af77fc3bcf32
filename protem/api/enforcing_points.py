"""OpenAPI entries for the enforcing points, which are served in front of FastAPI's router."""

from typing import Any

_FAILURE = {"application/json": {"schema": {"$ref": "#/components/schemas/Failure"}}}


def _parameter(name: str, description: str, *, required: bool = False) -> dict[str, Any]:
    return {
        "name": name,
        "in": "header" if name.startswith("X-") else "path",
        "required": required or not name.startswith("X-"),
        "description": description,
        "schema": {"type": "string"},
    }


def _operation(
    id: str, summary: str, description: str, *parameters: dict[str, Any], responses: dict[int, str]
) -> dict[str, Any]:
    return {
        "post": {
            "tags": ["Enforcement"],
            "operationId": id,
            "summary": summary,
            "description": description,
            "security": [{"HTTPBearer": []}],
            "parameters": list(parameters),
            "responses": {
                str(status): {"description": text} | ({"content": _FAILURE} if status > 299 else {})
                for status, text in sorted((responses | _ALWAYS).items())
            },
        }
    }


_TASK = _parameter("X-Palonexus-Task", "The piece of work.", required=True)
_SUBJECT = _parameter("X-Palonexus-On-Behalf-Of", "The subject. The agent's owner by default.")
_CALL_ID = _parameter("X-Protem-Call-Id", "An agent's id is allowed once.")
_SERVICE = _parameter("service", "As in the organisation file.")

_ALWAYS = {
    400: "A header is missing, empty, repeated or malformed.",
    429: "Over the token's rate. See `Retry-After`.",
    431: "A header is past its limit.",
    503: "It cannot be decided or recorded. This never means allow.",
}
_DECISION = {
    200: "Allow. Sets `X-Palonexus-Subject`, `X-Palonexus-Actor`, `X-Protem-Audit-Seq` and, "
    "under a grant, `X-Protem-Delegation`.",
    401: "With `X-Palonexus-Needs-Approval: true`, a person could allow this. Without it, the "
    "token is bad. `X-Palonexus-Deny-Reason` says why.",
    403: "No approval would help. `X-Palonexus-Deny-Reason` says why.",
}

PATHS = {
    "/authz": _operation(
        "authz",
        "Decide a call",
        "Any method. The decision is on disk before it is answered. Query and body are ignored.",
        _parameter("X-Palonexus-Actor", "If given, must be the caller."),
        _SUBJECT,
        _TASK,
        _parameter("X-Palonexus-Service", "The service called.", required=True),
        _parameter("X-Palonexus-Target-Kind", "If given, the service's kind: `tool` or `agent`."),
        _parameter("X-Palonexus-Action", "An action of the service, or an alias.", required=True),
        _parameter("X-Palonexus-Resource", "`<service>:/<path>`.", required=True),
        _parameter("X-Protem-Args-Digest", "SHA-256, in hex, of the arguments in RFC 8785 form."),
        _CALL_ID,
        responses=_DECISION,
    ),
    "/authz/forward/{service}": _operation(
        "authz_forward",
        "Decide for a gateway",
        "Any method. The service's routes give the action and resource from the real request.",
        _SERVICE,
        _SUBJECT,
        _TASK,
        _parameter("X-Forwarded-Method", "The real request's method.", required=True),
        _parameter("X-Forwarded-Uri", "Its path and query, undecoded.", required=True),
        responses=_DECISION,
    ),
    "/proxy/{service}/{path}": _operation(
        "proxy",
        "Call a service through the proxy",
        "Any method. A call that needs approval is held until a person answers or time runs out.",
        _SERVICE,
        _parameter("path", "The path at the service. It may have several segments."),
        _SUBJECT,
        _TASK,
        _CALL_ID,
        responses={
            200: "The upstream's own answer, with whatever status it gave.",
            401: "The token is bad.",
            403: "Refused, denied, or not answered in time.",
            413: "The body is too large to hold.",
            502: "The upstream failed.",
            504: "The upstream did not answer in time.",
        },
    ),
    "/mcp/{service}": _operation(
        "mcp",
        "Call an MCP server",
        "MCP over streamable HTTP. A gated tool waits briefly, then returns the approval link.",
        _SERVICE,
        _SUBJECT,
        _TASK | {"required": False, "description": "A fixed one for the token by default."},
        responses={
            200: "An MCP answer. A denied tool call is a result with `isError`.",
            401: "The token is bad.",
            403: "The agent may not reach this service.",
            413: "The body is past its limit.",
        },
    ),
}
