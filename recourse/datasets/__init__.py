"""The data set that ships with the package. README.md beside it gives its source and licence."""

from importlib.resources import files

import pandas as pd


def german_credit() -> tuple[pd.DataFrame, pd.Series]:
    """Load the German credit data, which comes with the package.

    Returns:
        A table of 1,000 loan applications, and whether each turned out "good" or "bad".

    Example:
        >>> from recourse.datasets import german_credit
        >>> X, y = german_credit()
        >>> X.shape, y.value_counts().to_dict()
        ((1000, 20), {'good': 700, 'bad': 300})
    """
    with (files(__name__) / "german_corrected.csv").open("rb") as file:
        rows = pd.read_csv(file)
    return rows, rows.pop("credit_risk")
