"""Buying by Batch API: submit, poll, recover and collect."""
