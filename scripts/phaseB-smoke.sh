#!/usr/bin/env bash
# Proves deny -> approve -> allow -> revoke -> deny, with curl and jq.
#
# It uses the `protem up --sample` that is running on the data folder (the first argument,
# PROTEM_DATA_DIR, or .protem). If none is named and none runs there, it starts one of its own.
set -euo pipefail

data=${1:-${PROTEM_DATA_DIR:-.protem}}
fail() { echo "FAIL  $*" >&2; exit 1; }
for program in curl jq; do command -v $program >/dev/null || fail "This needs $program."; done

ready() { url=$(jq -r .url "$data/access.json" 2>/dev/null) && curl -fs "$url/readyz" >/dev/null; }

if ! ready; then
  [ -z "${1:-${PROTEM_DATA_DIR:-}}" ] || fail "No Protem is running on $data. Run: protem up --sample"
  PATH=$PATH:$(dirname "$0")/../.venv/bin
  data=$(mktemp -d)
  env -u PROTEM_DATABASE_URL protem up --sample --port 0 --data-dir "$data" >"$data/up.log" 2>&1 &
  up=$!
  trap 'kill $up 2>/dev/null && wait $up; rm -rf "$data"' EXIT
  until ready; do kill -0 $up 2>/dev/null || fail "$(cat "$data/up.log")"; sleep 0.2; done
fi

# The token goes through a pipe, so that it is in no process's arguments.
as() {
  curl -sS -H @<(jq -r --arg name "$1" '"Authorization: Bearer \(.tokens[$name])"' "$data/access.json") "${@:2}"
}
expect() { [ "$2" = "$3" ] && echo "ok    $1: $2" || fail "$1: expected $3, got $2"; }

task=SMOKE-$(date +%s)-$$
resource=runbooks-api:/runbooks/db-failover
authz() {
  as triage-agent -XPOST "$url/authz" -o /dev/null \
    -w '%{http_code} needs-approval=%header{x-palonexus-needs-approval} reason=%header{x-palonexus-deny-reason}' \
    -H 'X-Palonexus-Actor: triage-agent' -H 'X-Palonexus-On-Behalf-Of: sre@corp' \
    -H "X-Palonexus-Task: $task" -H 'X-Palonexus-Service: runbooks-api' \
    -H 'X-Palonexus-Target-Kind: tool' -H 'X-Palonexus-Action: runbook:read' \
    -H "X-Palonexus-Resource: $resource"
}

expect "denied at first" "$(authz)" "401 needs-approval=true reason=no_delegation"

request=$(as triage-agent "$url/v1/delegations/request" -d "{
  \"actorName\": \"triage-agent\", \"onBehalfOf\": \"sre@corp\", \"task\": \"$task\",
  \"action\": \"runbook:read\", \"resource\": \"$resource\", \"reason\": \"smoke test\"}")
expect "requested" "$(jq -r '.status // .error.message' <<<"$request")" pending
id=$(jq -r .id <<<"$request")

expect "not by its subject" \
  "$(as sre@corp -XPOST "$url/v1/delegations/$id/approve" | jq -r .error.code)" self_approval

as maya.chen@northstar.example -XPOST "$url/v1/delegations/$id/approve" -o /dev/null
grant=$(as triage-agent "$url/v1/delegations/$id?wait=30")
expect "approved" "$(jq -r '"\(.status) by \(.approver)"' <<<"$grant")" \
  "approved by maya.chen@northstar.example"

expect "allowed" "$(authz)" "200 needs-approval= reason="

expect "revoked" \
  "$(as maya.chen@northstar.example "$url/v1/revoke" -d "$(jq -c '{vcJti}' <<<"$grant")" | jq .revoked)" true

expect "denied again" "$(authz)" "401 needs-approval=true reason=revoked"
echo PASS
