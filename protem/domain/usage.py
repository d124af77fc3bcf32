"""What an agent's earlier grants for an action really used, so that an approver can lend less."""

from collections.abc import Sequence
from dataclasses import dataclass

from protem.domain.delegation import Delegation


@dataclass(frozen=True, slots=True)
class Usage:
    grants: int
    unused: int
    most_calls: int
    longest_ms: int
    """The longest time from an approval to the last call under it."""
    denied: int
    revoked: int
    resources: tuple[str, ...] = ()
    """What was really called. Looked up only for a request that ends in `/*`."""


def usage_of(earlier: Sequence[Delegation], resources: Sequence[str] = ()) -> Usage:
    grants = [d for d in earlier if d.vc_jti]
    return Usage(
        grants=len(grants),
        unused=sum(d.uses == 0 for d in grants),
        most_calls=max((d.uses for d in grants), default=0),
        longest_ms=max(
            (d.last_allowed_at - d.votes[-1].at for d in grants if d.last_allowed_at), default=0
        ),
        denied=sum(d.status == "denied" for d in earlier),
        # An agent that hands a grant back has done nothing wrong.
        revoked=sum(d.status == "revoked" and d.ended_by != d.actor for d in grants),
        resources=tuple(dict.fromkeys(resources)),
    )
