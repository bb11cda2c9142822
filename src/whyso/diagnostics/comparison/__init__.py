"""Agreement between two explanations."""
