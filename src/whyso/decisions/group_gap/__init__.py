"""Differences in outcomes and scores between groups."""
