"""Adapters for scikit-learn. `factory.py` lists the supported classes."""
