import operator
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recourse as rc
from recourse.problem.arguments import spellings
from recourse.problem.parser import Parser, Text
from recourse.testing.loans import SAVINGS
from recourse.testing.toys import grid, toy

DATA = grid(a=range(-2, 4), b=[0, 1, 3], savings=SAVINGS, flag=[False, True], own=[0, 1])
DATA["odd name/1"] = DATA["class"] = DATA["a"] * 2
DATA["term"] = pd.Categorical(np.where(DATA["flag"], 60, 36))
FEATURES = {"a": rc.Numeric(), "savings": rc.Ordinal(SAVINGS), "home": rc.OneHot(["own"])}


def problem_with(*rules, **more):
    more["valid"] = {"b": rc.Valid(missing=True)}
    return toy(lambda x: x["a"] * 1.0, DATA, FEATURES, rules=rules, independent=["a"], **more)


@cache
def plain_problem():
    return problem_with()


def holds(rule):
    problem = plain_problem()
    names = spellings([*DATA, "home"])
    parsed = Parser(Text("rules", rule), problem.schema, problem.space.features, names).rule()
    with np.errstate(all="ignore"):
        return parsed.violation(problem.schema.encode(DATA)[0]) == 0


@pytest.mark.parametrize(
    ("rule", "truth"),
    [
        ("a <= 2 * b - 1", lambda r: r.a <= 2 * r.b - 1),
        ("-1 < a < b", lambda r: -1 < r.a < r.b),
        ("a * 0.1 + 0.2 <= 0.3", lambda r: r.a <= 1),
        ("a / b >= 1", lambda r: r.b != 0 and r.a >= r.b),
        ("`odd name/1` != class - a + 1", lambda r: r.a != 1),
        ("if savings == 'none' then a >= 1", lambda r: r.savings != "none" or r.a >= 1),
        ('if savings >= "some" then b > 0', lambda r: r.savings in SAVINGS[:2] or r.b > 0),
        ("'little' < savings", lambda r: r.savings in SAVINGS[2:]),
        ("savings not in ['none', 'some']", lambda r: r.savings in ("little", "plenty")),
        ("if flag and not a > 0 then b in (0, 3)", lambda r: not r.flag or r.a > 0 or r.b != 1),
        ("flag == true or a == 1", lambda r: r.flag or r.a == 1),
        ("term >= 20 * a", lambda r: r.term >= 20 * r.a),
        ("if home == 'other' then a < 0", lambda r: r.own or r.a < 0),
    ],
)
def test_a_rule_means_what_it_says(rule, truth):
    assert list(holds(rule)) == [bool(truth(row)) for row in DATA.itertuples()]


SIGNS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne}
SIGNS |= {">": operator.gt, ">=": operator.ge}
SMALL = st.integers(-3, 3)
TESTS = st.recursive(
    st.builds(
        lambda i, j, k, sign: (
            f"{i} * a + {j} * b {sign} {k}",
            SIGNS[sign](i * DATA["a"] + j * DATA["b"], k),
        ),
        SMALL,
        SMALL,
        SMALL,
        st.sampled_from(list(SIGNS)),
    ),
    lambda inner: st.one_of(
        st.builds(lambda p: (f"not ({p[0]})", ~p[1]), inner),
        st.builds(lambda p, q: (f"({p[0]}) and ({q[0]})", p[1] & q[1]), inner, inner),
        st.builds(lambda p, q: (f"({p[0]}) or ({q[0]})", p[1] | q[1]), inner, inner),
    ),
    max_leaves=4,
)


@given(TESTS, TESTS)
def test_random_rules_agree_with_pandas(premise, result):
    assert list(holds(f"if {premise[0]} then {result[0]}")) == list(~premise[1] | result[1])


WORDS = (
    "a b savings home flag 'none' 'x' 1 1e999 if then and or not in ( ) [ ] , + - * / < <= == ` ="
)


@settings(max_examples=400)
@given(st.text(max_size=30) | st.lists(st.sampled_from(WORDS.split()), max_size=9).map(" ".join))
@pytest.mark.long
def test_any_text_is_a_rule_or_a_clear_error(text):
    try:
        outcome = problem_with(text).describe() if text.strip() else problem_with(text)
    except rc.ProblemError as error:
        outcome = str(error)
    assert outcome.startswith("rules") or f"Rule: {text}" in outcome


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("a = 1", "write =="),
        ("a + 1", "needs a comparison"),
        ("if a > 1", "without a then"),
        ("__import__('os').system('x') > 0", "rules"),
        ("savings == 'plenti'", "Did you mean 'plenty'"),
        ("savings > 1", "as a number"),
        ("a == 'none'", "holds numbers"),
        ("(" * 190 + "a" + ")" * 190 + " > 1 + * 2", "190 nested brackets, past the limit"),
        ("a + " * 1_000 + "a > 1", "longer than the limit"),
    ],
    ids=range(9),
)
def test_a_bad_rule_is_refused(rule, complaint):
    with pytest.raises(rc.ProblemError, match=complaint):
        problem_with(rule)


def test_a_rule_that_reads_a_missing_or_special_cell_is_not_approached():
    method = rc.Greedy().fit(problem_with("a <= b", special=[-9]))
    rows = DATA.iloc[[0, 0, 0]].assign(b=[0, -9, np.nan])
    assert list(method.explain(rows).summary["status"]) == ["not_found"] * 3
    rising = rc.Greedy().fit(problem_with("a >= b", special=[-9]))
    assert list(rising.explain(rows).summary["status"]) == ["found"] * 3
