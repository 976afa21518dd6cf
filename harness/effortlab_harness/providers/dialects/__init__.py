"""Write requests and read replies, with one module for each wire format."""
