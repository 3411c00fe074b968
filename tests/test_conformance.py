"""Every method is listed here, and so runs every check of `recourse.testing`."""

import random
import re
from functools import cache
from pathlib import Path
from unittest import SkipTest

import numpy as np
import pytest

import recourse as rc
from helpers import Nothing, quick_pdqn, quick_ppo
from recourse.solvers.linear.method import LinearSearch
from recourse.testing import CHECKS, Subject, check_method


def from_the_docs():
    page = (Path(__file__).parent.parent / "docs/extending.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    return names["OneChange"]()


METHODS = {
    "greedy": rc.Greedy,
    "stand-in": lambda: rc.Greedy(stand_in=True, train_calls=2_000),
    "policy": lambda: rc.Policy(lambda seen, masks: seen[:, -masks.shape[1] :]),
    "hybrid": lambda: rc.Policy(lambda _, m: (m * 1.0, np.ones(m.shape)), actions="hybrid"),
    "ppo": quick_ppo,
    "pdqn": quick_pdqn,
    "auto": rc.Auto,
    "mip": rc.MIP,
    "treesearch": rc.TreeSearch,
    "linearsearch": LinearSearch,
    "prototype": rc.Prototype,
    "autoencoder": lambda: rc.Prototype(encoder="autoencoder"),
    "cgan": lambda: rc.CGAN(steps=3),
    "csvae": lambda: rc.CSVAE(steps=3),
    "bayesopt": rc.BayesOpt,
    "dace": lambda: rc.DACE(lof_weight=0, stretch=1.1, max_nodes=1),
    "example": from_the_docs,
}


def checks(*names):
    """Select checks by their names, with or without the case in brackets, or by the case alone."""
    selected = set()
    for name in names:
        own = {c for c in CHECKS if name in (c, c.partition("[")[0]) or c.endswith(f"[{name}]")}
        assert own, f"There is no check {name!r}."
        selected |= own
    return selected


ON_BLACK_BOXES = checks(
    "black box",
    "logit as a black box",
    "xgboost as a black box",
    "a_degree_cannot_be_handed_back",
    "a_derived_column_is_recomputed",
    "a_function_that_returns_only_labels",
    "a_margin_binds_plans_but_not_applicants",
    "a_narrow_band_is_not_stepped_over",
    "a_rule_between_two_changeable_columns",
    "a_rule_of_equality_is_met_exactly",
    "a_typing_mistake_is_invalid_and_an_extreme_is_answered",
    "a_value_outside_its_bounds_may_stay",
    "age_follows_tenure",
    "dtypes_reach_the_model_and_come_back",
    "dummies_are_one_feature",
    "every_status_is_exported",
    "missing_cells_and_codes_are_left_alone",
    "nothing_is_advised_to_become_a_code",
    "one_hopeless_row_does_not_stop_the_rest",
    "steps_keep_the_rules_on_the_way",
    "the_most_helpful_column_is_immutable",
    "two_changes_that_work_only_together",
    "two_routes_give_two_plans",
    "weights_steer_the_advice",
)
ON_LINEAR_MODELS = checks(
    "logit",
    "a_fixed_threshold_classifier_keeps_its_threshold",
    "an_upper_cut_off_on_default",
    "each_row_aims_at_the_stated_target",
    "global_random_state_and_inputs_are_left_alone",
    "many_rows_with_an_id_column",
    "the_real_model_is_called_once_for_a_batch",
)
ON_TREES = checks(
    "forest",
    "xgboost",
    "a_pipeline_is_taken_whole",
    "a_single_stump",
    "native_categories_in_any_order",
    "xgboost_approves_the_plan",
)
ON_NETWORKS = checks("mlp")
ON_TREES_WITH_A_RULE_OVER_TWO_FEATURES = checks("forest") - checks("no_bound_or_proof_is_false")
ON_ACTIONS = checks(
    "a_path_is_legal_and_ends_in_approval",
    "a_row_gets_the_same_advice_in_any_batch",
    "bad_rows_and_no_rows_with_actions",
    "freeze_and_bounds_bind_every_branch",
    "no_claim_about_the_expected_cost_is_false",
    "the_chance_and_cost_are_those_of_following_act",
)
PLAN_OVER_TIME = ("greedy", "stand-in", "policy", "hybrid", "ppo", "pdqn", "auto")

# The checks that each method must refuse, by the words that say why. It must pass all others.
NO_COPY = {"needs an exact copy": ON_BLACK_BOXES}
REFUSALS = {
    "mip": NO_COPY,
    "dace": NO_COPY,
    "treesearch": {
        **NO_COPY,
        "needs trees": ON_LINEAR_MODELS | ON_NETWORKS,
        "one changeable feature": ON_TREES_WITH_A_RULE_OVER_TWO_FEATURES,
    },
    "linearsearch": {**NO_COPY, "needs a linear model": ON_TREES | ON_NETWORKS},
}
ON_FORESTS = ("ppo", "treesearch")


@cache
def subject_of(name):
    return Subject(METHODS[name]())


def cases():
    """The search runs every check in the quick tests. Any other method runs one family's there."""
    for name in METHODS:
        quick = CHECKS if name == "greedy" else checks("forest" if name in ON_FORESTS else "logit")
        quick = {*quick, "no_claim_about_the_expected_cost_is_false"}
        for check in CHECKS:
            yield pytest.param(name, check, marks=() if check in quick else pytest.mark.long)


@pytest.mark.parametrize(("name", "check"), list(cases()))
def test_conformance(name, check):
    subject = subject_of(name)
    expected = [words for words, refused in REFUSALS.get(name, {}).items() if check in refused]
    if check in ON_ACTIONS and name not in PLAN_OVER_TIME:
        expected = ["cannot plan actions over time"]
    if expected:
        with pytest.raises(SkipTest, match=f"^refused: .*{expected[0]}"):
            CHECKS[check](subject)
        return
    try:
        CHECKS[check](subject)
    except SkipTest as refusal:  # which pytest would count as a skip
        pytest.fail(str(refusal))


def only(*names):
    return [name for name in CHECKS if not name.startswith(names)]


class Boastful(Nothing):
    def propose(self, query):
        return rc.Findings(super().propose(query), np.full(len(query), np.inf))


class Moody(rc.Greedy):
    def propose(self, query):
        random.random()
        plans = super().propose(query)
        return plans if len(query) > 1 else plans[:0]


class Fickle(rc.Greedy):
    def act(self, rows, taken=None, **settings):
        return super().act(rows, taken, **settings | {"freeze": ["dispute"]})


class Mute(Nothing):
    def prepare(self, problem):
        raise rc.ProblemError("No.")


class Picky(Nothing):
    def prepare(self, problem):
        raise rc.ProblemError("No, because the search is greedy. Use Greedy.")


@pytest.mark.parametrize(
    ("method", "check", "words"),
    [
        (Boastful(), "no_bound_or_proof_is_false[logit]", "impossible"),
        (Moody(), "global_random_state", "states"),
        (Moody(), "a_row_gets_the_same_plan_alone_and_in_any_batch[logit]", "shape mismatch"),
        (
            rc.Greedy(beam=1, tighten=False),
            "no_change_can_be_dropped_or_shortened[logit]",
            "accepted",
        ),
        (Fickle(), "the_chance_and_cost_are_those_of_following_act[actions on logit]", "chance"),
        (Mute(), "a_single_stump", "must say 'Use"),
        (Picky(), "a_single_stump", "No check ran"),
    ],
)
def test_a_faulty_method_is_caught(method, check, words):
    with pytest.raises(AssertionError, match=words):
        check_method(method, skip=only(check))


def test_the_outcome_of_each_check_is_returned():
    outcomes = check_method(rc.TreeSearch(), skip=only("a_single_stump", "age_follows"))
    assert outcomes["a_single_stump"] == "passed"
    assert outcomes["age_follows_tenure"].startswith("refused")
    with pytest.raises(rc.SettingError, match="a_single_stump"):
        check_method(rc.Greedy(), skip="a_single_stomp")
