"""Wire formats: encode a prompt, decode a reply, classify a failure, price it. No I/O."""
