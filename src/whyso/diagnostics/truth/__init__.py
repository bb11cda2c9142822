"""Recovery of synthetic effects by a refitted model."""
