"""What `protem up` prints once it is ready: where things are, and what to try first."""

import json
import shlex
import shutil
import sys

from protem.domain.messages.sessions import HOME, LinkRequest
from protem.domain.organisation import ADMIN, Organisation
from protem.domain.text import visible
from protem.local.access import DEFAULT_DATA_DIR
from protem.operations import sessions
from protem.operations.context import Context
from protem.settings import Settings

_AGENT = "triage-agent"
_APPROVER = "maya.chen@northstar.example"
_CAST = {
    _APPROVER: ("approves: start here", HOME),
    "sponsor2@northstar.example": ("is the second approver, where it takes two", HOME),
    "ethan.park@northstar.example": ("owns the agents, so may not approve", HOME),
    "operator@northstar.example": ("may revoke and suspend", HOME),
    "auditor@northstar.example": ("reads the ledger", "/audit"),
}
_CALL = {
    "task": "INC-4821",
    "action": "deployment:restart",
    "resource": "deployments-api:/deployments/web",
}


async def text(ctx: Context, *, with_sample: bool) -> str:
    settings, org = ctx.settings, (await ctx.view()).org
    # The sample may have been edited since it was first applied.
    playable = with_sample and _AGENT in org.agents and _APPROVER in org.people
    parts = (
        _addresses(settings),
        await _ways_in(ctx, org, _CAST if playable else _administrator(org)),
        _first_approval(settings) if playable else _first_steps(settings, org),
        "Ctrl-C stops Protem. Everything is kept for the next start.",
    )
    return visible("\n\n".join(parts), keep_newlines=True)


def _addresses(settings: Settings) -> str:
    return f"""Protem is up at {settings.url}

  Console        {settings.url}{HOME}
  API reference  {settings.url}/docs
  Temporal UI    {settings.temporal_ui_url}
  Tokens         {_access_file(settings)}"""


def _administrator(org: Organisation) -> dict[str, tuple[str, str]]:
    first = [name for name in org.people if org.holds(name, ADMIN)][:1]
    return dict.fromkeys(first, ("is the administrator", HOME))


async def _ways_in(ctx: Context, org: Organisation, people: dict[str, tuple[str, str]]) -> str:
    if ctx.settings.oidc_issuer:
        return f"People sign in to the console through {ctx.settings.oidc_issuer}."
    lines = ["Sign in. Each link works once, within an hour.", ""]
    for name, (role, page) in people.items():
        if name in org.people and name not in org.suspended:
            link = await sessions.issue_link(ctx, None, LinkRequest(name=name, next=page))
            lines += [f"  {name} {role}", f"    {link.url}"]
    another = _command(ctx.settings, f"link {shlex.quote(next(iter(people), 'NAME'))}")
    return "\n".join([*lines, "", f"For another link: {another}"])


def _first_approval(settings: Settings) -> str:
    request = {"actorName": _AGENT, **_CALL, "reason": "5xx spike after the last deploy"}
    fields = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in request.items()]
    as_agent = '-H "Authorization: Bearer $AGENT"'
    here = ", in this folder" if settings.data_dir == DEFAULT_DATA_DIR else ""
    in_the_terminal = f"""The request is now on Maya's page. Approve it there, or here:

  {_command(settings, "list --as maya.chen")}
  {_command(settings, "approve $ID --as maya.chen")}"""
    return f"""Try it. In another terminal{here}, ask as the agent:

  AGENT=$(grep '"{_AGENT}"' {shlex.quote(_access_file(settings))} | cut -d'"' -f4)
  ID=$(curl -sS {settings.local_url}/v1/delegations/request {as_agent} \\
    -d '{{{", ".join(fields[:3])},
      {", ".join(fields[3:])}}}' \\
    | cut -d'"' -f4)

{"Sign in as an approver, and approve it." if settings.oidc_issuer else in_the_terminal}

The agent's call gets 401 before that, then 200 for five minutes or until you revoke:

  curl -i {settings.local_url}/authz {as_agent} \\
    -H 'X-Palonexus-Actor: {_AGENT}' -H 'X-Palonexus-Task: {_CALL["task"]}' \\
    -H 'X-Palonexus-Service: deployments-api' -H 'X-Palonexus-Action: {_CALL["action"]}' \\
    -H 'X-Palonexus-Resource: {_CALL["resource"]}'"""


def _first_steps(settings: Settings, org: Organisation) -> str:
    if org.agents:
        return f"""To give an agent its key and token, or a person a way into the console:

  {_command(settings, "agent enrol NAME")}
  {_command(settings, "link NAME")}"""
    return f"""Next, describe your people, agents and services, and issue their tokens:

  {_command(settings, "apply organisation.yaml")}
  {_command(settings, "token create NAME")}

To look around first, try the sample: protem up --sample --data-dir sample"""


def _access_file(settings: Settings) -> str:
    folder = settings.data_dir
    return str((folder if folder == DEFAULT_DATA_DIR else folder.absolute()) / "access.json")


def _command(settings: Settings, arguments: str) -> str:
    """As it can be pasted, also where Protem runs from an environment that is not activated."""
    program = "protem" if shutil.which("protem") else f"{shlex.quote(sys.executable)} -m protem"
    if settings.data_dir == DEFAULT_DATA_DIR:
        return f"{program} {arguments}"
    return f"{program} {arguments} --data-dir {shlex.quote(str(settings.data_dir.absolute()))}"
