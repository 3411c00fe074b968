"""The conformance suite: the library's promises, and the known pitfalls, tried on any method.

`check_method` runs them all. `CHECKS` maps each check's name to a function of a `Subject`, so
that each can be a test of its own.

Example:
    >>> subject = rc.testing.Subject(rc.Greedy())
    >>> name = next(iter(rc.testing.CHECKS))
    >>> rc.testing.CHECKS[name](subject)  # raises AssertionError if it fails
"""

from .suite import CHECKS, Subject, check_method

__all__ = ["CHECKS", "Subject", "check_method"]
