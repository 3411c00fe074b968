"""Nobody is approved on a typing mistake, and nobody ordinary is refused."""

import math

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import recourse as rc
from recourse.datasets import german_credit
from recourse.testing.toys import toy


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    count = 600
    return pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.8, count).round(),
            "age": rng.integers(18, 75, count),
            "term": rng.choice([36, 60], count),
            "loss": -rng.exponential(50, count),
            "balance": rng.normal(0, 100, count),
            "late": np.where(rng.random(count) < 0.1, np.nan, rng.poisson(1, count)),
            "insured": rng.integers(0, 2, count),
            "bonus": np.where(np.arange(count) % 200 == 199, 4, 0),
            "housing": rng.choice(["own", "rent"], count),
            "town": rng.choice([f"town {i}" for i in range(30)], count),
            "name": [f"person {i}" for i in range(count)],
        }
    )


def summary_of(people, column, cell, **settings):
    """Everybody is approved, so only a check of the cell stands in the way."""
    problem = toy(lambda rows: np.ones(len(rows)), people, ["age"], **settings)
    row = {**people.dropna().iloc[0], column: cell}
    return rc.Greedy().fit(problem).explain(row).summary.iloc[0]


@pytest.mark.parametrize(
    ("column", "cell", "said"),
    [
        ("term", -12, "term is -12"),
        ("term", 3600, "term is 3,600"),
        ("age", 4200, "age is 4,200"),
        ("income", 2.2e8, "income is 220,000,000"),
        ("loss", 30.5, "loss is 30.5"),
        ("balance", -1e6, "balance is -1,000,000"),
        ("insured", 11, "insured is 11"),
        ("income", np.nan, "income is missing"),
        ("housing", None, "housing is missing"),
        ("name", None, "name is missing"),
        ("name", "", "name is missing"),
        ("town", " ", "town is missing"),
        ("bonus", 1e6, "bonus is 1,000,000"),
        (
            "housing",
            "rnet",
            "housing is 'rnet', which is not one of its levels. Did you mean 'rent'",
        ),
    ],
)
def test_a_mistake_makes_the_row_invalid(people, column, cell, said):
    line = summary_of(people, column, cell)
    assert line["status"] == "invalid"
    assert line["message"].startswith(said)


@pytest.mark.parametrize(
    ("column", "cell", "said"),
    [
        ("income", 700_000, "income is 700,000, which is unusually high."),
        ("income", 10.974, "income is 10.974, which is unusually low."),
        ("age", 104, "age is 104, which is unusually high."),
        ("age", 35.5, "age is 35.5, where the training data has whole numbers."),
        ("term", 48, "term is 48, where the training data has 36, 60."),
        ("town", "new town", "town is 'new town', a level that the training data lacks."),
        ("late", np.nan, ""),
        ("balance", -250, ""),
        ("name", "someone new", ""),
    ],
)
def test_an_odd_cell_passes_and_is_said(people, column, cell, said):
    line = summary_of(people, column, cell)
    assert line["status"] == "already_met"
    assert line["message"] == f"The target is already met. {said}".strip()


@pytest.mark.parametrize(
    ("column", "valid", "good", "bad"),
    [
        ("age", rc.Valid(low=18, high=110), 110, 111),
        ("income", rc.Valid(low=-math.inf), -5, 1e12),
        ("income", rc.Valid(missing=True), np.nan, -1),
        ("late", rc.Valid(missing=False), 1, np.nan),
        ("term", rc.Valid(levels=[36, 48, 60]), 48, 47),
        ("housing", rc.Valid(levels=["own", "free"]), "free", "rent"),
        ("housing", rc.Valid(new_levels=True), "free", None),
        ("town", rc.Valid(new_levels=False), "town 3", "new town"),
        ("name", rc.Valid(levels=["person 0"]), "person 0", "person 1"),
    ],
)
def test_the_user_states_the_valid_values(people, column, valid, good, bad):
    assert summary_of(people, column, good, valid={column: valid})["status"] == "already_met"
    assert summary_of(people, column, bad, valid={column: valid})["status"] == "invalid"


@pytest.mark.parametrize(
    ("valid", "complaint"),
    [
        ({"aeg": rc.Valid()}, "Did you mean 'age'"),
        ({"age": (0, 100)}, "must be a Valid"),
        ({"age": rc.Valid(low=9, high=1)}, "above high"),
        ({"age": rc.Valid(low="0")}, "must be numbers"),
        ({"age": rc.Valid(low=200)}, "no value within its bounds"),
        ({"term": rc.Valid(levels=["short"])}, "holds numbers"),
        ({"housing": rc.Valid(low=0)}, "holds no numbers"),
    ],
)
def test_a_bad_statement_is_refused(people, valid, complaint):
    with pytest.raises(rc.ProblemError, match=complaint):
        summary_of(people, "age", 30, valid=valid)


@pytest.mark.parametrize("count", [5, 30])
def test_numbers_that_the_model_reads_as_categories_are_levels(people, count, tmp_path):
    data = people[["age"]].assign(region=np.append(np.arange(599) % count, 90_417))
    columns = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["region"]))
    model = make_pipeline(columns, LinearRegression()).fit(data, np.ones(len(data)))
    agent = rc.CGAN(steps=1).fit(toy(model, data, ["age"], at_least=0))
    agent.save(tmp_path / "agent.rc")
    assert b"90417" not in (tmp_path / "agent.rc").read_bytes()
    for method in (agent, rc.load(tmp_path / "agent.rc", model)):
        summary = method.explain(pd.DataFrame({"age": 30, "region": [90_417, 33]})).summary
        assert summary["message"][0] == "The target is already met."
        assert "region is 33" in summary["message"][1]
        assert summary["status"][1] == ("invalid" if count == 5 else "already_met")


def test_a_range_in_a_letter_ends_at_a_stated_limit(people):
    data = people[["age", "term"]]
    model = LinearRegression().fit(data, data["age"])
    problem = toy(model, data, ["age"], at_least=49.5, valid={"age": rc.Valid(high=110)})
    decisions = rc.Desk(rc.Greedy().fit(problem), top=0).decide({"age": 30, "term": 36})
    assert decisions.entries(ranges=True)[0]["plans"][0]["steps"][0]["range"] == [50, 110]
    assert rc.verify(problem, decisions.records())["ok"].all()


def test_describe_shows_the_valid_values(people):
    text = toy(lambda rows: rows["age"] * 1.0, people, ["age"]).describe()
    assert "  term: from 0 to 180\n" in text
    assert "  housing: one of own, rent\n" in text
    assert "  town: any level\n" in text
    assert ", or missing\n  insured: one of 0, 1\n" in text


@pytest.mark.parametrize("seed", range(5))
def test_real_rows_are_valid_on_data_that_has_not_seen_them(seed):
    rows = german_credit()[0].select_dtypes("number").sample(frac=1, random_state=seed)
    problem = toy(lambda x: np.ones(len(x)), rows[:300], ["age"])
    statuses = rc.Greedy().fit(problem).explain(rows[300:]).summary["status"]
    assert (statuses == "already_met").all()


def test_a_value_that_may_be_advised_is_valid(people):
    features = {"age": rc.Numeric(bounds=(-10, 5_000))}
    problem = toy(lambda rows: rows["age"] / 4_000, people, features)
    after = rc.explain(problem, people[:3]).counterfactuals
    assert list(rc.explain(problem, after).summary["status"]) == ["already_met"] * 3
