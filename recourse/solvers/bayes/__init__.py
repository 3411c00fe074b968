"""Bayesian optimisation, for models that are slow or paid for by the call."""
