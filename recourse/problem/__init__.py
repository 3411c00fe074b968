"""A recourse problem: features, rules, cost and target, and the rows put to it."""
