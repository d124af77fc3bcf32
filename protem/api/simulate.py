"""The simulator."""

from typing import Annotated

from fastapi import Body

from protem.api.routing import Ctx, Who, api_router
from protem.domain.messages.simulation import Question, Simulation
from protem.operations import simulation

router = api_router("Simulator")


@router.post("/simulate")
async def simulate(ctx: Ctx, caller: Who, body: Annotated[Question, Body()]) -> Simulation:
    """Dry-run a call through the real decision, or preview a person's authority in a scenario.

    For approvers, operators and auditors. It spends, opens, records and allows nothing.
    """
    return await simulation.simulate(ctx, caller, body)
