"""Sends what a run still lacks: live calls, limits, outages, budget and batches."""
