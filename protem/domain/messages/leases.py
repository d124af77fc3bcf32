"""What an agent's processes share, so that one of them continues a paused thread."""

from typing import Literal

from pydantic import Field

from protem.domain.messages import Body, Message, Name, Note
from protem.domain.messages.delegations import Check

MOST_CALLS = 1000


class Pause(Body):
    call_id: Name
    delegation_id: Name = Field(description="What the call waits for.")
    checkpoint: Name = Field(description="Where the thread stands. Only the agent reads it.")


class Lease(Body):
    graph: Name = Field(description="Tells apart the graphs that run with one agent's token.")
    thread: Note
    holder: Name = Field(description="Unique to one run of the graph.")
    seconds: float = Field(ge=0, le=300, description="How long to hold it. 0 lets it go.")
    wait: float = Field(default=0, ge=0, le=60, description="Seconds to block while it is taken.")
    paused: list[Pause] = Field(default=[], max_length=MOST_CALLS)
    answered: list[Name] = Field(
        default=[],
        max_length=MOST_CALLS,
        description="Calls that wait no longer. A request that is still pending is withdrawn.",
    )
    abandoned: list[Name] = Field(
        default=[],
        max_length=MOST_CALLS,
        description="Calls that will never be made. Their requests and grants are ended.",
    )


class PauseView(Message):
    call_id: str
    delegation_id: str
    checkpoint: str
    settled: bool


class LeaseView(Message):
    held: bool = Field(description="False if another holder has it. Then nothing was changed.")
    pauses: list[PauseView]


class DueFilter(Body):
    graph: Name
    wait: float = Field(default=0, ge=0, le=60, description="Seconds to block for news.")
    seen: Name | None = Field(default=None, description="The `version` of a list that is no news.")


class DueThread(Message):
    thread: str
    checkpoint: str


class DueThreads(Message):
    items: list[DueThread] = Field(description="Newest first, 1,000 at most.")
    version: str


class Claim(Check):
    call_id: Name = Field(description="An actor's id is allowed once.")


class ServiceView(Message):
    name: str
    enforced_by: Literal["caller", "proxy", "resource"]
