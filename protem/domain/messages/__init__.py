"""The API's JSON bodies, shared by the server and the SDK. Fields are camelCase on the wire."""

from typing import Annotated, Generic, Self, TypeVar
from urllib.parse import unquote

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from protem.domain.text import CONTROL, person_name


class Message(BaseModel):
    """An answer. Unknown fields are ignored, so that a newer server can add some."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True)


class Body(Message):
    """A request. An unknown field is refused, because a mistyped limit would be no limit."""

    model_config = ConfigDict(extra="forbid")


def _plain(value: str) -> str:
    if CONTROL.search(value):
        raise ValueError("may not hold control characters")
    return value


def _storable(value: str) -> str:
    if "\x00" in value:
        raise ValueError("may not hold the character U+0000")
    return value


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1), AfterValidator(_plain)
]
PersonName = Annotated[Name, AfterValidator(person_name)]
DecodedName = Annotated[Name, AfterValidator(unquote), AfterValidator(_plain)]
Note = Annotated[str, StringConstraints(min_length=0), AfterValidator(_storable)]
Resource = Annotated[str, StringConstraints(min_length=1)]
Count = Annotated[int, Field(strict=True, ge=1, le=2**31 - 1)]

Item = TypeVar("Item")


class Page(Message, Generic[Item]):
    items: list[Item] = Field(description="Newest first.")
    next: str | None = Field(description="Send it as `cursor` for more. Null on the last page.")

    @classmethod
    def of(cls, items: list[Item], cursor: int | None) -> Self:
        return cls(items=items, next=None if cursor is None else str(cursor))


class Problem(Message):
    code: str
    message: str = Field(description="What went wrong, and what to do next.")


class Failure(Message):
    error: Problem
