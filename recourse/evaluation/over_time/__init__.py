"""`evaluate` on a problem with actions: policies, followed through their outcomes."""
