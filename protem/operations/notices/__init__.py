"""Telling approvers, through the channels of `PROTEM_NOTICES_FILE`."""

from protem.operations.notices.delivery import Notices, read_channels
from protem.operations.notices.parcel import Undelivered

__all__ = ["Notices", "Undelivered", "read_channels"]
