"""The result type, the base class of methods, and the check that every plan goes through."""
