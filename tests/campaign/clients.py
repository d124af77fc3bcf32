"""Clients that write down every request and its answer, or the lack of one."""

import asyncio
import json
from contextlib import suppress
from hashlib import sha256

import httpx2

from tests.campaign.history import Exchange, now
from tests.support.cast import ETHAN, TRIAGE

_PATIENCE_SECONDS = 3


class Clients:
    def __init__(self, replicas, history, random):
        self.replicas, self.history, self.random = replicas, history, random
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20)
        self.http = httpx2.AsyncClient(timeout=_PATIENCE_SECONDS, trust_env=False, limits=limits)

    async def _send(self, kind, task, who, asked, method, path, replica=None, **options):
        replica = replica or self.random.choice(self.replicas)
        options.setdefault("headers", replica.auth(who))
        exchange = Exchange(kind, task, who, asked, now())
        self.history.exchanges.append(exchange)
        with suppress(httpx2.TransportError):
            response = await self.http.request(method, replica.url + path, **options)
            exchange.answered, exchange.status = now(), response.status_code
            exchange.answer = _decision(response) if kind == "call" else response.json()
        return exchange

    async def insist(self, kind, task, who, path, body=None):
        """Ask any replica again and again, until one says yes or no."""
        method = "GET" if body is None else "POST"
        while True:
            exchange = await self._send(kind, task, who, body, method, path, json=body)
            if exchange.status not in (None, 503):
                return exchange
            await asyncio.sleep(0.1)

    async def call(self, request, replica=None, **otherwise):
        """Ask `/authz` for what was requested, or for that with a difference."""
        asked = {name: request.get(name) for name in ("action", "resource", "arguments")}
        asked |= {"subject": ETHAN} | otherwise
        who, task = asked.pop("who", TRIAGE), request["task"]
        call = {name: asked[name] for name in ("action", "resource", "subject")}
        if asked["arguments"]:
            text = json.dumps(asked["arguments"], separators=(",", ":"), sort_keys=True)
            call["digest"] = sha256(text.encode()).hexdigest()
        headers = self.replicas[0].authz_headers(task, who, **call)
        return await self._send("call", task, who, asked, "GET", "/authz", replica, headers=headers)


def _decision(response):
    seq = response.headers.get("x-protem-audit-seq")
    return {"seq": seq and int(seq), "reason": response.headers.get("x-palonexus-deny-reason")}
