"""The three Batch APIs, over one queue."""
