# Northstar, Protem's sample organisation. Copy it, edit it, then:
#
#   protem apply organisation.yaml --dry-run    # check it and see what would change
#   protem apply organisation.yaml
#
# Every key is described in docs/organisation.md.
version: 1

# A scenario is an area of work. To approve an action, a person needs
# org:agents:approve and at least one scope of the action's scenario.
scenarios:
  devops-incident:
    scopes: [runbooks:read, logs:read, deployments:write]
  security:
    scopes: [security:review]

# A role is a named set of scopes. Those that begin with org: are Protem's own.
roles:
  sponsor:
    scopes: [org:agents:approve, runbooks:read]

people:
  # Owns the agents. Lacks runbooks:read, so an agent must borrow it.
  ethan.park@northstar.example:
    displayName: Ethan Park
    scopes: ["deployments:*", logs:read]
  maya.chen@northstar.example:
    displayName: Maya Chen
    roles: [sponsor]
  sponsor2@northstar.example:
    roles: [sponsor]
  # A sponsor too, but nobody approves what an agent asks on their own behalf.
  sre@corp:
    roles: [sponsor]
  # Reads the ledger. Covers only security, so cannot approve devops-incident.
  auditor@northstar.example:
    scopes: [org:agents:approve, org:audit:read, security:review]
  # May revoke and suspend, not approve.
  operator@northstar.example:
    scopes: [org:agents:operate]
  # A file that gives a blocked person anything under org:agents: is refused.
  outsider@northstar.example:
    blocked: true
  # Applies this file and issues tokens. That alone approves nothing.
  admin@northstar.example:
    scopes: [org:admin]

agents:
  triage-agent:
    owner: ethan.park@northstar.example
    actsFor: [sre@corp]
    # The allowlist. No approval lets an agent reach any other service.
    services:
      - runbooks-api
      - logs-api
      - deployments-api
      - scale_deployment
      - tickets-mcp
      - access-broker
  # Requests and reads delegations for triage-agent, and can use nothing itself.
  access-broker:
    owner: ethan.park@northstar.example
    services: []
    brokerFor: [triage-agent]
  other-agent:
    owner: ethan.park@northstar.example
    services: [runbooks-api]

services:
  # Has its own gate, which asks for a grant on every call.
  runbooks-api:
    dataClass: internal
    enforcedBy: resource
    upstream:
      url: http://127.0.0.1:9192/runbooks-api
    actions:
      runbook:read:
        aliases: [runbooks:read]
        scope: runbooks:read
        scenario: devops-incident
        routes:
          - method: GET
            path: /runbooks/{name}

  # Internal: no grant is needed while the people behind the agent hold the scope.
  # Enforced by the caller: a gateway or the SDK asks /authz.
  logs-api:
    dataClass: internal
    enforcedBy: caller
    actions:
      logs:read:
        scope: logs:read
        scenario: devops-incident
        routes:
          - method: GET
            path: /logs/{name}

  # Regulated: every call needs a grant.
  deployments-api:
    dataClass: regulated
    enforcedBy: caller
    actions:
      deployment:restart:
        scope: deployments:write
        scenario: devops-incident
        routes:
          - method: POST
            path: /deployments/{name}/restart
            # What the grant names. Without this line it is the path.
            resource: /deployments/{name}
      deployment:delete:
        scope: deployments:write
        scenario: devops-incident
        approvers: 2
        routes:
          - method: DELETE
            path: /deployments/{name}

  # Has no gate of its own. Protem's proxy holds each call for approval, then adds
  # the upstream's secret, which the agent never sees.
  scale_deployment:
    dataClass: regulated
    enforcedBy: proxy
    upstream:
      url: http://127.0.0.1:9192/scale_deployment
      secret:
        # A path from the data folder. Or name a variable, with "env: SCALE_TOKEN".
        file: secrets/scale_deployment
    actions:
      deployment:scale:
        scope: deployments:write
        scenario: devops-incident
        routes:
          - method: POST
            path: /deployments/{name}/scale
            resource: /deployments/{name}

  # An MCP server. Its actions are its tools; any other tool is hidden and refused.
  tickets-mcp:
    dataClass: regulated
    enforcedBy: proxy
    protocol: mcp
    upstream:
      url: http://127.0.0.1:9192/tickets-mcp/mcp
      secret:
        file: secrets/tickets-mcp
    actions:
      close_ticket:
        scope: deployments:write
        scenario: devops-incident
      get_ticket:
        free: true

  # An agent that other agents call is also a service.
  access-broker:
    dataClass: internal
    enforcedBy: proxy
    kind: agent
    upstream:
      url: http://127.0.0.1:9192/access-broker
      secret:
        file: secrets/access-broker
    actions:
      agent:invoke:
        scope: logs:read
        scenario: devops-incident
        routes:
          - method: POST
            path: /invoke
