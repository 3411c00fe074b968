"""Views of a model as a whole: importance, curves and rules.

Example:
    >>> rc.views.importance(problem, data).table.index[-1]  # the least important column
    'housing'
"""

from .anchors import anchors
from .curves import ale, ice, partial_dependence
from .importance import importance, no_importance_test
from .view import View

__all__ = [
    "View",
    "ale",
    "anchors",
    "ice",
    "importance",
    "no_importance_test",
    "partial_dependence",
]
