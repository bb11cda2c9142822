"""The base classes of results, their output axis and their serialization."""
