"""The journal and the DuckDB file that it is folded into."""
