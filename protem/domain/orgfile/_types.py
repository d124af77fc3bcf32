"""The types of the file's values.

Their checks run on what a person typed and never on the stored JSON, so a stored file loads
quickly, and still loads after a check has become stricter.
"""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import FailFast, Field, GetPydanticSchema
from pydantic_core import core_schema

from protem.domain.orgfile import _values

T = TypeVar("T")


def _when_typed(wrap: Callable[..., Any], check: Callable[[Any], Any]) -> GetPydanticSchema:
    def schema(source: Any, handler: Any) -> core_schema.CoreSchema:
        stored = handler(source)
        return core_schema.json_or_python_schema(stored, wrap(check, stored))

    return GetPydanticSchema(schema)


def before(check: Callable[[Any], Any]) -> GetPydanticSchema:
    return _when_typed(core_schema.no_info_before_validator_function, check)


def after(check: Callable[[Any], Any]) -> GetPydanticSchema:
    return _when_typed(core_schema.no_info_after_validator_function, check)


MayBeEmpty = before(lambda typed: {} if typed is None else typed)
Number = before(_values.number)

# Order and repetition mean nothing in these lists, so one form of each is kept.
Several = Annotated[
    tuple[T, ...],
    FailFast(),
    before(lambda typed: () if typed is None else typed),
    after(lambda items: tuple(sorted(set(items)))),
]

_Short = Annotated[str, Field(json_schema_extra={"minLength": 1, "maxLength": _values.MAX_NAME})]

Text = Annotated[str, after(_values.text)]
Name = Annotated[_Short, after(_values.name)]
DisplayName = Annotated[_Short, after(_values.display_name)]
PersonName = Annotated[_Short, after(_values.person)]
Word = Annotated[_Short, after(_values.word)]
HeaderWord = Annotated[_Short, after(_values.header_word)]
Addressable = Annotated[_Short, after(_values.addressable)]
HeldScope = Annotated[_Short, after(_values.held_scope)]
Scope = Annotated[_Short, after(_values.scope)]
Template = Annotated[str, after(_values.template)]
Url = Annotated[str, after(_values.url)]
Variable = Annotated[_Short, after(_values.variable)]
Header = Annotated[_Short, after(_values.header)]
Prefix = Annotated[str, after(_values.prefix)]
