"""What each reason for a denied call means, and what to do next."""

_ADVICE = {
    "no_delegation": "This call needs approval. Ask with POST /v1/delegations/request.",
    "pending": "A request for this call is waiting for an approver.",
    "denied": "An approver denied this call.",
    "expired": "The delegation for this call has expired. Ask again.",
    "revoked": "The delegation for this call was revoked.",
    "used_up": "The grant for this call has no uses left. Ask again.",
    "arguments_differ": "The grant is for other arguments. Call with those, or ask again.",
    "actor_mismatch": "The token is not that of the agent named. Call with the agent's own.",
    "subject_not_allowed": "The agent is not listed to act for that person.",
    "outside_scenario_domain": "The subject holds none of the scopes of the action's scenario.",
    "unknown_service": "The organisation file has no such service, or none of that kind.",
    "unknown_action": "The service has no such action, tool or route in the organisation file.",
    "not_allowlisted": "The service is not on this agent's allowlist.",
    "suspended": "The agent, its owner or its subject is suspended.",
    "invalid_resource": (
        "A resource is <service>:/<path>, with no dot or empty segment, backslash, semicolon, "
        "control character, or encoded slash or percent sign."
    ),
    "call_already_claimed": "A call with this id was already allowed. It is not allowed twice.",
    "wrong_enforcement_point": "The service is not enforced here. See its `enforcedBy`.",
    "workflow_unavailable": "The grant's workflow did not confirm it. Try again shortly.",
}


def explain(reason: str) -> str:
    return _ADVICE.get(reason.partition(":")[0], f"The call was refused: {reason}.")
