"""The explanation methods and their results."""
