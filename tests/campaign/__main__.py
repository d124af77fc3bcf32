"""Runs a campaign and prints its figures. The exit status is 1 if a promise was broken."""

import argparse
import pickle
import shutil
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

from tests.campaign.checker import check
from tests.campaign.run import Campaign


def _counts(values):
    return ", ".join(f"{count} {name}" for name, count in Counter(values).most_common())


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.campaign", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="fixes the order of the faults")
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--revocations", type=int, help="at least; five for each fault by default")
    parser.add_argument("--database", choices=["postgresql", "sqlite"], default="postgresql")
    parser.add_argument("--planted", action="store_true", help="give one replica a known bug")
    options = parser.parse_args()

    folder, began = Path(tempfile.mkdtemp(prefix="protem-campaign-")), time.monotonic()
    say = partial(print, flush=True)
    say(f"Working in {folder}, which is kept if anything goes wrong.")
    campaign = Campaign(
        folder, options.seed, database=options.database, planted=options.planted, say=say
    )
    history = campaign.run(options.faults, options.revocations or 5 * options.faults)
    violations = check(history)

    calls = [str(e.status or "unanswered") for e in history.exchanges if e.kind == "call"]
    say(f"\nSeed {options.seed} on {options.database}, {time.monotonic() - began:.0f} s")
    say(f"Faults: {len(campaign.inflicted)} ({_counts(f.kind for f in campaign.inflicted)})")
    say(f"Targets: {_counts(f.target for f in campaign.inflicted)}")
    say(f"Revocations of live grants: {campaign.revocations}")
    say(f"Delegations: {len(history.stored)} ({_counts(s for s, _ in history.stored.values())})")
    say(f"Calls: {len(calls)} {dict(Counter(calls).most_common())}")
    say(f"Ledger records: {len(history.ledger)}")
    say(f"Violations: {len(violations)}")
    for promise, detail in violations[:50]:
        say(f"  {promise}: {detail}")
    if violations:
        (folder / "history.pickle").write_bytes(pickle.dumps(history))
        sys.exit(1)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
