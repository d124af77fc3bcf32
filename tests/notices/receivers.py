"""A web server and a mail server on loopback, which keep what they are sent."""

import email
import email.policy
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from protem.local.ports import pick_port

SECRET = "whsec_" + "c2VzYW1l" * 5


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes
    status: int | None = None

    @property
    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        post = Post(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        self.server.posts.append(post)
        post.status = self.server.answer(post)
        self.send_response(post.status)
        self.end_headers()
        self.wfile.write(b"ok")

    def log_message(self, *_):
        pass


class _Web(ThreadingHTTPServer):
    request_queue_size = 128

    def answer(self, post):
        """A test puts its own in place of this, to fail or to hang."""
        return 200

    def about(self, d, path):
        return [p for p in self.posts if p.path.startswith(path) and d["id"].encode() in p.body]

    def handle_error(self, *_):
        """A sender that gave up on a hanging post has closed its end."""


@contextmanager
def web_server(tls=None):
    with _Web(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.posts, server.address = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Mail:
    def __init__(self):
        self.port = pick_port(0)
        self.messages, self.refused, self.refusing = [], [], set()

    async def handle_DATA(self, _server, _session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message.recipients = envelope.rcpt_tos
        if self.refusing.intersection(envelope.rcpt_tos):
            self.refused.append(message)
            return "451 Try again later"
        self.messages.append(message)
        return "250 OK"

    def about(self, d, subject):
        return [m for m in self.messages if d["id"] in m.get_content() and subject in m["subject"]]


@contextmanager
def mail_server():
    mail = _Mail()
    controller = Controller(
        mail, hostname="127.0.0.1", port=mail.port, server_hostname="mail", ready_timeout=60
    )
    controller.start()
    try:
        yield mail
    finally:
        controller.stop()
