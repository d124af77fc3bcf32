"""What Protem counts. No label takes a value that a caller chose."""

from prometheus_client import Counter, Gauge, Histogram

_decisions = Counter("protem_decisions", "Calls decided, by outcome.", ["outcome"])
DECISIONS = {outcome: _decisions.labels(outcome) for outcome in ("allow", "needs_approval", "deny")}
DECISION_SECONDS = Histogram(
    "protem_decision_seconds",
    "From the arrival of a batch's oldest call until the batch is on disk.",
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
TURNED_AWAY = Counter(
    "protem_turned_away", "Calls that were counted instead of recorded, by cause.", ["cause"]
)
APPROVAL_SECONDS = Histogram(
    "protem_time_to_approve_seconds",
    "From a request until its credential is minted.",
    buckets=(1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600),
)
SWEPT_AT = Gauge("protem_last_sweep_timestamp_seconds", "When this process last finished a sweep.")

# An alert on a rate needs the series to exist before the first event.
for _cause in ("unauthenticated", "rate_limited", "unavailable"):
    TURNED_AWAY.labels(_cause)
