"""The organisation file: reading it, keeping it, comparing two, and what it means."""

from protem.domain.orgfile._build import build
from protem.domain.orgfile._difference import Change, difference
from protem.domain.orgfile._parse import parse
from protem.domain.orgfile._problems import Problem, did_you_mean
from protem.domain.orgfile._shape import OrgFile, bootstrap, json_schema, load
from protem.domain.orgfile._yaml import MAX_BYTES, line_of
from protem.domain.orgfile._yaml import read as read_yaml

__all__ = [
    "MAX_BYTES",
    "Change",
    "OrgFile",
    "Problem",
    "bootstrap",
    "build",
    "did_you_mean",
    "difference",
    "json_schema",
    "line_of",
    "load",
    "parse",
    "read_yaml",
]
