"""Turns stored scores into portfolios, paired statistics and a report."""
