"""Gating a LangGraph agent's tools. Import its names from `protem.langgraph`."""
