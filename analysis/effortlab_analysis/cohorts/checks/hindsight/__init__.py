"""Whether a model's skill could be memory: its knowledge cutoff, and the two probes."""
