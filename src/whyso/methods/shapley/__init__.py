"""Shapley values and their interactions."""
