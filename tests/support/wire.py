"""HTTP by hand, for requests that a client library would not leave half sent."""

import json
import socket
from http.client import HTTPResponse
from urllib.parse import urlsplit


def connect(api):
    return socket.create_connection(("127.0.0.1", urlsplit(api.url).port), timeout=60)


def head(method, path, headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: protem"]
    for name, value in headers.items():
        lines.append(f"{name}: {value.decode() if isinstance(value, bytes) else value}")
    return "\r\n".join([*lines, "", ""]).encode()


def answer(connection):
    """The status, and the JSON if there is a body."""
    response = HTTPResponse(connection)
    response.begin()
    body = response.read()
    return response.status, json.loads(body) if body else None
