"""The fault campaign. Run it with `python -m tests.campaign --seed N --faults N`."""
