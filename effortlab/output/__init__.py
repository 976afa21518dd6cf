"""What people get back: terminal text, notebook displays, export files and SQL results."""
