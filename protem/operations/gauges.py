"""A scrape: this process's counters, and gauges that are read from the store each time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from protem.domain.errors import Unavailable
from protem.operations.context import Context
from protem.store import backlog

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


@dataclass
class _Gauges(Collector):
    values: list[tuple[str, str, float]]

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, meaning, value in self.values:
            yield GaugeMetricFamily(f"protem_{name}", meaning, value)


async def scrape(ctx: Context) -> bytes:
    """While the store is away its gauges are left out, rather than shown as they last were."""
    stored: list[tuple[str, str, float]] = []
    with suppress(Unavailable):
        stored = await _from_store(ctx)
    up = ("store_up", "Whether the database answered this scrape.", bool(stored))
    return generate_latest() + generate_latest(_Gauges([up, *stored]))


async def _from_store(ctx: Context) -> list[tuple[str, str, float]]:
    view = await ctx.view()
    found = await backlog.read(ctx.store, view.now)

    def age(since: int | None) -> float:
        return 0 if since is None else max(view.now - since, 0) / 1000

    return [
        ("pending_requests", "Requests and holds that wait for an answer.", found.pending),
        ("oldest_pending_seconds", "How long the oldest has waited.", age(found.pending_since)),
        ("live_grants", "Grants that allow calls now.", found.live),
        (
            "sweep_lag_seconds",
            "Age of the oldest change that its workflow has not seen.",
            age(found.behind_since),
        ),
        ("ledger_seq", "The place of the ledger's newest record.", view.seq),
    ]
