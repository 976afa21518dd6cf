"""One module per wire format: what it accepts, and how it words replies and errors."""
