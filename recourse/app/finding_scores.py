"""For `recourse init`: find the column of the training data that holds the lender's own scores."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import FileError, RecourseError
from .model_and_data import ModelAndData, open_model_and_data, read_data, read_scores
from .own_scores import Scored, mismatch, score
from .problem_keys import ProblemFile

_SCORE_NAME = re.compile(
    r"(?i:^p([ _(].*)?$|(?<![a-z])(scores?|pd|probs?|proba\w*|pred\w*|points|y_?hat)(?![a-z]))"
    r"|[a-z](Score|Prob|PD)"
)
_RELATED = 0.5  # the least rank correlation of a misread model with its real scores


@dataclass
class FoundScores:
    """
    Attributes:
        column: The column's name.
        label: The label whose scores it holds, or None for a plain output.
        fault: How the model's scores differ from it, if they do.
    """

    column: str
    label: Any
    fault: str | None


def open_without_scores(keys: ProblemFile, allow_pickle: bool) -> ModelAndData:
    """Open the model and the data. A column of scores is kept from a model that lists no inputs."""
    try:
        whole = open_model_and_data(keys, Path(), allow_pickle)
    except FileError:
        # A model of unnamed columns may have found one too many.
        columns = []
        with suppress(FileError):
            columns = list(read_data(keys, Path(), []).cells)
        if trial := _with_scores_among(columns, keys, allow_pickle):
            return trial
        raise
    # The scores may also answer what the model's file leaves open.
    columns = list(whole.others) if whole.questions else []
    if whole.assumed:
        columns += whole.inputs
    return _with_scores_among(columns, keys, allow_pickle) or whole


def _with_scores_among(
    columns: list[str], keys: ProblemFile, allow_pickle: bool
) -> ModelAndData | None:
    """Open them with a column that is named like a score set aside, if the model bears that out."""
    if keys.scores is not None:
        return None
    for name in filter(_SCORE_NAME.search, columns):
        with suppress(RecourseError):  # the model may need it: a bureau's score is an input
            trial = open_model_and_data(
                keys.model_copy(update={"scores": name}), Path(), allow_pickle
            )
            scored = score(trial.model, trial.data[trial.inputs], None)
            assert trial.scores is not None
            if scored.labels_giving(trial.scores) or _resembled(scored, trial.scores):
                return trial
    return None


def find_scores(opened: ModelAndData, keys: ProblemFile, label: Any) -> FoundScores | None:
    """Return a column that the model reproduces or, failing that, one that it seems meant to.

    `label` is any label of the model, and the target's if that is known.
    """
    columns = [] if opened.scores is None else [opened.scores]
    for name in opened.others if opened.scores is None else ():
        with suppress(FileError):
            columns.append(read_scores(opened.block, name, keys.decimal))
    # Outcomes and decisions are also within rounding of a probability.
    columns = [own for own in columns if own.nunique() > 2 or own is opened.scores]
    if not columns:
        return None
    scored = score(opened.model, opened.data[opened.inputs], label)
    for own in columns:
        if labels := scored.labels_giving(own):
            return FoundScores(str(own.name), label if label in labels else labels[0], None)
    for own in columns:
        labels = _resembled(scored, own) if _SCORE_NAME.search(str(own.name)) else []
        if labels or own is opened.scores:
            likeliest = labels[0] if labels else label
            fault = mismatch(opened.model, scored, own, likeliest)
            return FoundScores(str(own.name), likeliest, fault)
    return None


def _resembled(scored: Scored, own: pd.Series) -> list[Any]:
    """List the labels whose scores are on the column's scale, and rise with it."""
    theirs = own[scored.rows.index].reset_index(drop=True)
    labels = []
    for label, scores in scored.by_label.items():
        ours = pd.Series(scores)
        if min(ours.nunique(), theirs.nunique()) < 2:
            continue
        span = np.ptp(ours.dropna().to_numpy())
        same_scale = theirs.dropna().between(ours.min() - span, ours.max() + span).all()
        probabilities = ours.dropna().between(0, 1).all() and theirs.dropna().between(0, 1).all()
        if (same_scale or probabilities) and theirs.corr(ours, method="spearman") > _RELATED:
            labels.append(label)
    return labels
