"""Chat, mail and pagers, through apprise. It takes long to load, so only its users import this."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.plugins.email import NotifyEmail
from apprise.plugins.workflows import NotifyWorkflows
from apprise.utils.parse import is_email

from protem.domain.channels import Channel
from protem.operations.notices.parcel import AT_ONCE, Parcel, Undelivered

log = logging.getLogger(__name__)

# With no logo, a notice makes no reader fetch anything from a third party.
_ASSET = AppriseAsset(
    app_id="Protem",
    app_desc="Protem",
    app_url="",
    image_url_mask="",
    image_url_logo="",
    interpret_emojis=False,
)
_TYPES = {"requested": NotifyType.WARNING, "approved": NotifyType.SUCCESS}
# A Teams card takes 28 KB once escaped as JSON, which is far more than apprise assumes.
_TEAMS_BYTES = 12_000


def fault_of(channel: Channel) -> str | None:
    """Why apprise cannot serve this channel, if it cannot."""
    quiet = logging.getLogger("apprise")
    # What apprise says of a URL that it refuses can quote the tokens in it.
    quiet.disabled = True
    try:
        service = Apprise.instantiate(channel.apprise or "", asset=_ASSET)
    finally:
        quiet.disabled = False
    if service is None:
        return "apprise cannot use this URL; compare it with appriseit.com/services"
    if channel.each_approver and not isinstance(service, NotifyEmail):
        return "'eachApprover' is for mail; give a mailto:// or mailtos:// URL"
    return None


class AppriseSender:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        # Apprise blocks. In the loop's own threads, a channel that hangs would hold up the rest.
        self._threads = ThreadPoolExecutor(AT_ONCE, "notices")

    async def send(self, parcel: Parcel) -> None:
        await asyncio.get_running_loop().run_in_executor(self._threads, self._send, parcel)

    def _send(self, parcel: Parcel) -> None:
        service = Apprise.instantiate(self._channel.apprise or "", asset=_ASSET)
        assert service is not None
        if isinstance(service, NotifyEmail) and self._channel.each_approver:
            (name,) = parcel.to
            if not is_email(name):  # type: ignore[no-untyped-call]
                log.warning("%s is not a mail address, so %s skips it", name, parcel.channel)
                return
            service.targets = [(False, name)]
        # For a service that reads only Markdown, apprise would escape our link too.
        markdown = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
        title = parcel.notice.title
        delivered = service.notify(
            title=title,
            body=parcel.notice.body(markdown=markdown, most_bytes=_room(service, title)),
            body_format=NotifyFormat.MARKDOWN if markdown else NotifyFormat.TEXT,
            notify_type=_TYPES.get(parcel.event, NotifyType.INFO),
        )
        if not delivered:
            raise Undelivered("apprise could not deliver it")

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


def _room(service: NotifyBase, title: str) -> int | None:
    if isinstance(service, NotifyEmail):
        return None
    if isinstance(service, NotifyWorkflows):
        return _TEAMS_BYTES
    # Many services count the title as part of the body.
    return service.body_maxlen - len(f"{title}\r\n".encode())
