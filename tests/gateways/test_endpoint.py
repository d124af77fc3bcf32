"""`/authz/forward/{service}`, asked as a gateway asks it."""

import pytest

from tests.support.api import verdict
from tests.support.cast import TRIAGE


def ask(api, task, service="deployments-api", method="POST", uri=b"/deployments/web/restart"):
    given = {"X-Palonexus-Task": task, "X-Forwarded-Method": method, "X-Forwarded-Uri": uri}
    headers = {name: value for name, value in given.items() if value}
    return api.send(TRIAGE, "GET", f"/authz/forward/{service}", headers)


def test_each_allowed_request_spends_a_use(api, task):
    api.grant(task, maxUses=1)
    assert verdict(ask(api, task)) == (200, None)
    assert verdict(ask(api, task)) == (401, "used_up")


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ({"method": None}, (400, "missing_header")),
        ({"uri": None}, (400, "missing_header")),
        ({"uri": b"/" + b"a" * 2048}, (431, "too_large")),
        ({"uri": b"/deployments/web/restart?" + b"a" * 4096}, (401, "no_delegation")),
        ({"uri": b"/deployments/web#/restart"}, (403, "invalid_resource")),
        ({"uri": b"/deployments/web /restart"}, (403, "invalid_resource")),
        ({"uri": b"/deployments/\xff/restart"}, (403, "invalid_resource")),
        ({"method": "post"}, (403, "unknown_action")),
        ({"service": ""}, (403, "unknown_service")),
        ({"service": "deployments-api/deployments"}, (403, "unknown_service")),
        ({"service": "%00"}, (400, "invalid_header")),
        ({"service": "scale_deployment"}, (403, "wrong_enforcement_point")),
        ({"service": "runbooks-api"}, (403, "wrong_enforcement_point")),
    ],
    ids=lambda value: str(value)[:50],
)
def test_what_is_refused(up, task, asked, expected):
    assert verdict(ask(up, task, **asked)) == expected
