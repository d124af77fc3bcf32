"""From the bytes of a file to a checked OrgFile, or to a list of what is wrong with it."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from protem.domain.errors import Invalid
from protem.domain.orgfile import _yaml
from protem.domain.orgfile._problems import (
    MAX_PROBLEMS,
    Path,
    Problem,
    did_you_mean,
    refusal,
    shown,
)
from protem.domain.orgfile._rules import broken_rules
from protem.domain.orgfile._shape import SECTIONS, OrgFile, json_schema
from protem.domain.text import person_name

_EXPECTED = {
    "string_type": "takes one piece of text; quote it if it holds ': ' or starts with [ or {",
    "tuple_type": "takes a list; write [a, b], or one '- item' on each line",
    "dict_type": "takes entries by name; write 'name:' on each line below it, with no '-'",
    "model_type": "takes keys and values; write 'key: value' on each line below it, indented",
    "int_type": "takes a whole number; write one",
    "bool_type": "takes true or false; write one of them",
    "bool_parsing": "takes true or false; write one of them",
}
_LITERAL_SECRET = (
    "a secret is never written in this file; under 'secret', name it with 'env: VARIABLE' or "
    "'file: path' (the other keys are header, prefix and variable)"
)


def parse(data: bytes) -> OrgFile:
    """Raises Invalid, with a line and a cause for each problem."""
    document = _yaml.read(data)
    problems = _second_spellings(document)
    try:
        file = OrgFile.model_validate(document)
    except ValidationError as error:
        errors = error.errors(include_url=False)
        raise _refusal(document, chain(problems, map(_explain, errors))) from None
    problems = chain(problems, broken_rules(file))
    if first := next(problems, None):
        raise _refusal(document, chain([first], problems))
    return file


def _refusal(document: _yaml.Mapping, problems: Iterable[Problem]) -> Invalid:
    found = list(islice(problems, MAX_PROBLEMS + 1))
    lines = {(_yaml.line_of(document, path), text) for path, text in found[:MAX_PROBLEMS]}
    return refusal(lines, more=len(found) > MAX_PROBLEMS)


def _second_spellings(document: _yaml.Mapping) -> Iterator[Problem]:
    """Names that differ only in case or surrounding space, of which one would replace the other."""
    named: list[tuple[Path, Any]] = [((section,), document.get(section)) for section in SECTIONS]
    if isinstance(services := document.get("services"), dict):
        named += [
            (("services", name, "actions"), service.get("actions"))
            for name, service in services.items()
            if isinstance(service, dict)
        ]
    for at, entries in named:
        if not isinstance(entries, _yaml.Mapping):
            continue
        seen: dict[str, str] = {}
        for name in entries:
            first = seen.setdefault(person_name(name), name)
            if first != name:
                yield Problem(
                    (*at, name),
                    f"{shown(name)} is another spelling of {shown(first)} on line "
                    f"{entries.lines[first]}; keep one of them",
                )


def _explain(error: ErrorDetails) -> Problem:
    path, kind = error["loc"], error["type"]
    if path[-1] == "[key]" and kind == "value_error":
        return Problem(path[:-1], f"the name {shown(str(path[-2]))}: {error['ctx']['error']}")
    key = shown(next(step for step in reversed(path) if isinstance(step, str)))
    subject = f"an item of {key}" if isinstance(path[-1], int) else key
    in_secret = path[2:4] == ("upstream", "secret")
    if in_secret and kind == "model_type":
        text = _LITERAL_SECRET
    elif in_secret and kind == "extra_forbidden":
        fix = did_you_mean(str(path[-1]), _keys_at(path[:-1]), otherwise=_LITERAL_SECRET)
        text = f"this is not a key of 'secret'; {fix}"
    elif kind == "extra_forbidden":
        known = _keys_at(path[:-1])
        fix = did_you_mean(
            str(path[-1]), known, otherwise=f"check its indentation, or use {', '.join(known)}"
        )
        text = f"{key} is not a key here; {fix}"
    elif kind == "missing":
        text = f"{key} is missing; add " + ("'version: 1'" if path == ("version",) else "it")
    elif error["input"] is None:
        text = f"{subject} has no value; give it one, or remove it"
    elif kind == "value_error":
        text = f"in {key}, {error['ctx']['error']}"
    elif kind == "literal_error":
        text = f"{key} cannot be {_described(error['input'])}; write {error['ctx']['expected']}"
    else:
        text = f"{subject} {_EXPECTED.get(kind) or error['msg'].removeprefix('Input ')}"
    return Problem(path, text)


def _described(value: object) -> str:
    return "a list or a mapping" if isinstance(value, list | dict) else shown(str(value))


_schema = cache(json_schema)


def _keys_at(path: Path) -> list[str]:
    """The keys that the entry at `path` may have."""
    node = _schema()
    for step in path:
        if "properties" in node:
            node = node["properties"][step]
        else:
            node = node.get("items") or node["additionalProperties"]
        node = node.get("anyOf", [node])[0]
        if "$ref" in node:
            node = _schema()["$defs"][node["$ref"].rpartition("/")[2]]
    return list(node["properties"])
