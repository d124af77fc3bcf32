"""The organisation file: reading it, keeping it, comparing two, and what it means."""

from protem.domain.orgfile._build import build
from protem.domain.orgfile._difference import Change, difference
from protem.domain.orgfile._parse import parse
from protem.domain.orgfile._shape import OrgFile, bootstrap, json_schema, load
from protem.domain.orgfile._yaml import MAX_BYTES

__all__ = [
    "MAX_BYTES",
    "Change",
    "OrgFile",
    "bootstrap",
    "build",
    "difference",
    "json_schema",
    "load",
    "parse",
]
