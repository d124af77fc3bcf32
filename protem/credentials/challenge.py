"""The challenge and its answer as HTTP headers, shared by the gate and the agent."""

import re

# Not `Authorization`, in which a proxy on the way takes the agent's own token.
CREDENTIAL_HEADER = "Agent-Credential"
PROOF_HEADER = "Agent-Proof"
SCHEME = "AgentProof"

_CHALLENGE = re.compile(rf'\b{SCHEME} nonce="([\w.]{{1,256}})"', re.ASCII)


def challenge(nonce: str) -> str:
    """The value of `WWW-Authenticate`."""
    return f'{SCHEME} nonce="{nonce}"'


def nonce_in(www_authenticate: str) -> str | None:
    match = _CHALLENGE.search(www_authenticate)
    return match[1] if match else None
