"""Formatters of numbers, lists, prose and text layout."""
