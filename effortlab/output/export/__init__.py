"""Answers as a table, beside the rows that they answer."""
