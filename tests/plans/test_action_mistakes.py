"""Calls that would give wrong advice on a problem with actions are refused."""

import pytest
from careers import ACTIONS, ANN, ANN_OPTIMUM, career

import recourse as rc


@pytest.mark.parametrize("other", [{"actions": {"repay": ACTIONS["repay"]}}, {"horizon": 2}])
def test_a_start_that_was_fitted_to_other_actions_is_refused(other):
    start = rc.Greedy().fit(career(**other))
    with pytest.raises(rc.SettingError, match="other actions or another horizon"):
        rc.Auto(start=start).fit(career())


def test_a_start_that_was_fitted_to_the_same_actions_is_used():
    start = rc.Greedy().fit(career())
    plans = rc.Auto(start=start, max_states=1).fit(career()).explain(ANN)
    assert plans.summary["expected_cost"].item() == pytest.approx(ANN_OPTIMUM)


@pytest.mark.parametrize("limit", [{"freeze": ["income"]}, {"bounds": {"income": (0, 45)}}])
def test_a_limit_on_a_name_of_both_an_action_and_a_column_is_refused(limit):
    problem = career(actions=ACTIONS | {"income": ACTIONS["course"]})
    with pytest.raises(rc.SettingError, match="both an action and a column"):
        rc.explain(problem, ANN, **limit)


@pytest.mark.parametrize("call", ["explain", "act"])
def test_a_state_in_another_spelling_does_not_take_its_default(call):
    method = rc.Greedy().fit(career())
    with pytest.raises(rc.DataError, match="'Cash ' looks like the state 'cash'"):
        getattr(method, call)(ANN.assign(**{"Cash ": 0}))
