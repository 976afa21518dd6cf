"""Simulate the three Batch APIs, over one kind of queue."""
