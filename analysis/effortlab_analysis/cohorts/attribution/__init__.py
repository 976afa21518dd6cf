"""Where an effect came from: tilts, holding days and benchmarks."""
