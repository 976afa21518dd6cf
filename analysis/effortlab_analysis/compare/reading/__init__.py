"""Finding the answer in a reply. Each reader gives the whole answer, or None if it is unsure."""
