"""Actions over time: how users state them, and what they do to a row."""
