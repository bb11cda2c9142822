"""Performance on `data` and the holdout: overall, by band, by cutoff, by group and by segment."""
