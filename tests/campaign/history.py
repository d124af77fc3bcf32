"""What a campaign leaves behind for the checker. Times are this machine's, in milliseconds."""

import time
from dataclasses import dataclass, field


def now():
    return time.time() * 1000


@dataclass
class Exchange:
    """One request as its client saw it. Without a `status` it got no answer."""

    kind: str
    task: str
    who: str
    asked: dict
    sent: float
    answered: float | None = None
    status: int | None = None
    answer: dict = field(default_factory=dict)

    @property
    def succeeded(self):
        return self.status in (200, 201, 202)


@dataclass
class History:
    exchanges: list = field(default_factory=list)
    meddled: set = field(default_factory=set)
    """Tasks whose workflow was signalled, started or terminated behind Protem's back."""
    ledger: list = field(default_factory=list)
    """Rows of (seq, text, hash)."""
    head: tuple = ()
    stored: dict = field(default_factory=dict)
    """Each delegation's (status, uses) in the end."""
    stranded: dict = field(default_factory=dict)
    """What was still wrong with a delegation once everything had had time to recover."""
    bad_exits: list = field(default_factory=list)
    secrets: list = field(default_factory=list)
    texts: dict = field(default_factory=dict)
    """Workflow histories and logs by name, none of which may hold one of the `secrets`."""
