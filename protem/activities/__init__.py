"""The side effects of workflows."""
