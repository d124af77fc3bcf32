"""The HTTP API. A route parses, calls an operation and answers."""
