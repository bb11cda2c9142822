"""Decline decisions, their reasons, recourse and group gaps."""
