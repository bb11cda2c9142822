"""Local surrogate models (LIME)."""
