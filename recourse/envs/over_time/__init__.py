"""The environment of a problem with actions over time."""
