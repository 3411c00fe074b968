"""Open models without running code from their files."""
