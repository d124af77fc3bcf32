"""`protem`, with a bug that the checker must catch: it remembers allows for a few seconds."""

from protem.cli import main
from protem.operations import decisions

_authorize = decisions.authorize
_allowed = {}


def _remembering(seen, candidates, claimed, now):
    verdict = _authorize(seen, candidates, claimed, now)
    key = (seen.key, seen.resource, seen.call.args_digest)
    if verdict.allow and verdict.grant.max_uses is None:
        _allowed[key] = (verdict, now + 10_000)
    earlier, until = _allowed.get(key, (None, 0))
    return earlier if now < until else verdict


if __name__ == "__main__":
    decisions.authorize = _remembering
    main()
