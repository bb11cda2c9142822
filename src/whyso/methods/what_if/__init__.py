"""The mean prediction under perturbations of one column."""
