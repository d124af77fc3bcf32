"""LangGraph agents that pause for approval, and continue by themselves."""

from protem.sdk.langgraph._passage import AllowedCall
from protem.sdk.langgraph.errors import AlreadyResumed, Misconfigured, Undecided
from protem.sdk.langgraph.gate import Gate, current_call
from protem.sdk.langgraph.resumer import Resumed, Resumer
from protem.sdk.langgraph.rules import Rule

__all__ = [
    "AllowedCall",
    "AlreadyResumed",
    "Gate",
    "Misconfigured",
    "Resumed",
    "Resumer",
    "Rule",
    "Undecided",
    "current_call",
]
