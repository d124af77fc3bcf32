"""Pure rules. Nothing here does I/O or reads a clock: `now` is passed in."""
