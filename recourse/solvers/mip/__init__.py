"""The mixed-integer programme: one encoding of the problem, and one for each model family."""
