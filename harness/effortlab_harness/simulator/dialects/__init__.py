"""Read requests and write replies and errors, with one module for each wire format."""
