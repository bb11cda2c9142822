"""Sampling, the bootstrap, ranking, agreement, association and metric formulas."""
