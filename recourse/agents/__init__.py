"""Methods that train once and then answer quickly, and their files."""
