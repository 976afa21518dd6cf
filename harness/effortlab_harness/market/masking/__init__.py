"""Hiding names, tickers and dates in news."""
