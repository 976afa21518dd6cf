"""Simulated providers and markets, for testing your own code with no key and no network."""

from effortlab_harness.simulator.faults import Faults
from effortlab_harness.simulator.market import generate_market
from effortlab_harness.simulator.memory import Memory
from effortlab_harness.simulator.question import Question
from effortlab_harness.simulator.server import Simulator

__all__ = ["Faults", "Memory", "Question", "Simulator", "generate_market"]
