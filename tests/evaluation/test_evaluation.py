import csv
import html
import io
import json
import pickle
import signal
import threading
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import recourse as rc
from recourse.evaluation.bootstrap import Bootstrap
from recourse.testing.loans import (
    denied_loans,
    loan_model,
    loan_problem,
    loan_score,
    loans,
)
from recourse.testing.toys import grid, toy

CORE = {"metrics": [], "singles": 0}
ROW = {
    "a": 2, "b": 1.0, "level": "low", "kind": "x", "own": 0, "rent": 1, "age": 30, "ratio": 2.0,
    "gappy": -9, "fixed": 0.1, "city": "new", "sex": "f",
}  # fmt: skip


@pytest.fixture(scope="module")
def strict():
    """Any row passes once `a` is 4 or more."""
    data = grid(
        a=range(11), b=[1.0, 2.5], level=["low", "mid", "high"], kind=list("xyz"), own=[0, 1]
    )
    data = data.assign(rent=1 - data["own"], age=20 + data["a"], ratio=data["a"] / data["b"])
    data = data.assign(gappy=data["a"], fixed=data["b"], city=data["kind"], sex="m")[list(ROW)]
    features = {
        "a": rc.Numeric(direction="up", bounds=(0, 10), step=2, max_change=6, scale=2),
        "b": rc.Numeric(bounds=(0, 5), step=0.5, scale=1),
        "level": rc.Ordinal(["low", "mid", "high"], weight=3),
        "kind": rc.Categorical(transitions={"x": ["y"]}),
        "home": rc.OneHot(["own", "rent"]),
        "age": rc.Numeric(bounds=(0, 99), scale=1),
        "gappy": rc.Numeric(special=[-9]),
    }
    links = {"derived": {"ratio": "a / b"}, "effects": {"level": {"age": 2}}, "rules": ["b <= 3"]}
    links["valid"] = dict.fromkeys(["city", "sex"], rc.Valid(new_levels=True))
    links["independent"] = ["age", "gappy", "fixed"]
    return toy(lambda x: x["a"] / 4, data, features, max_changes=3, protected=["sex"], **links)


FOUR = {"a": 4, "ratio": 4}


@pytest.mark.parametrize(
    ("answer", "violation", "cost", "changes"),
    [
        (FOUR, "", 1.1, 1),
        (FOUR | {"fixed": 0.1 + 2e-17, "ratio": 4.0000001}, "", 1.1, 1),
        (FOUR | {"fixed": float(np.float32(0.1)), "a": 4 + 1e-10}, "", 1.1, 1),
        (FOUR | {"age": 10**400}, "bad value", np.nan, 2),
        (FOUR | {"level": "high", "age": 34}, "", 7.2, 2),
        (FOUR | {"level": "mid", "age": 35}, "", 7.3, 3),
        (FOUR | {"own": 1, "rent": 0, "kind": "y"}, "", 3.3, 3),
        (FOUR | {"fixed": 0.1001}, "immutable", np.nan, 2),
        (FOUR | {"city": "newer"}, "immutable", np.nan, 2),
        (FOUR | {"sex": "m"}, "immutable", np.nan, 2),
        (FOUR | {"gappy": 3}, "bad value", np.nan, 2),
        (FOUR | {"kind": None}, "bad value", np.nan, 2),
        (FOUR | {"kind": "w"}, "bad value", np.nan, 2),
        (FOUR | {"own": 1}, "bad value", np.nan, 2),
        (FOUR | {"age": "old"}, "bad value", np.nan, 2),
        (FOUR | {"age": np.inf}, "bad value", np.nan, 2),
        ({"a": 0, "ratio": 0}, "direction", 1.1, 1),
        (FOUR | {"age": 100}, "bounds", 71.2, 2),
        ({"a": 10, "ratio": 10}, "max_change", 4.1, 1),
        ({"a": 5, "ratio": 5}, "step", 1.6, 1),
        ({"a": 4, "b": 1.25, "ratio": 3.2}, "step", 1.45, 2),
        (FOUR | {"kind": "z"}, "level", 2.2, 2),
        (FOUR | {"own": 1, "rent": 0, "kind": "y", "age": 31}, "max_changes", 4.4, 4),
        ({"a": 4}, "derived", 1.1, 1),
        ({"a": 4, "b": 0}, "derived", 2.2, 2),
        ({"a": 4, "b": 4, "ratio": 1}, "rule", 4.2, 2),
    ],
)
def test_each_kind_of_violation_is_named(strict, answer, violation, cost, changes):
    report = rc.evaluate(
        strict, {"m": pd.DataFrame([ROW | answer], dtype=object)}, pd.DataFrame([ROW]), **CORE
    )
    line = report.rows.iloc[0]
    assert (line["violation"], line["valid"], line["changes"]) == (
        violation,
        not violation,
        changes,
    )
    assert line["cost"] == pytest.approx(cost, nan_ok=True)
    assert (
        report.violations.loc["m"].sum() == report.table.loc["m", "violations"] == bool(violation)
    )


