"""`Audit`: what `audit` returns."""

import json

import pandas as pd

from ...evaluation.formats import plain_text, records
from ...files import FilePath, saved_as
from .results import AuditResults
from .sheets import findings, heading, sheets


class Audit(AuditResults):
    """The tables that `audit` returns. A figure that would rest on under five people is NaN.

    Attributes:
        groups: Each group's size and measures, with the ends of their 95% bootstrap intervals.
        gaps: Each group less the largest, with its interval and a permutation test.
        influence: Whether each protected or grouping column moves the score.
        rates, parity: fairlearn's figures by group and by grouping, if outcomes were given.
        statuses: How many rows the method gave each status.
        fidelity: The copy against the model.
        optimality: The method's costs against the optima, from below and from above.
        drift: The rows against the training data.
        views: Permutation importance, and then mean curves for the three most important columns.
        limits: The problem in words, with every inferred limit.

    Example:
        >>> audit = rc.audit(problem, data.tail(48), by="housing", proofs=5)
        >>> audit.groups.index.tolist()
        [('(all)', 'all'), ('housing', 'own'), ('housing', 'rent')]
    """

    def to_html(self, path: FilePath | None = None) -> str:
        """Make one page that needs no other file and no network.

        Args:
            path: A file to write, if one is wanted.

        Returns:
            The page's HTML.

        Example:
            >>> page = rc.audit(problem, data.tail(48), by="housing").to_html("audit.html")
        """
        from .page import page  # brings in matplotlib

        return saved_as(path, page(self))

    def to_json(self, path: FilePath | None = None) -> str:
        """Export all the tables.

        Args:
            path: A file to write, if one is wanted.

        Returns:
            Strict JSON, in which an unknown figure is null.

        Example:
            >>> import json
            >>> json.loads(rc.audit(problem, data.tail(48), by="housing").to_json())["target"]
            'the score is at least 50'
        """
        content = dict(vars(self))
        for name, part in content.items():
            if isinstance(part, pd.DataFrame):
                content[name] = records(part.reset_index())
            elif isinstance(part, pd.Series):
                content[name] = records(part.astype(object).to_frame().T)[0]
        content["views"] = [
            {
                "title": v.title,
                "of": str(v.table.index.name),
                "table": records(v.table.reset_index(names="at")),
            }
            for v in self.views
        ]
        return saved_as(path, json.dumps(content, allow_nan=False, ensure_ascii=False))

    def __repr__(self) -> str:
        return plain_text(heading(self), sheets(self)["groups"], findings(self))
