"""Explanations of a text by its words, and of an image by its segments."""
