"""One function for each thing that a caller can do, shared by every surface."""
