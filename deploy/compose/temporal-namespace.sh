#!/bin/sh
# Waits for Temporal, and creates $TEMPORAL_NAMESPACE if it is missing. It runs at every start.
set -u

for _ in $(seq 60); do
    # A new namespace takes some seconds to reach the services that this asks.
    temporal workflow count >/dev/null 2>&1 && exit 0
    temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention 168h
    sleep 2
done
echo "Temporal at $TEMPORAL_ADDRESS does not serve the namespace $TEMPORAL_NAMESPACE." >&2
exit 1
