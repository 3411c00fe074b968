"""Every claim of the exact solvers against brute force."""

import os

import numpy as np
import pytest
from oracle import FAMILIES, TREE_FAMILIES, assert_true_to_brute_force, random_case

import recourse as rc
from helpers import Nothing, quick_first

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEDS = quick_first(range(int(os.environ.get("RECOURSE_ORACLE_SEEDS", "10"))), 2)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", TREE_FAMILIES)
def test_tree_search(family, seed):
    assert_true_to_brute_force(
        random_case(seed, family, "curved" if seed % 2 else True), rc.TreeSearch()
    )


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", FAMILIES)
def test_mip(family, seed):
    start = Nothing() if seed % 2 else None  # else the first plan is mostly the best already
    assert_true_to_brute_force(random_case(100 + seed, family, False), rc.MIP(start=start))


@pytest.mark.parametrize("seed", SEEDS)
def test_auto(seed):
    family = list(FAMILIES)[seed % len(FAMILIES)]
    assert_true_to_brute_force(random_case(200 + seed, family, seed % 4 == 1), rc.Auto())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("max_nodes", [1, 6, 100_000])
def test_tree_search_with_no_first_plan_on_any_budget(max_nodes, seed):
    case = random_case(300 + seed, TREE_FAMILIES[seed % 4], True)
    method = rc.TreeSearch(start=Nothing(), max_nodes=max_nodes)
    if max_nodes > 6:
        assert_true_to_brute_force(case, method)
    summary = method.fit(case.problem).explain(case.rows).summary
    for (_, row), line in zip(case.rows.iterrows(), summary.itertuples(), strict=True):
        best = case.plans(row).query("works")["cost"].min()
        assert not line.lower_bound > best + 1e-6
        assert line.status != "impossible" or np.isnan(best)
        assert line.status != "optimal" or line.cost == pytest.approx(best, abs=1e-6)
