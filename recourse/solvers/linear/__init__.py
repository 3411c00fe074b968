"""Branch and bound on linear models."""
