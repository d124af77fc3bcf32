"""What a search of the ledger asks for, and which records its caller may see."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from protem.domain import authority, resources
from protem.domain.chain import UNREADABLE
from protem.domain.messages.audit import AuditFilter
from protem.domain.organisation import Organisation
from protem.domain.record import GENESIS
from protem.domain.text import person_name

Term = tuple[str, str | bool]
"""A field and its value."""
Clause = frozenset[Term]
"""A record fits a clause if it has any of its terms, and a search if it fits every clause."""


class Fields(msgspec.Struct, rename="camel", gc=False):
    """As much of a record as can be searched by."""

    event: str | None = None
    by: str | None = None
    actor: str | None = None
    subject: str | None = None
    task: str | None = None
    action: str | None = None
    resource: str | None = None
    allow: bool | None = None
    reason: str | None = None
    delegation_id: str | None = None
    via: str | None = None
    spent: bool = False


SEARCHED: tuple[str, ...] = Fields.__struct_fields__

_decode = msgspec.json.Decoder(Fields).decode
_DAMAGED = Fields()
_END_OF_GIST = -len(f'{GENESIS}"}}')


def gist(stored: bytes) -> bytes:
    """A stored record less what is its alone: place and time before, the previous hash after.

    A busy ledger repeats a few of these, and each need be decoded only once.
    """
    return stored[stored.find(b'"event"') : _END_OF_GIST]


def fields_of(gist: bytes) -> Fields:
    try:
        return _decode(b'{%b"}' % gist)
    except UNREADABLE:
        return _DAMAGED


def term(field: str, value: Any) -> Term:
    return field, person_name(value) if field in ("by", "subject") else value


def any_of(field: str, values: Iterable[str | bool]) -> Clause:
    return frozenset(term(field, value) for value in values)


def fits(fields: Fields, clauses: Sequence[Clause], searched: Iterable[str]) -> bool:
    """`searched` names the fields that the clauses speak of."""
    terms = [term(name, value) for name in searched if (value := getattr(fields, name)) is not None]
    return not any(clause.isdisjoint(terms) for clause in clauses)


def clauses_of(org: Organisation, wanted: AuditFilter) -> list[Clause]:
    """Its filters, but for those of place and time."""
    given = ((name, getattr(wanted, name)) for name in SEARCHED if name != "action")
    clauses = [any_of(name, [value]) for name, value in given if value is not None]
    if wanted.person:
        clauses.append(_naming(person_name(wanted.person)))
    if wanted.action:
        # A call that was refused early is on record under the alias that it used.
        name = org.action_name(wanted.action)
        actions = (pair for service in org.services.values() for pair in service.actions.items())
        aliases = (alias for alias, action in actions if action.name == name)
        same = (alias for alias in aliases if org.action_name(alias) == name)
        clauses.append(any_of("action", [name, *same]))
    return clauses


def _naming(name: str) -> Clause:
    return frozenset(term(field, name) for field in ("by", "actor", "subject"))


def concerning(org: Organisation, name: str) -> Clause:
    """Every record that `name` may see fits this, and so may some that they may not."""
    agents = (agent for agent in org.agents if org.may_ask_about(name, agent, None))
    actions = (action for _, action in authority.approvable_actions(org, name))
    return _naming(name) | any_of("actor", agents) | any_of("action", actions)


class _Asked(NamedTuple):
    actor: str
    requester: str
    subject: str
    service: str
    action: str


def may_see(org: Organisation, name: str, record: Fields) -> bool:
    """What they did themselves, and what they would see if it were a delegation."""
    actor, service = record.actor or "", resources.service_of(record.resource or "")
    asked = _Asked(actor, actor, record.subject or "", service, record.action or "")
    return name in (record.by, actor) or authority.may_see(org, name, asked)