@pytest.mark.parametrize(("step", "valid"), [(None, 1), (1e-4, 1), (0.1, 0), (1, 0)])
def test_a_step_that_only_stands_in_for_real_numbers_binds_nobody(step, valid):
    problem = toy(lambda x: x["a"], grid(a=[0.5, 9.5]), {"a": rc.Numeric(step=step)})
    report = rc.evaluate(problem, {"m": grid(a=[1.234567])}, grid(a=[0.5]), **CORE)
    assert report.table.loc["m", "validity"] == valid


@pytest.mark.parametrize("single", [False, True])
def test_our_own_plans_are_valid_at_the_cost_that_they_state(single):
    links = {"effects": {"savings": {"age": 1, "income": 0.3}, "income": {"debt": 10}}}
    data = loans()[0].astype({"income": np.float32 if single else float})
    usual = loan_problem("forest")
    settings = {"target": usual.target, "features": rc.testing.loans.loan_features(), **links}
    problem = rc.Problem(usual.model, data, cost="percentile", rules=["late <= age"], **settings)
    plans = rc.Greedy().fit(problem).explain(data[:200])
    lines = rc.evaluate(problem, {"m": plans}, data[:200], **CORE).rows
    summary = plans.summary.loc[lines.index]
    assert lines["valid"].equals(summary["status"] == "found")
    np.testing.assert_allclose(lines[["cost", "changes"]], summary[["cost", "n_changes"]], 1e-6)


LINE = toy(
    lambda x: x["a"] / 10,
    grid(a=range(21), b=[0, 1]),
    {"a": rc.Numeric(scale=1), "b": rc.Numeric()},
    change_cost=0,
)
ROWS = pd.DataFrame({"a": [0, 9, 15, 5, "?"], "b": 0}, list("vwxyz"))


def to(value):
    return lambda rows: rows.assign(a=value)


def test_skipping_hard_rows_cannot_win():
    methods = {"all": to(10), "easy": lambda r: to(11)(r.loc[["w"]]), "short": to(9)}
    report = rc.evaluate(LINE, methods, ROWS, **CORE)
    figures = report.table[["validity", "answered", "proximity", "sparsity"]]
    np.testing.assert_allclose(
        figures, [[1, 1, 16 / 3, 1], [1 / 3, 1 / 3, 2, 1], [0, 1, np.nan, np.nan]]
    )
    pair = report.pairwise.loc["easy", "all"]
    assert pair[["rows", "cost_ratio", "cheaper", "dearer"]].tolist() == [1, 2, 0, 1]
    assert list(report.rows.index[:3]) == ["v", "w", "y"]
    assert "1 already meet the target and 1 cannot be scored" in report.notes[0]


CLEAN = grid(a=[0, 15, 5, 9], b=[0])
BY_PLACE = grid(a=[10, 15, np.nan, 12], b=[0]).assign(b=[0, 0, np.nan, 0])
GREEDY = rc.Greedy().fit(LINE)


@pytest.mark.parametrize(
    ("rows", "method", "costs"),
    [
        (CLEAN, BY_PLACE[::-1], [10, np.nan, 3]),
        (CLEAN, BY_PLACE.to_numpy(), [10, np.nan, 3]),
        (CLEAN, pl.from_pandas(BY_PLACE), [10, np.nan, 3]),
        (CLEAN.set_axis([7] * 4), BY_PLACE.set_axis([7] * 4), [10, np.nan, 3]),
        (CLEAN.set_axis([7] * 4), lambda rows: to(10)(rows[1:]), [np.nan, 5, 1]),
        (CLEAN.set_axis([7] * 4), GREEDY.explain(CLEAN), [10, 5, 1]),
        (CLEAN.set_axis([7] * 4), GREEDY, [10, 5, 1]),
        (CLEAN, lambda rows: GREEDY.explain(rows[::-1]), [10, 5, 1]),
        (CLEAN, lambda rows: pd.DataFrame(), [np.nan] * 3),
        (CLEAN.to_numpy(), lambda rows: np.maximum(rows, [10, 0]), [10, 5, 1]),
        (CLEAN.to_numpy(), GREEDY, [10, 5, 1]),
        (pl.from_pandas(CLEAN), lambda rows: rows.with_columns(a=10), [10, 5, 1]),
        (pl.from_pandas(CLEAN), lambda rows: GREEDY.explain(rows).counterfactuals, [10, 5, 1]),
    ],
)
def test_answers_are_matched_to_rows(rows, method, costs):
    report = rc.evaluate(LINE, {"m": method}, rows, metrics=[], singles=1)
    assert report.table.loc["m", "message"] == ""
    np.testing.assert_array_equal(report.rows["cost"], costs)


