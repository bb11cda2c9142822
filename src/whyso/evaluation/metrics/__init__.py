"""Metrics of a model's predictions against its targets."""
