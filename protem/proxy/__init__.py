"""Enforcement in front of services that have none of their own: HTTP and MCP."""
