"""Buying by live calls."""
