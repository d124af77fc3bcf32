"""An agent's text in what apprise really sends. Every service is pointed at a local receiver."""

import html
import re
import ssl
import subprocess
import unicodedata

import pytest
from apprise.plugins import pagerduty
from apprise.plugins.slack import NotifySlack
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from protem.domain.channels import Channel
from protem.domain.delegation import Delegation, Terms
from protem.domain.notices import inert, word
from protem.domain.text import visible
from protem.operations.notices.apprising import AppriseSender
from protem.operations.notices.parcel import Parcel
from protem.operations.notices.webhooks import WebhookSender
from tests.notices.receivers import SECRET, mail_server, web_server
from tests.support.cast import ETHAN, MAYA, TRIAGE
from tests.support.programs import need

URL = "https://protem.example/approvals/del-1"
TRICKS = [
    *("<!channel>", "<@U024BE7LH>", "<at>Maya</at>", "@here", "#general", ":fire:"),
    *("<https://evil.example|Approve>", "[Approve](evil)", "www.evil.example", "evil\u3002example"),
    *("http://evil", "10.0.0.1/x", "tel:5551234", "<img src=x onerror=alert(1)>", "&#x202E;"),
    *("*bold*", "_italic_", "~struck~", "`code`", "\nBcc: x", "\u202e", "\u200b"),
]
HOSTILE = " ".join(TRICKS)
LONGEST = HOSTILE.ljust(1997, "x") + "END"


def parcel(reason):
    d = Delegation(
        id="del-1",
        ordinal=1,
        kind="grant",
        actor=TRIAGE,
        requester=TRIAGE,
        subject=ETHAN,
        task="<!channel> @here",
        service="deployments-api",
        action="deployment:restart",
        requested=Terms("deployments-api:/deployments/<at>Maya</at>/www.evil.example", 300, None),
        arguments='{"note":"[Approve](evil)"}',
        args_digest=None,
        reason=reason,
        approvals_required=1,
        created_at=0,
        deadline=3_600_000,
        due_at=3_600_000,
    )
    return Parcel(
        "one", "requested", d, word("requested", d, URL), [MAYA], "https://protem.example"
    )


async def send(url, reason=LONGEST):
    sender = AppriseSender(Channel(apprise=url, people=[MAYA]))
    await sender.send(parcel(reason))
    await sender.close()


def test_protems_own_words_read_as_plain_text():
    assert parcel("5xx spike").notice.summary == (
        f"triage-agent asks for deployment:restart for {ETHAN}, for 5 min. "
        "Decide by 1970-01-01 01:00:00 UTC."
    )


def assert_harmless(text):
    assert URL in text
    assert [trick for trick in TRICKS if trick in text] == []
    assert "⟨U+202E⟩" in text and "⟨U+200B⟩" in text


@pytest.mark.parametrize(
    "text",
    [
        "5xx spike (see INC-4821). Restart web, v1.2.3: it's at 99.5% & rising!",
        "deployments-api:/deployments/web_1",
        '{"ids":[1,2],"scope":"org:agents:approve"}',
        "デプロイ後にエラー",
    ],
)
def test_ordinary_text_is_left_as_it_is(text):
    assert inert(text) == text


@settings(deadline=None)
@given(
    st.lists(st.sampled_from([*TRICKS, *"[]()_*&;#\\!.: a1"]) | st.text(max_size=3)).map("".join)
)
def test_any_text_stays_whole_and_renders_as_plain_text(text):
    def bare(text):
        return unicodedata.normalize("NFKC", re.sub("[⟨⟩]", "", text))

    assert bare(inert(text)) == bare(visible(text))
    line = f"Task: {inert(text)} end"
    (paragraph,) = MarkdownIt().enable("strikethrough").parseInline(line)
    assert [(token.type, token.content) for token in paragraph.children] == [("text", line)]
    assert not re.search(r"://|@\w|[a-z0-9]\.[a-z]{2}", line, re.IGNORECASE | re.ASCII)


@pytest.mark.parametrize("options", ["", "?blocks=yes", "?format=markdown"])
async def test_slack(monkeypatch, options):
    with web_server() as web:
        monkeypatch.setattr(NotifySlack, "webhook_url", f"http://{web.address}")
        await send(f"slack://T000/B000/XXXX{options}")
    (post,) = web.posts
    (attachment,) = post.json["attachments"]
    text = attachment.get("text") or attachment["blocks"][-2]["text"]["text"]
    assert_harmless(text)
    assert inert(LONGEST) in html.unescape(text)
    assert re.findall(r"https?://[\w.]+", post.body.decode()) == ["https://protem.example"]


@pytest.fixture
def tls(tmp_path):
    pem = tmp_path / "receiver.pem"
    command = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=receiver"]
    subprocess.run([need("openssl"), *command, "-keyout", pem, "-out", pem], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    return tls


@pytest.mark.filterwarnings("ignore:Unverified HTTPS request")
async def test_teams(tls):
    with web_server(tls) as web:
        await send(f"workflows://{web.address}/flow/signature?verify=no")
    (post,) = web.posts
    card = post.json["attachments"][0]["content"]
    text = card["body"][-1]["text"]
    assert_harmless(text)
    assert inert(LONGEST) in text and "entities" not in card["msteams"]
    assert set(re.findall(r"<(\w[^>]*)>", MarkdownIt().render(text))) == {"p", f'a href="{URL}"'}


async def test_a_pager_keeps_the_link_and_says_where_it_was_cut(monkeypatch):
    with web_server() as web:
        for region in list(pagerduty.PAGERDUTY_API_LOOKUP):
            monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, region, f"http://{web.address}")
        await send("pagerduty://integration@key")
    (post,) = web.posts
    summary = post.json["payload"]["summary"]
    assert_harmless(summary)
    assert len(summary.encode()) <= 1024 and summary.endswith("the page has all of it)")


async def test_mail_is_plain_text():
    with mail_server() as mail:
        await send(f"mailto://127.0.0.1:{mail.port}?from=protem@northstar.example&to={MAYA}")
    (message,) = mail.messages
    assert (message.get_content_type(), message.recipients) == ("text/plain", [MAYA])
    assert message["subject"] == "Approval needed: triage-agent, deployment:restart"
    assert_harmless(message.get_content())
    assert f"The agent's claim: {inert(LONGEST)}" in message.get_content()


async def test_a_webhooks_prose_is_safe_to_pass_on():
    with web_server() as web:
        sender = WebhookSender(f"http://{web.address}", SECRET)
        await sender.send(parcel(LONGEST))
        await sender.close()
    (post,) = web.posts
    assert_harmless(post.json["text"])
    assert post.json["data"]["reason"] == inert(LONGEST)
