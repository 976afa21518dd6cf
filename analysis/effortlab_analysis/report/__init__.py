"""The report: what it is made of, and how it is written out."""
