"""HTTP and authentication."""
