"""Benchmarks. Run one from the checkout, on an otherwise idle machine: `python -m bench.authz`."""
