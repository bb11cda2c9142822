"""Sensitivity, comparison of explanations, and the truth test."""
