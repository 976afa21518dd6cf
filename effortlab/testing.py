"""Simulated providers and markets, for testing your own code with no key and no network."""

from effortlab_harness.simulator import (
    Faults,
    Memory,
    Question,
    Simulator,
    ToolUse,
    generate_market,
)

__all__ = ["Faults", "Memory", "Question", "Simulator", "ToolUse", "generate_market"]
