"""For each library, the refit of one final estimator under its own kind of constraints."""
