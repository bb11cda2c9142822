"""Known-truth trials: generate data, fit models, and compare explanations with the ground truth."""
