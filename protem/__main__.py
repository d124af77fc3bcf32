"""`python -m protem` is the `protem` command."""

from protem.cli import main

main()
