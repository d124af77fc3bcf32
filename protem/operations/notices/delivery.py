"""Delivering each notice once, with no channel able to hold up another."""

import asyncio
import logging
from collections.abc import Mapping

from protem.domain import channels, notices
from protem.domain.channels import Channel, Event
from protem.domain.delegation import Delegation
from protem.domain.errors import Invalid
from protem.domain.messages.delegations import DelegationView
from protem.domain.organisation import Organisation
from protem.operations.context import Context
from protem.operations.delegations import current
from protem.operations.notices.parcel import AT_ONCE, Parcel, Sender, Undelivered
from protem.operations.notices.webhooks import WebhookSender
from protem.settings import Settings
from protem.store import issuer
from protem.store import notices as stored

log = logging.getLogger(__name__)

# Past this many notices in one channel's queue, the rest wait in Temporal for their next attempt.
_MOST_QUEUED = 1000


def read_channels(settings: Settings) -> dict[str, Channel]:
    if settings.notices_file is None:
        return {}
    try:
        data = settings.notices_file.read_bytes()
    except OSError as error:
        raise Invalid(
            "invalid_setting",
            f"PROTEM_NOTICES_FILE: {settings.notices_file} cannot be read: {error.strerror}.",
        ) from None
    return channels.parse(data, _fault_of)


def _fault_of(channel: Channel) -> str | None:
    if channel.webhook:
        return "'eachApprover' is for mail; remove it" if channel.each_approver else None
    from protem.operations.notices.apprising import fault_of

    return fault_of(channel)


def _sender(channel: Channel) -> Sender:
    if channel.webhook and channel.secret:
        return WebhookSender(channel.webhook, channel.secret)
    from protem.operations.notices.apprising import AppriseSender

    return AppriseSender(channel)


class _Line:
    """One channel, with a queue of its own."""

    def __init__(self, ctx: Context, name: str, channel: Channel) -> None:
        self._ctx = ctx
        self._name = name
        self._channel = channel
        self._sender = _sender(channel)
        self._turn = asyncio.Semaphore(AT_ONCE)
        self._queue: dict[tuple[str, Event], asyncio.Task[str | None]] = {}

    async def deliver(self, id: str, event: Event) -> None:
        key = id, event
        if key not in self._queue:
            if len(self._queue) >= _MOST_QUEUED:
                raise Undelivered("its queue is full")
            self._queue[key] = asyncio.create_task(self._try(id, event))
            self._queue[key].add_done_callback(lambda _: self._queue.pop(key))
        # A send outlives an attempt that timed out or was reset, and the next attempt joins it.
        if cause := await asyncio.shield(self._queue[key]):
            raise Undelivered(cause)

    async def _try(self, id: str, event: Event) -> str | None:
        """The cause of the failure, if it failed."""
        try:
            async with self._turn:
                await self._send(id, event)
        except Exception as error:
            cause = str(error) if isinstance(error, Undelivered) else type(error).__name__
            log.warning("%s did not take the notice '%s' of %s: %s", self._name, event, id, cause)
            return cause
        return None

    async def _send(self, id: str, event: Event) -> None:
        ctx, name = self._ctx, self._name
        d, view = await current(ctx, id)
        to = notices.audience(view.org, d, self._channel)
        if not to or not notices.is_true(event, d):
            return
        # The address that the API gives out, whatever this process was started with.
        public_url = (await issuer.public_urls(ctx.store))[0]
        notice = notices.word(event, d, DelegationView.of(d, public_url).approval_url)
        sent = await stored.sent_to(ctx.store, id, event)
        one_each = {f"{name}/{person}": [person] for person in to}
        failure = None
        for destination, people in (
            one_each if self._channel.each_approver else {name: to}
        ).items():
            if destination in sent:
                continue
            try:
                await self._sender.send(Parcel(name, event, d, notice, people, public_url))
            except Undelivered as error:
                # One refused address must not keep the others from their mail.
                failure = error
            else:
                async with ctx.store.write() as db:
                    await stored.add(db, id, event, destination, view.now)
        if failure:
            raise failure

    async def close(self) -> None:
        for task in list(self._queue.values()):
            task.cancel()
        await self._sender.close()


class Notices:
    def __init__(self, ctx: Context, channels: Mapping[str, Channel]) -> None:
        self._ctx = ctx
        self._channels = channels
        self._lines = {name: _Line(ctx, name, channel) for name, channel in channels.items()}

    @property
    def most_under_way(self) -> int:
        return _MOST_QUEUED * len(self._lines)

    async def due(self, d: Delegation) -> list[tuple[Event, str]]:
        """The event that `d` has come to, with each channel that should hear of it."""
        if not self._channels:
            return []
        org, event = (await self._ctx.view()).org, notices.event_of(d)
        return [
            (event, name)
            for name, channel in self._channels.items()
            if event in channel.events and notices.audience(org, d, channel)
        ]

    async def deliver(self, id: str, event: Event, channel: str) -> None:
        """Safe to repeat. Raises `Undelivered` if it should be tried again."""
        if channel not in self._lines:
            log.warning("This worker's notices file has no channel %s", channel)
            raise Undelivered("no such channel")
        await self._lines[channel].deliver(id, event)

    def warn_of_unknown_names(self, org: Organisation) -> None:
        """Not refused, since the organisation file can be applied after the worker starts."""
        for name, channel in self._channels.items():
            unknown = (channel.people - org.people.keys()) | (
                channel.scenarios - org.scenarios.keys()
            )
            if unknown:
                missing = ", ".join(sorted(unknown))
                log.warning("The channel %s names %s, not in the organisation", name, missing)

    async def close(self) -> None:
        for line in self._lines.values():
            await line.close()
