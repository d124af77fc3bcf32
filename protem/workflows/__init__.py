"""Temporal workflows. They import only the domain, and leave all I/O to activities."""
