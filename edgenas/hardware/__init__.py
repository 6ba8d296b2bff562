"""Devices, the agent that measures on them, and their tables."""
