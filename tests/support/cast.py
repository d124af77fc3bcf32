"""The sample organisation's people and agents, and the calls that tests make most."""

ETHAN = "ethan.park@northstar.example"
MAYA = "maya.chen@northstar.example"
SPONSOR2 = "sponsor2@northstar.example"
SRE = "sre@corp"
AUDITOR = "auditor@northstar.example"
OPERATOR = "operator@northstar.example"
OUTSIDER = "outsider@northstar.example"
ADMIN = "admin@northstar.example"
TRIAGE = "triage-agent"
BROKER = "access-broker"
OTHER = "other-agent"

RESTART = {"action": "deployment:restart", "resource": "deployments-api:/deployments/web"}
DELETE = {"action": "deployment:delete", "resource": "deployments-api:/deployments/web"}
RUNBOOK = {"action": "runbook:read", "resource": "runbooks-api:/runbooks/db-failover"}
LOGS = {"action": "logs:read", "resource": "logs-api:/logs/web"}
