"""Lend an AI agent one narrow authority, for minutes, after a named person approved it."""
