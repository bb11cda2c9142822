"""Counterfactual changes that reverse a decline."""
