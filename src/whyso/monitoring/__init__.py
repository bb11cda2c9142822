"""Drift: how new rows differ from the reference, and what that does to the predictions."""
