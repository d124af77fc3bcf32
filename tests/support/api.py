"""A running Protem, called over plain HTTP as each member of the sample."""

import uuid

import httpx2

from tests.support.cast import ADMIN, MAYA, RESTART, TRIAGE

_HEADERS = {
    "actor": "X-Palonexus-Actor",
    "subject": "X-Palonexus-On-Behalf-Of",
    "task": "X-Palonexus-Task",
    "service": "X-Palonexus-Service",
    "kind": "X-Palonexus-Target-Kind",
    "action": "X-Palonexus-Action",
    "resource": "X-Palonexus-Resource",
    "digest": "X-Protem-Args-Digest",
    "call_id": "X-Protem-Call-Id",
}


def new_task():
    return f"INC-{uuid.uuid4().hex[:10]}"


def ok(response, *statuses):
    """The JSON of an answer that has one of these statuses, or else any 2xx."""
    __tracebackhide__ = True
    assert response.status_code in (statuses or range(200, 300)), response.text
    return response.json()


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def verdict(response):
    return response.status_code, response.headers.get("x-palonexus-deny-reason")


class Api:
    """Requests and calls are `triage-agent` restarting a deployment, unless told otherwise."""

    def __init__(self, url, tokens):
        self.url = url
        self.tokens = tokens
        limits = httpx2.Limits(max_connections=None)
        self.http = httpx2.Client(base_url=url, timeout=90, trust_env=False, limits=limits)

    def auth(self, who):
        return {"Authorization": f"Bearer {self.tokens[who]}"}

    def send(self, who, method, path, headers=None, **options):
        return self.http.request(method, path, headers=self.auth(who) | (headers or {}), **options)

    def get(self, who, path, **params):
        return self.send(who, "GET", path, params=params)

    def post(self, who, path, **body):
        return self.send(who, "POST", path, json=body)

    def authz_headers(self, task, who=TRIAGE, **call):
        call = {"actor": who, "task": task, **RESTART, **call}
        call.setdefault("service", call["resource"].partition(":")[0])
        given = {
            _HEADERS[name]: value.encode() for name, value in call.items() if value is not None
        }
        return self.auth(who) | given

    def authz(self, task, who=TRIAGE, **call):
        return self.http.post("/authz", headers=self.authz_headers(task, who, **call))

    def request(self, task, who=TRIAGE, **body):
        body = {"actorName": who, "task": task, "reason": "5xx spike", **RESTART, **body}
        return self.post(who, "/v1/delegations/request", **body)

    def pending(self, task, who=TRIAGE, **body):
        return ok(self.request(task, who, **body), 201)

    def approve(self, d, who=MAYA, **body):
        return self.post(who, f"/v1/delegations/{d['id']}/approve", **body)

    def deny(self, d, who=MAYA, **body):
        return self.post(who, f"/v1/delegations/{d['id']}/deny", **body)

    def revoke(self, d, who=MAYA, **body):
        return self.post(who, "/v1/revoke", id=d["id"], **body)

    def show(self, d, **params):
        return ok(self.get(d["actorName"], f"/v1/delegations/{d['id']}", **params))

    def grant(self, task, who=TRIAGE, approver=MAYA, **body):
        """Ask, approve, and return the delegation once it is no longer pending."""
        d = ok(self.approve(self.pending(task, who, **body), approver))
        return self.show(d, wait=60) if d["status"] == "pending" else d

    def organisation(self):
        """The organisation file in force, to be edited and given to `apply`."""
        return ok(self.get(ADMIN, "/v1/organisation"))

    def apply(self, file, **params):
        return self.send(ADMIN, "PUT", "/v1/organisation", json=file, params=params)

    def issue_token(self, name):
        self.tokens[name] = ok(self.post(ADMIN, "/v1/tokens", name=name))["token"]
        return self.tokens[name]
