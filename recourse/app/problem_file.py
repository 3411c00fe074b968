"""A problem file, opened: the problem, the lender's wording, and how to read applicants."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import ModelError, ProblemError, RecourseError, suggest
from ..files import FilePath
from ..lending.codebook import Codebook
from ..lending.desk import Desk
from ..lending.notices import Letterhead
from ..lending.wording import ReasonCode, Wording, Words
from ..plans.method import Method
from ..problem.problem import Problem
from ..problem.target import Target
from .action_tables import actions_of, state_of
from .feature_tables import effects_of, features_of, valid_of
from .model_and_data import ModelAndData, open_model_and_data, second_model
from .own_scores import mismatch, score
from .problem_keys import ProblemFile, read_keys, read_text
from .tables.applicants import ColumnParser

_PASSED_ON = (
    "rules", "derived", "independent", "protected", "special", "max_changes", "change_cost", "cost",
    "outliers", "exact_copy", "horizon", "failure_cost", "causes",
)  # fmt: skip


@dataclass
class Setup:
    path: Path
    keys: ProblemFile
    problem: Problem
    wording: Wording
    model_sha256: str | None

    def desk(self, method: Method, top: int | None = None) -> Desk:
        reasons = self.keys.reasons
        top = reasons.top if top is None else top
        return Desk(
            method,
            against=reasons.against,
            top=top,
            wording=self.wording,
            max_calls=reasons.max_calls,
        )

    def letterhead(self) -> Letterhead:
        given = self.keys.notice.model_dump()
        for name in ("text_template", "html_template"):
            given[name] = given[name] and read_text(self.path.parent / given[name])
        return Letterhead(**given)

    def column_parser(self, decimal: str | None) -> ColumnParser:
        return ColumnParser(self.problem, self.keys.id, decimal)

    def other_model(self, name: str, allow_pickle: bool) -> Any:
        inputs = [str(column.name) for column in self.problem.schema.inputs]
        return second_model(name, self.keys, self.problem.data, inputs, allow_pickle)

    @property
    def files(self) -> list[Path]:
        return self.keys.files(self.path)


def open_setup(path: Path, allow_pickle: bool) -> Setup:
    keys = read_keys(path)
    opened = open_model_and_data(keys, path.parent, allow_pickle)
    try:
        if opened.questions:
            raise ProblemError("\n".join(map(str, opened.questions)))
        problem = _problem(keys, opened)
        _check_scores(keys, opened)
        wording = _wording(keys)
        Codebook(problem, Words(problem, wording))  # checks the names
    except RecourseError as error:
        raise type(error)(f"{path}: {error}") from None
    return Setup(path, keys, problem, wording, opened.model_sha256)


def read_problem(path: FilePath, *, allow_pickle: bool = False) -> Problem:
    """Open a problem file, with the model and the training rows that it names.

    Args:
        path: The TOML file. The paths in it are relative to its folder.
        allow_pickle: Whether the model may be a pickle, which runs any code in it when opened.

    Returns:
        The problem that the file states.

    Example:
        >>> from pathlib import Path
        >>> data.to_csv("train.csv", index=False)
        >>> card = {"feature": "debt", "low": [None, 10], "high": [10, None], "points": [30, 0]}
        >>> pd.DataFrame(card).to_csv("card.csv", index=False)
        >>> _ = Path("problem.toml").write_text('''
        ... model = "card.csv"
        ... data = "train.csv"
        ... target = { at_least = 30 }
        ... features.debt = { direction = "down" }
        ... ''')
        >>> rc.read_problem("problem.toml")
        Problem(the score is at least 30; may change: debt)
    """
    return open_setup(Path(path), allow_pickle).problem


def _problem(keys: ProblemFile, opened: ModelAndData) -> Problem:
    features = ()
    if keys.features or not keys.actions:
        features = features_of(keys.features, opened.data, opened.encoded)
    if not keys.target.model_fields_set:
        raise ProblemError(
            "say under [target] what counts as approved: label, at_least or at_most."
        )
    settings = {name: getattr(keys, name) for name in _PASSED_ON}
    target = Target(**keys.target.model_dump())
    return Problem(
        opened.model,
        opened.data,
        target=target,
        features=features,
        actions=actions_of(keys.actions),
        state=state_of(keys.state),
        effects=effects_of(keys.effects),
        valid=valid_of(keys.valid),
        **settings,
    )


def _check_scores(keys: ProblemFile, opened: ModelAndData) -> None:
    if opened.scores is None:
        if keys.scores_label is not None:
            raise ProblemError("scores_label needs scores, the column that it describes.")
        return
    label = keys.scored_label
    scored = score(opened.model, opened.data[opened.inputs], label)
    if label not in scored.by_label:
        hint = "Remove it." if None in scored.by_label else suggest(label, scored.by_label)
        raise ProblemError(f"scores_label: the model has no label {label!r}. {hint}")
    if fault := mismatch(opened.model, scored, opened.scores, label):
        raise ModelError(fault)


def _wording(keys: ProblemFile) -> Wording:
    codes = {code: ReasonCode(**table.model_dump()) for code, table in keys.reasons.codes.items()}
    return Wording(labels=keys.labels, units=keys.units, levels=keys.levels, codes=codes)
