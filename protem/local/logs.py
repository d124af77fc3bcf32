"""Where the log goes, and in what form."""

import logging

from protem.settings import Settings


def configure(settings: Settings) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("protem").setLevel(settings.log_level.upper())
