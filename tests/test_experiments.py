import re
import sys
from functools import partial

import fare
import karimi
import numpy as np
import over_time
import pandas as pd
import pytest

import recourse as rc

import benchmark
import black_box
import data
import runner
import unseen


def test_a_download_is_named_kept_and_not_repeated(tmp_path, monkeypatch):
    row = "39,?,77516,Bachelors,13,Never-married,Sales,Wife,White,Female,0,0,40,Cuba,>50K."
    (source := tmp_path / "2.csv").write_text(f"{','.join('abcdefghijklmno')}\n{row}\n")
    monkeypatch.setattr(data, "UCI", str(tmp_path / "{}.csv"))
    table = data.load("adult", tmp_path / "kept")
    assert table.loc[0, ["age", "income"]].tolist() == [39, ">50K"]
    assert table["workclass"].isna().all()
    source.unlink()
    pd.testing.assert_frame_equal(data.load("adult", tmp_path / "kept"), table)
    for name, words in (("adult", "download failed"), ("heloc", "FICO")):
        with pytest.raises(SystemExit, match=words):
            data.load(name, tmp_path / "other")


def test_a_stopped_run_goes_on_where_it_was(tmp_path):
    done = []

    def work(seed):
        done.append(seed)
        return [{"inverse": 1 / (3 - len(done))}, {"seed": 9}][: 1 + seed % 2]

    jobs = [{"seed": seed} for seed in range(3)]
    with pytest.raises(ZeroDivisionError):
        runner.run_all(work, jobs, tmp_path)
    table = runner.run_all(work, jobs, tmp_path)
    assert done == [0, 1, 2, 2]
    assert table.fillna(0).to_dict("list") == {"seed": [0, 1, 9, 2], "inverse": [0.5, 1, 0, -1]}


def test_the_benchmark_runs_on_the_bundled_data(tmp_path, monkeypatch, capsys):
    options = [
        "--cases",
        "german-lgbm",
        "--methods",
        "greedy",
        "treesearch",
        "--out",
        str(tmp_path),
    ]
    monkeypatch.setattr(sys, "argv", ["benchmark.py", *options])
    benchmark.main()
    assert capsys.readouterr().out.count("| german-lgbm | 1.00") == 2
    assert (tmp_path / "benchmark.png").stat().st_size > 10_000


@pytest.mark.long
def test_the_black_box_benchmark_runs_on_the_bundled_data(tmp_path, monkeypatch, capsys):
    for agent in ("PPO", "PDQN"):
        monkeypatch.setattr(rc, agent, partial(getattr(rc, agent), steps=2_000))
    monkeypatch.setattr(black_box, "BAYES_BUDGETS", (20,))
    monkeypatch.setattr(black_box, "BUDGETS", (5, 20))
    case = ["--cases", "german-logit", "--plotted", "german-logit", "--action_seeds", "0"]
    monkeypatch.setattr(sys, "argv", ["black_box.py", *case, "--out", str(tmp_path)])
    black_box.main()
    assert re.search(r"german-logit \| 1\.00\d, \d, 2 ", capsys.readouterr().out)
    assert (tmp_path / "black_box.png").stat().st_size > 10_000


@pytest.mark.parametrize("model", ["rules", "black box"])
def test_the_synthetic_lenders_make_problems(model):
    problem = unseen.unseen(model, 10)()
    assert len(unseen.denied(problem, 5)) == 5


def test_plans_on_karimis_loan_model_hold_under_its_true_equations():
    rng = np.random.default_rng(0)
    noise = karimi.draw_noise(1_000, rng)
    rows = karimi.simulate(noise)
    model = karimi.fitted_model("logit", rows, rng)
    bounds = {name: (rows[name].min(), rows[name].max()) for name in karimi.ACTIONABLE}
    problem = karimi.make_problem(model, rows, bounds, causes=karimi.EQUATIONS["given"], margin=0)
    denied = noise[model.predict(rows) == 0].head(5).reset_index(drop=True)
    valid, cost, _ = karimi.judged(rc.Greedy().fit(problem), model, denied, rows.std())
    least, _ = karimi.by_grid(karimi.grid_at_once, model, denied, bounds, rows.std())
    assert valid.all()
    assert cost.sum() <= least.sum()


def test_auto_finds_the_optimum_of_fares_task():
    problem, denied = fare.make_task(seed=0, rows=4)
    costs = rc.explain(problem, denied).summary["expected_cost"]
    np.testing.assert_allclose(costs, fare.optima(problem, denied))


@pytest.mark.long
def test_no_method_beats_the_proved_optimum_over_time(tmp_path, monkeypatch, capsys):
    options = ["--seeds", "2", "--rows", "3", "--steps", "800", "--agents", "PPO", "--out"]
    monkeypatch.setattr(sys, "argv", ["over_time.py", *options, str(tmp_path)])
    over_time.main()
    ratios = re.findall(r"^\| [^|]+ \| (\d\.\d+)", capsys.readouterr().out, re.MULTILINE)
    assert len(ratios) == 5
    assert min(map(float, ratios)) == float(ratios[0]) == 1
