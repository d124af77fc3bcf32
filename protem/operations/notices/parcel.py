"""What a channel is handed, and what it must be able to do."""

from dataclasses import dataclass
from typing import Protocol

from protem.domain.channels import Event
from protem.domain.delegation import Delegation
from protem.domain.notices import Notice

# Each channel has this many sends under way at most, and its own threads or connections for them.
AT_ONCE = 4


class Undelivered(Exception):
    """The channel did not take a notice. The cause is fit for the log: it holds no secret."""


@dataclass(frozen=True, slots=True)
class Parcel:
    channel: str
    event: Event
    delegation: Delegation
    notice: Notice
    to: list[str]
    public_url: str


class Sender(Protocol):
    async def send(self, parcel: Parcel) -> None:
        """Raises `Undelivered` unless the other side has taken it."""

    async def close(self) -> None: ...
