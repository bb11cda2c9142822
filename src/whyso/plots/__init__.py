"""Plots, from arrays and labels to matplotlib axes."""
