"""Buys answers from language models, once each, and keeps every raw reply."""
