"""One signed-in person's look at the present, from which a page is built."""

from typing import Annotated, Any

from fastapi import Depends, Request, Response

from protem.api.routing import Ctx
from protem.console.rendering import render
from protem.console.signin import Session
from protem.operations.context import Caller, Context, View
from protem.operations.delegations import record_expiries
from protem.operations.queues import Queues

QUEUE_PAGES = {"grant": "/approvals", "hold": "/egress"}


class Visit:
    def __init__(self, request: Request, ctx: Context, caller: Caller, view: View) -> None:
        self.request = request
        self.ctx = ctx
        self.caller = caller
        self.view = view
        self.queues = Queues(ctx, caller, view)

    async def page(self, template: str, status: int = 200, **context: Any) -> Response:
        waiting = {
            QUEUE_PAGES["grant"]: await self.queues.read("pending", "grant", 0),
            QUEUE_PAGES["hold"]: await self.queues.read("pending", "hold", 0),
        }
        return render(
            self.request,
            template,
            status,
            waiting=waiting,
            me=self.caller.name,
            now=self.view.now,
            seq=self.view.seq,
            org=self.view.org,
            settings=self.ctx.settings,
            **context,
        )


async def _visit(request: Request, ctx: Ctx, session: Session) -> Visit:
    # Read before anything else, so that a change made meanwhile has a later place and is fetched.
    view = await ctx.view()
    await record_expiries(ctx, view.now)
    return Visit(request, ctx, session.caller, view)


Visiting = Annotated[Visit, Depends(_visit)]
