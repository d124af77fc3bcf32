"""One-time sign-in links."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from protem.domain.messages import Body, Count, Message, Name

HOME = "/approvals"

# A browser reads "//host" and "/\host" as another site, and drops tabs and newlines first.
_LOCAL_PAGE = re.compile(r"/(?!/)[\x21-\x5b\x5d-\x7e]{0,2000}")


def is_local_page(target: str) -> bool:
    return _LOCAL_PAGE.fullmatch(target) is not None


def _local_page(target: str) -> str:
    if not is_local_page(target):
        raise ValueError(f"must be a path on this site, such as {HOME}")
    return target


class LinkRequest(Body):
    name: Name = Field(description="The person whom the link signs in.")
    next: Annotated[str, AfterValidator(_local_page)] = Field(
        default=HOME, description="The page to land on."
    )
    ttl_seconds: Count | None = Field(
        default=None, description="How long it can be used: an hour by default, a day at most."
    )


class Link(Message):
    id: str = Field(description="`DELETE /v1/tokens/{id}` takes the link back.")
    name: str
    url: str = Field(description="Works once. Protem keeps only its hash.", repr=False)
    expires_at: datetime
