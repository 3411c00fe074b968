"""The shapes of requests and answers. An applicant's is drawn from the problem."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Union

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    create_model,
    model_validator,
)

from ...lending.desk import Desk
from ...problem.profile import Profile
from ..tables.applicants import holds_flags
from .batcher import MOST_APPLICANTS
from .form import Form, FormField, describe

MOST_PLANS = 5
_MOST_TRIES = 10_000
_Text = Annotated[str, Field(max_length=1_000)]
_Number = Annotated[float, Field(allow_inf_nan=False)]
Value = str | bool | int | float


class Reason(BaseModel):
    code: str
    text: str
    shortfall: float = Field(description="Against the reference group: points, or mostly log-odds")
    can_change: bool = Field(description="False if no allowed change to it was found to help")


class Step(BaseModel):
    feature: str
    before: Value
    after: Value
    text: str
    range: list[float | None] = Field([], description="Checked to hold; null is no limit")
    own_change: float = Field(0, description="Given if an effect makes up the rest of the change")


class Plan(BaseModel):
    cost: float
    score: float
    steps: list[Step]
    follows: list[str] = Field(description="What effects and derived columns then do")


class Decision(BaseModel):
    id: str | int | None
    status: Literal["already_met", "optimal", "found", "impossible", "not_found", "invalid"]
    score: float | None
    message: str
    reasons: list[Reason]
    plans: list[Plan]


class Change(BaseModel):
    column: Value
    before: Value | None
    after: Value


class ActionStep(BaseModel):
    action: Value
    amount: Value | None
    text: str
    feature: Value | None = Field(description="With before and after, if the step is a feature's")
    before: Value | None
    after: Value | None
    cost: float
    months: float
    chance: float = Field(description="That the action works")
    works: bool = Field(description="Whether it works on this path")
    otherwise: str | None = Field(description="What to do after its other outcome, if it has one")
    otherwise_action: Value | None = Field(description="That action's name, if it is an action")
    changes: list[Change]


class OutlineStep(BaseModel):
    text: str
    notes: list[str] = Field(description="Its chance, and what to do after a setback")


class ActionPlan(BaseModel):
    """The likeliest path to approval."""

    cost: float
    score: float
    chance: float = Field(description="Of approval, if the advice is followed through setbacks")
    chance_error: float = Field(description="A bound on its standard error; 0 if it is exact")
    expected_cost: float
    months: float
    path_chance: float = Field(description="That all goes as in these steps")
    steps: list[ActionStep]
    follows: list[str] = Field(description="Where the model's columns end up")
    outlook: list[str] = Field(description="The chance and the duration, as a letter gives them")
    outline: list[OutlineStep] = Field(description="The steps, as a letter gives them")


class ActionDecision(Decision):
    plans: list[ActionPlan]  # type: ignore[assignment]


class NextStep(BaseModel):
    id: str | int | None
    status: Literal["next_step", "already_met", "stop", "invalid"]
    score: float | None
    action: Value | None
    amount: Value | None
    text: str
    message: str


class Refusal(BaseModel):
    detail: str


class Pasted(BaseModel):
    text: str = Field(max_length=200_000, description="A header and one line, or a JSON object")


@dataclass(frozen=True)
class Shapes:
    form: Form
    applicant: Any
    single: Any
    batch: Any
    under_way: Any


def shapes_for(desk: Desk) -> Shapes:
    form = describe(desk)
    profiles = desk.problem.spec.profiles
    own = {str(name) for feature in desk.problem.space.features for name in feature.columns}
    cells: dict[str, Any] = {
        f"column_{j}": (_type(field, profile), _description(field, is_feature=field.name in own))
        for j, (field, profile) in enumerate(zip(form.fields, profiles, strict=True))
    }

    def spelled_out(given: Any) -> Any:
        """Other keys are dropped, so a state in another spelling would take its default."""
        if isinstance(given, dict):
            desk.problem.schema.absent_states(given)
        return given

    checks: dict[str, Any] = {"states": model_validator(mode="before")(spelled_out)}
    applicant = create_model(
        "Applicant", __config__=ConfigDict(strict=True), __validators__=checks, **cells
    )
    feature: Any = Literal[tuple(item.name for item in (*form.features, *form.actions))]
    settings: dict[str, Any] = {
        "n_plans": (int, Field(1, ge=1, le=MOST_PLANS, strict=False)),
        "freeze": (list[feature], Field([], description="Features and actions that are ruled out")),
        "ranges": (bool, Field(False, description="Also check how far each amount may go")),
    }
    closed = ConfigDict(extra="forbid", strict=True)
    label: Any = (_Text | int | None, Field(None, description="Comes back with the answer"))
    # Anything is taken, so that a bad applicant is answered as invalid and the rest go on.
    either: Any = Union[applicant, JsonValue]  # noqa: UP007
    anyone = Annotated[either, Field(union_mode="left_to_right")]
    many: Any = (list[anyone], Field(max_length=MOST_APPLICANTS))
    counts = dict[feature, Annotated[int, Field(ge=0, le=_MOST_TRIES)]]
    original: Any = (applicant | None, Field(None, description="Before any action, for old()"))
    under_way = create_model(
        "UnderWay",
        __config__=closed,
        applicant=(applicant, Field(description="As they are now")),
        id=label,
        taken=(counts, Field({}, description="How often each action has been tried")),
        original=original,
        freeze=settings["freeze"],
    )
    return Shapes(
        form=form,
        applicant=applicant,
        single=create_model(
            "Single", __config__=closed, applicant=(applicant, ...), id=label, **settings
        ),
        batch=create_model("Batch", __config__=closed, applicants=many, **settings),
        under_way=under_way,
    )


def _type(field: FormField, profile: Profile) -> Any:
    """Only a cell's form is checked here. Its value is judged by the library, as everywhere."""
    if field.kind != "number":
        return str | bool | int | _Number | None
    flags = field.levels == [False, True] or holds_flags(profile)
    number = _Number | bool | None if flags else _Number | None
    return Annotated[number, BeforeValidator(_unquoted)]


def _unquoted(cell: Any) -> Any:
    """Many programs send an amount as text, such as "1200.50", to keep its digits."""
    if isinstance(cell, str):
        with suppress(ValueError):
            return float(cell)
    return cell


def _description(field: FormField, *, is_feature: bool) -> Any:
    """A feature has no plan from a level that it does not know, so clients are shown them all."""
    closed = is_feature and field.kind == "level"
    return Field(
        default=... if field.default is None else field.default,
        alias=field.name,
        title=field.label,
        examples=[field.example],
        json_schema_extra={"enum": [*field.levels, None]} if closed else None,
    )
