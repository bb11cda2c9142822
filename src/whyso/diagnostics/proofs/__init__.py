"""Statements about every possible input: monotonicity, the range of scores, largest changes."""