def spoiler(rows):
    rows["a"] = 10
    raise SystemExit("gone")


def stubborn(rows):
    try:
        time.sleep(60)
    except Exception:
        time.sleep(60)


@pytest.mark.parametrize(
    ("method", "status", "words"),
    [
        (spoiler, "crashed", "SystemExit: gone"),
        (lambda rows: None, "crashed", "not NoneType"),
        (lambda rows: rows[["a"]], "crashed", "lack the column 'b'"),
        (lambda rows: rows.set_axis([50, 51, 52]), "crashed", "index label 50"),
        (lambda rows: rows.reset_index(drop=True), "crashed", "Keep the rows' index"),
        (np.zeros((2, 2)), "crashed", "2 answers for 4 rows"),
        (rc.TreeSearch(), "crashed", "ProblemError"),
        (stubborn, "overran", "after 0.5 s"),
    ],
)
def test_a_failing_method_is_recorded_and_the_rest_go_on(method, status, words):
    rows, handler = CLEAN.copy(), signal.getsignal(signal.SIGALRM)
    limit = 0.5 if status == "overran" else None
    table = rc.evaluate(
        LINE, {"bad": method, "good": to(10)(CLEAN)}, rows, time_limit=limit, **CORE
    ).table
    assert table[["status", "validity"]].to_numpy().tolist() == [[status, 0], ["ok", 1]]
    assert words in table.loc["bad", "message"]
    assert rows.equals(CLEAN)
    assert signal.getsignal(signal.SIGALRM) is handler


def test_off_the_main_thread_an_overrun_is_seen_afterwards():
    found, slow = [], {"m": lambda rows: time.sleep(0.05) or rows}
    thread = threading.Thread(
        target=lambda: found.append(rc.evaluate(LINE, slow, CLEAN, time_limit=0.01, **CORE))
    )
    thread.start()
    thread.join()
    assert found[0].table.loc["m", "status"] == "overran"


class Seeded:
    seed = 0

    def fit(self, problem):
        self.value = 10 + 3 * self.seed

    def explain(self, rows):
        return to(self.value)(rows)


def test_seeds_refit_and_widen_the_intervals():
    methods = {"fitted": Seeded(), "called": lambda rows, seed=0: to(10 + 3 * seed)(rows)}
    rows = grid(a=[8, 9] * 50, b=[0])
    one, many = (rc.evaluate(LINE, methods, rows, seeds=seeds, **CORE) for seeds in (None, 3))
    assert (list(one.table["proximity"]), list(many.table["proximity"])) == ([1.5] * 2, [4.5] * 2)
    assert (one.intervals["proximity"].diff(axis=1)["high"] < 0.3).all()
    assert (many.intervals["proximity"].diff(axis=1)["high"] > 4).all()
    assert not hasattr(methods["fitted"], "value")


@pytest.mark.parametrize("count", [400, 20_000])
def test_intervals_match_the_standard_error(count):
    values = np.random.default_rng(0).exponential(size=(1, count))
    mean, low, high = Bootstrap(count).mean(values)
    assert (mean - low, high - mean) == pytest.approx([1.96 * stats.sem(values[0])] * 2, 0.15)


def test_tightening_shortens_valid_answers_and_mends_none():
    methods = {"long": lambda rows: rows.assign(a=[20, 9, 13], b=1)}
    lines = rc.evaluate(LINE, methods, CLEAN, tighten=True, **CORE).rows
    assert list(lines["valid"]) == [True, False, True]
    assert lines.loc[lines["valid"], ["cost", "changes"]].to_numpy().tolist() == [[10, 1], [1, 1]]


class Scattershot(rc.Method):
    def propose(self, query):
        row, values = np.repeat(np.arange(len(query)), 3), np.repeat(query.start, 3, axis=0)
        values[:, 0] = np.tile([10, 9.5, 1], len(query))  # valid, off the grid, and denied
        return rc.Proposals(row, values)


