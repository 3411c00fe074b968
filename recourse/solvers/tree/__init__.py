"""Exact branch and bound on tree ensembles."""
