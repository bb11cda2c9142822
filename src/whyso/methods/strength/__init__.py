"""Interaction strength (Friedman's H²)."""
