"""Seeded checks that the statistics mean what they say. See docs/validation.md."""
