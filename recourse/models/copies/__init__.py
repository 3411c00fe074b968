"""Exact copies that score raw columns: tree ensembles, linear models and ReLU networks."""
