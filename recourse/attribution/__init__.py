"""How much each column adds to a row's score.

Example:
    Against the average training row, Ann loses 20 points for her income.

    >>> method = rc.Shapley(background=data).fit(problem)
    >>> method.explain(denied).values.loc["Ann"].round(1).to_dict()
    {'income': -20.0, 'debt': 17.5, 'housing': -5.0}
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