def test_work_is_counted_for_ours_and_for_outsiders():
    problem = loan_problem()
    model, rows = problem.model, denied_loans(problem.model)
    held = dict(vars(model))

    def outsider(rows):
        pickle.dumps(model)
        return rows[(model.predict(rows) == "good") | (loan_score(model, rows[:30]).min() > 1)]

    methods = {"ours": rc.Greedy(), "outsider": outsider, "unseen": lambda rows: rows}
    table = rc.evaluate(problem, methods, rows, metrics=[], singles=3).table
    assert table["model_calls"].tolist() == pytest.approx([1, 2, np.nan], nan_ok=True)
    assert table["model_rows"][:2].tolist() == pytest.approx(
        [1 + table["sparsity"].iloc[0] * table["validity"].iloc[0], 1.5]
    )
    assert table.loc["ours", "copy_rows"] > 20 > table.loc["outsider", "copy_rows"] == 0
    assert vars(model) == held
    assert rc.evaluate(LINE, {"m": Scattershot()}, CLEAN, **CORE).table.loc["m", "discarded"] == 6


def test_latency_and_payback_on_a_known_clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    class Timed:
        def __init__(self, fit, row):
            self.fit_time, self.row_time = fit, row

        def fit(self, problem):
            now[0] += self.fit_time

        def explain(self, rows):
            now[0] += self.row_time * len(rows)
            return rows

    methods = {"agent": Timed(100.25, 0.25), "worse": Timed(9, 2), "solver": Timed(0, 0.5)}
    table = rc.evaluate(LINE, methods, CLEAN, metrics=[]).table
    names = ["rows_per_second", "single_ms", "single_p99_ms", "fit_seconds", "payback_rows"]
    assert table.loc["agent", names].tolist() == [4, 250, 250, 100.5, 400]
    assert table.loc["worse", "payback_rows"] == np.inf


def test_diversity_counts_distinct_valid_plans():
    plans = pd.DataFrame({"a": [10, 10, 10, 9, 10], "b": [0, 0, 1, 1, 0]}, [0, 0, 0, 0, 2])
    report = rc.evaluate(LINE, {"m": plans}, CLEAN, n_plans=4, **CORE)
    np.testing.assert_array_equal(
        report.rows[["plans", "diversity"]], [[2, 0.5], [1, 0], [np.nan] * 2]
    )


def test_robustness_to_noise_and_to_retraining():
    features = {"a": rc.Numeric(scale=10, step=0.001, bounds=(0, 20))}
    problem = toy(lambda x: x["a"] / 10, grid(a=[0.5, 20]), features)
    methods, retrained = (
        {"edge": to(10), "safe": to(11)},
        [lambda x: x["a"] / 10.5, lambda x: x["a"]],
    )
    table = rc.evaluate(
        problem, methods, grid(a=[1.0] * 300), metrics=["noise"], retrained=retrained, singles=0
    ).table
    assert table["noise_validity"].tolist() == pytest.approx(stats.norm.cdf([0, 1]), abs=0.02)
    assert table["retrained_validity"].tolist() == [0.5, 1]


@pytest.fixture(scope="module")
def report():
    problem = loan_problem("forest")
    rows = denied_loans(problem.model, 20)
    extreme = rows.assign(debt=500, late=0, savings="plenty")
    methods = {"exact": rc.TreeSearch(), "=<b>_$1$|": extreme, "broken": lambda rows: rows["<i>"]}
    metrics = {"repaid": lambda before, after: before["debt"] - after["debt"], "bad": lambda *_: 1}
    return rc.evaluate(
        problem, methods, rows, metrics=metrics, retrained=loan_model("logit"), singles=2
    )


def test_the_gap_and_users_metrics(report):
    lines = report.rows[report.rows["valid"]].groupby("method")
    exact, far = lines.get_group("exact"), lines.get_group("=<b>_$1$|")
    gap = far["cost"].sum() / exact["cost"][far.index].sum() - 1
    assert report.table["gap"][:2].tolist() == pytest.approx([0, gap])
    assert far["repaid"].tolist() == list(loans(400, 1)[0]["debt"][far.index] - 500)
    assert any("bad failed for exact" in note for note in report.notes)


def test_plausibility_tells_a_typical_row_from_an_odd_one():
    rng = np.random.default_rng(0)
    a = rng.normal(rng.choice([-3, 3], 400), 0.5)
    data = pd.DataFrame(
        {"a": a, "b": a + rng.normal(0, 0.2, 400), "c": a + rng.normal(0, 0.2, 400)}
    )
    problem = toy(lambda x: x["a"], data, dict.fromkeys("abc", rc.Numeric(bounds=(-9, 9))))
    methods = {"typical": lambda rows: rows * 0 + 3, "odd": to(1.0)}
    table = rc.evaluate(problem, methods, data[:40], metrics=["plausibility"], singles=0).table
    names = ["neighbour_distance", "lof", "im1"]
    assert (3 * table.loc["typical", names] < table.loc["odd", names]).all()
    assert table.loc["typical", "im2"] < table.loc["odd", "im2"]
    scale = (data.quantile(0.95) - data.quantile(0.05)) / 3.29
    nearest = np.sort(cdist([3 / scale], data[a >= 1] / scale, "cityblock"))[0, :5]
    assert table.loc["typical", "neighbour_distance"] == pytest.approx(nearest.mean())


