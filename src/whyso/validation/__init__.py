"""Performance by band, cutoff and segment, and the comparison of two models."""
