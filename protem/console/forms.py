"""Reading a form into one of the API's bodies, so that both are held to the same rules."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from protem.domain.errors import Invalid
from protem.domain.messages import Body

B = TypeVar("B", bound=Body)


def read(body: type[B], fields: Mapping[str, Any]) -> B:
    """A blank field counts as not given, and one that the body does not have is passed over."""
    names = {field.alias for field in body.model_fields.values()}
    given = {name: value for name, value in fields.items() if name in names and value != ""}
    try:
        return body.model_validate(given, strict=False)
    except ValidationError as error:
        problems = (
            ": ".join([*map(str, e["loc"][:1]), e["msg"].removeprefix("Value error, ")])
            for e in error.errors()
        )
        raise Invalid("invalid_request", f"Check the form: {'; '.join(problems)}.") from None