def test_exports_hold_the_figures_and_keep_text_as_text(report, tmp_path):
    name, cost = "=<b>_$1$|", report.table.loc["exact", "proximity"]
    page = report.to_html(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8") == page
    assert html.escape(name) in page
    assert not any(part in page for part in (name, "<i>", "http", "<script"))
    assert all(
        f"{cost:.3g}" in text
        for text in (page, report.to_markdown(), report.to_latex(), repr(report))
    )
    assert r"| =\<b\>\_\$1\$\| |" in report.to_markdown()
    assert r"=\textless{}b\textgreater{}\_\$1\$\textbar{} &" in report.to_latex()
    lines = list(csv.DictReader(io.StringIO(report.to_csv())))
    assert [line["method"] for line in lines] == ["exact", f"'{name}", "broken"]
    assert float(lines[0]["proximity_low"]) < float(lines[0]["proximity"]) == cost
    content = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert [line["proximity"] for line in content["table"]][::2] == [cost, None]
    assert len(content["rows"]) == 60
    assert report.plot().axes[1].lines[2].get_xydata().tolist() == [
        [cost, report.table["validity"].iloc[0]]
    ]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"methods": [rc.Greedy()]}, "dict by name"),
        ({"methods": {"m": rc.Greedy}}, "such as Greedy"),
        ({"rows": CLEAN[1:2]}, "No row needs a plan"),
        ({"metrics": ["gaps"]}, "Did you mean 'gap'"),
        ({"metrics": {"validity": len}}, "is taken"),
        ({"metrics": [lambda *_: 0, lambda *_: 1]}, "one name"),
        ({"seeds": []}, "seeds"),
        ({"time_limit": 0}, "time_limit"),
        ({"baseline": "n"}, "baseline"),
        ({"retrained": loan_model("logit")}, "retrained"),
    ],
)
def test_mistakes_are_refused_before_any_method_runs(settings, words):
    with pytest.raises(rc.RecourseError, match=words):
        rc.evaluate(LINE, **{"methods": {"m": pytest.fail}, "rows": CLEAN} | settings)


@pytest.mark.parametrize("answer", [{"a": 10 + 1e-11, "z": 10}, {"a": 10, "z": 10 + 1e-6}])
def test_forgiven_rounding_cannot_sway_the_model(answer):
    data, score = grid(a=[0, 20]).eval("z = a"), lambda x: 1.0 * (x.max(axis=1) > 10)
    problem = toy(score, data, ["a"], effects={"a": {"z": 1}})
    line = rc.evaluate(problem, {"m": pd.DataFrame([answer])}, data[:1], **CORE).rows.iloc[0]
    assert (line["violation"], line["approved"]) == ("", False)


@pytest.mark.parametrize("unit", [1, 10, 1_000])
def test_an_inferred_step_binds_no_real_number_in_any_unit(unit):
    problem = toy(lambda x: x["a"] / unit, grid(a=[0.50001, 9.50001]) * unit, ["a"])
    report = rc.evaluate(problem, {"m": grid(a=[1.234567 * unit])}, problem.data[:1], **CORE)
    assert report.table.loc["m", "validity"] == 1


def test_answers_may_come_through_a_csv_file():
    data = grid(a=range(3), code=["01", "02"], day=pd.date_range("2020-01-01", periods=2))
    problem = toy(
        lambda x: x["a"] * (x["code"] == "02") * (x["day"].dt.year / 2020), data, ["a", "code"]
    )
    plans = rc.Greedy().fit(problem).explain(data)
    answers = pd.read_csv(io.StringIO(plans.counterfactuals.to_csv()), index_col=0)
    table = rc.evaluate(problem, {"file": answers, "own": plans}, data, **CORE).table
    assert list(table["validity"]) == [1, 1]
    assert table["proximity"].nunique() == 1


def test_a_method_that_alters_the_model_is_named():
    weight = [0.1]
    problem = toy(lambda x: weight[0] * x["a"], LINE.data, ["a"])
    with pytest.raises(rc.ModelError, match="cheat has altered"):
        rc.evaluate(problem, {"cheat": lambda rows: weight.insert(0, 9) or rows}, CLEAN, **CORE)
