"""Protem on one machine: what `protem up` needs to run Temporal and the service together."""
