"""The subsample study and the known-truth trials."""
