"""Who is told of what, and in which words."""

import re
from dataclasses import dataclass

from protem.domain import authority
from protem.domain.channels import Channel, Event
from protem.domain.delegation import Delegation
from protem.domain.organisation import Organisation
from protem.domain.text import visible
from protem.domain.wording import counted, duration, utc

# What makes a link or a mention is kept, in brackets that no program reads through.
_LINKING = re.compile(
    r"""[@\uff20]
    | (?<=\S) [.\u3002\uff0e\uff61] (?![\s\d"',)}\]]|$)   # a host's name
    | (?<=\d) \. (?=\d+\.\d+\.\d)                         # an IPv4 address
    | (?<=[^\W\d]) \. (?=\d+[^\W\d])                      # a label that starts with a digit
    | : (?=//)
    | (?: (?<=\btel) | (?<=\bsms) | (?<=\bmailto) | (?<=\bcallto) | (?<=\bxmpp) | (?<=\bsip) ) :
    | (?<!\w) : (?=[\w+-]+:)                              # an emoji's name
    """,
    re.VERBOSE | re.IGNORECASE,
)
# What formats in Slack, Markdown or HTML becomes its full-width form, which reads the same.
_FORMATTING = re.compile(
    r"""[<>*~`\\|]
    | (?<![^\W_]) _ | _ (?![^\W_])                        # within a word it is no emphasis
    | (?<=\]) [(\[]
    | & (?=\#|\w+;)
    | \# (?=\w)
    """,
    re.VERBOSE,
)
_TO_FULL_WIDTH = 0xFEE0
_CUT = "… (cut short here; the page has all of it)"

_VERBS: dict[Event, str] = {
    "requested": "Approval needed",
    "approved": "Approved",
    "denied": "Denied",
    "expired": "Expired",
    "revoked": "Revoked",
}


def inert(text: str) -> str:
    """`text`, whole and on one line, unable to mention, link or format wherever it is shown."""
    plain = _FORMATTING.sub(lambda match: chr(ord(match.group()) + _TO_FULL_WIDTH), visible(text))
    return _LINKING.sub(r"⟨\g<0>⟩", plain)


def event_of(d: Delegation) -> Event:
    return "requested" if d.status == "pending" else d.status


def is_true(event: Event, d: Delegation) -> bool:
    """Whether it can still be said. A request that has been answered is no longer waiting."""
    if event == "approved":
        return d.vc_jti is not None
    return event == event_of(d) and not (event == "requested" and d.has_quorum)


def audience(org: Organisation, d: Delegation, channel: Channel) -> list[str]:
    """Those who may approve `d`, of the people whom the channel reaches."""
    action = org.action(d.service, d.action)
    if channel.scenarios and not (action and action.scenario.name in channel.scenarios):
        return []
    eligible = authority.eligible_approvers(org, d)
    return [name for name in eligible if not channel.people or name in channel.people]


@dataclass(frozen=True, slots=True)
class Notice:
    """Only `details` holds what an agent wrote, so no cut can cost the rest."""

    title: str
    summary: str
    url: str
    details: tuple[str, ...]

    def body(self, *, markdown: bool = False, most_bytes: int | None = None) -> str:
        link = f"[Open in Protem]({self.url})" if markdown else self.url
        whole = ("\n\n" if markdown else "\n").join((self.summary, link, *self.details))
        if most_bytes is None or len(whole.encode()) <= most_bytes:
            return whole
        room = most_bytes - len(_CUT.encode())
        if room < whole.index(link) + len(link):
            return link
        return whole.encode()[:room].decode(errors="ignore") + _CUT


def word(event: Event, d: Delegation, url: str) -> Notice:
    details = {
        "Resource": d.terms.resource,
        "Task": d.task,
        "Note": d.end_note if event in ("denied", "revoked") else None,
        "The agent's claim": d.reason if event == "requested" else None,
        "Arguments": d.arguments if event == "requested" else None,
    }
    return Notice(
        title=visible(f"{_VERBS[event]}: {d.actor}, {d.action}"),
        summary=visible(_summary(event, d)),
        url=url,
        details=tuple(f"{label}: {inert(text)}" for label, text in details.items() if text),
    )


def _summary(event: Event, d: Delegation) -> str:
    what = f"{d.action} for {d.subject}"
    if event == "requested":
        several = f" It takes {d.approvals_required} approvers." * (d.approvals_required > 1)
        return f"{d.actor} asks for {what}, {_extent(d)}.{several} Decide by {utc(d.deadline)}."
    if event == "approved":
        since = "" if d.is_open else " It has since ended."
        return f"{' and '.join(d.approvers)} lent {d.actor} {what}, {_extent(d)}.{since}"
    thing = f"{d.actor}'s {'grant of' if d.vc_jti else 'request for'} {what}"
    if d.end_reason == "unanswered":
        return f"Nobody settled {thing} in time."
    if event == "expired":
        return f"{thing} {'is used up' if d.end_reason == 'used_up' else 'has run out'}."
    return f"{d.ended_by} {'withdrew' if d.end_reason == 'withdrawn' else event} {thing}."


def _extent(d: Delegation) -> str:
    if d.kind == "hold":
        return "for one held call"
    uses = f" and {counted(d.terms.max_uses, 'use')}" if d.terms.max_uses else ""
    return f"for {duration(d.terms.ttl_seconds)}{uses}"
