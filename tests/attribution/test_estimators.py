import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression

import recourse as rc
from helpers import quick_ppo
from recourse import attribution as at
from recourse.evaluation.faithfulness import rank_accuracy, relative_error
from recourse.testing.loans import denied_loans, loan_model, loan_problem, loans, pipeline
from recourse.testing.toys import toy

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(600, 9)), columns=list("abcdefghi"))
ZERO, ONE = 0 * DATA[:1], 0 * DATA[:1] + 1
QUICK = {"rows": 300, "steps": 5}


def problem_of(score, data=DATA):
    return toy(score, data, {"a": rc.Numeric(bounds=(-3, 3))})


def tangled(x):
    return np.tanh(x.a + x.b * x.c - x.d) * 2 + x.e * x.f * x.g + np.maximum(x.h, x.a + x.i)


def chain(x):
    return 2 * x.a + 3 * x.a * x.b - x.b * x.c + x.d


def exact(problem, rows, background):
    result = rc.Shapley(background=background, budget=2**20).fit(problem).explain(rows)
    assert not result.errors.any(axis=None)
    return result.values


SAMPLERS = {
    "antithetic": lambda **s: rc.Shapley(budget=1_200, **s),
    "orthogonal": lambda **s: rc.Shapley(budget=2_400, sampling="orthogonal", **s),
    "herded": lambda **s: rc.Shapley(budget=2_400, sampling="herded", **s),
    "shear": lambda **s: at.SHEAR(budget=2_400, **s),
    "groups": lambda **s: at.GroupShapley({}, budget=1_200, **s),
    "kernel": lambda **s: at.KernelSHAP(coalitions=100, **s),
}


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.long
def test_samplers_are_near_enumeration_and_their_intervals_cover_it(name):
    problem, rows, background = problem_of(tangled), DATA[:3], DATA[10:20]
    truth, covered, values = exact(problem, rows, background), [], []
    for seed in range(40):
        result = SAMPLERS[name](background=background, seed=seed).fit(problem).explain(rows)
        low, high = result.interval()
        covered.append((low <= truth) & (truth <= high))
        values.append(result.values)
    assert 0.92 <= np.mean(covered) <= 0.98
    assert relative_error(np.mean(values, axis=0), truth) < 0.02 < 10 * result.errors.max(axis=None)
    np.testing.assert_allclose(result.outputs, tangled(rows))


def test_wide_rows_get_errors_by_default_and_a_given_budget_is_kept():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 30))).add_prefix("x")
    problem = toy(lambda x: np.tanh(x.sum(axis=1)), data, ["x0"])
    usual, kept = (rc.Shapley(budget=b).fit(problem).explain(data[:1]) for b in (None, 8_192))
    assert (usual.errors > 0).all(axis=None)
    assert kept.errors.isna().all(axis=None)


def test_spread_out_orders_beat_random_ones():
    problem, truth = problem_of(tangled), exact(problem_of(tangled), DATA[:40], DATA[50:90])
    errors = {
        sampling: relative_error(
            rc.Shapley(background=DATA[50:90], budget=12_800, sampling=sampling)
            .fit(problem)
            .explain(DATA[:40])
            .values,
            truth,
        )
        for sampling in ("antithetic", "orthogonal", "herded")
    }
    assert max(errors["orthogonal"], errors["herded"]) < errors["antithetic"]


def test_a_group_is_one_player():
    method = at.GroupShapley({"ab": ["a", "b"]}, background=ZERO)
    result = method.fit(problem_of(lambda x: 6 * x.a * x.b * x.c + x.d)).explain(ONE)
    assert result.values.loc[0, ["ab", "c", "d", "e"]].tolist() == pytest.approx([3, 3, 1, 0])
    assert "ab = 1, 1" in [label.get_text() for label in result.plot().axes[0].get_yticklabels()]


@pytest.mark.parametrize("kind", [at.LShapley, at.CShapley])
def test_local_values_are_exact_if_the_graph_holds_the_interactions(kind):
    problem, truth = problem_of(chain), exact(problem_of(chain), DATA[:4], DATA[10:20])
    for graph, right in (([("a", "b"), ("b", "c")], True), ([("a", "b")], False)):
        values = kind(graph=graph, background=DATA[10:20]).fit(problem).explain(DATA[:4]).values
        assert np.allclose(values, truth) == right


def test_the_default_graph_links_correlated_columns_and_c_shapley_needs_connection():
    problem = problem_of(lambda x: x.a * x.i, DATA.assign(i=DATA["a"] + DATA["i"] / 9))
    assert at.LShapley(background=ZERO).fit(problem).explain(ONE).values["a"][0] == pytest.approx(
        0.5
    )
    path = {"graph": [("a", "b"), ("b", "i")], "hops": 2, "background": ZERO}
    found = [
        kind(**path).fit(problem).explain(ONE).values["a"][0] for kind in (at.LShapley, at.CShapley)
    ]
    assert found == pytest.approx([1 / 2, 1 / 3])


@pytest.mark.parametrize("kind", [at.FastSHAP, at.CoRTX])
@pytest.mark.long
def test_amortized_values_are_near_enumeration(kind):
    problem, rows = loan_problem("mlp"), loans()[0][:40]
    result = kind(background=20, rows=4_000, steps=600).fit(problem).explain(rows)
    truth = rc.Shapley(background=20).fit(problem).explain(rows)
    assert relative_error(result.values, truth.values) < 0.15
    np.testing.assert_allclose(result.outputs, truth.outputs)


@pytest.mark.parametrize(
    "method", [at.L2X(k=2, rows=2_000, steps=400), at.CXPlain(rows=2_000, steps=200)]
)
def test_selectors_find_planted_columns(method):
    values = method.fit(problem_of(lambda x: x.c - x.g)).explain(DATA).values
    assert set(values.mean().nlargest(2).index) == {"c", "g"}
    assert values[["c", "g"]].sum(axis=1).mean() > 0.9
    np.testing.assert_allclose(values.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (at.KernelSHAP, [4, 4, 4, 1]),
        (at.Banzhaf, [3, 3, 3, 1]),
        (at.ShapleyTaylor, [4, 4, 4, 1]),
        (at.FaithSHAP, [4, 4, 4, 1]),
    ],
)
def test_library_values_have_their_closed_forms(kind, expected):
    problem = problem_of(lambda x: 12 * x.a * x.b * x.c + x.d, DATA[list("abcd")])
    result = kind(background=ZERO).fit(problem).explain(ONE)
    assert result.values.iloc[0].tolist() == pytest.approx(expected, abs=1e-4)
    assert not result.errors.any(axis=None)


@pytest.mark.parametrize(
    ("kind", "alone", "pair"), [(at.ShapleyTaylor, 0, 4), (at.FaithSHAP, -2, 6)]
)
def test_interactions_have_their_closed_forms(kind, alone, pair):
    problem = problem_of(lambda x: 12 * x.a * x.b * x.c + x.d, DATA[list("abcd")])
    values, _ = kind(background=ZERO).fit(problem).interactions(ONE)
    found = values.iloc[0][[("a", "a"), ("a", "b"), ("a", "d"), ("d", "d")]].tolist()
    assert found == pytest.approx([alone, pair, 0, 1], abs=1e-4)


@pytest.mark.parametrize("kind", [at.LIME, at.Banzhaf, at.FaithSHAP, at.ShapleyTaylor])
@pytest.mark.long
def test_intervals_of_library_methods_cover_their_exact_values(kind):
    data = DATA.assign(j=DATA["a"].to_numpy()[::-1])
    problem, rows = problem_of(lambda x: tangled(x) * (2 + np.tanh(x.j)), data), data[:2]
    truth = kind(background=data[10:13], coalitions=1_024).fit(problem).explain(rows).values
    methods = (kind(background=data[10:13], coalitions=200, seed=seed) for seed in range(15))
    ends = [method.fit(problem).explain(rows).interval() for method in methods]
    assert 0.92 <= np.mean([(low <= truth) & (truth <= high) for low, high in ends]) <= 0.98


GRADIENTS = [
    at.IntegratedGradients,
    at.SmoothGrad,
    at.DeepSHAP,
    at.GuidedBackprop,
    at.Deconvolution,
]


@pytest.mark.parametrize("kind", [*GRADIENTS, at.LIME, at.SHEAR])
def test_on_a_linear_model_all_agree_with_shapley(kind):
    rows, outcome = loans()
    model = pipeline(LogisticRegression()).fit(rows, outcome)
    problem = rc.Problem(model, rows, target=rc.Target("bad"), features=["debt"])
    rows = pd.concat([rows[:3], rows[rows["income"].isna()][:1]])
    values = kind(background=10).fit(problem).explain(rows).values
    np.testing.assert_allclose(values, exact(problem, rows, 10), atol=1e-6)


def network(first, second, squash=torch.nn.ReLU):
    layers = [torch.nn.Linear(*np.shape(w)[::-1], bias=False).double() for w in (first, second)]
    for layer, weights in zip(layers, (first, second), strict=True):
        layer.weight.data = torch.tensor(weights, dtype=torch.float64)
    return torch.nn.Sequential(layers[0], squash(), layers[1])


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (at.IntegratedGradients, [2, -3, 0]),
        (at.DeepSHAP, [2, -3, 0]),
        (at.GuidedBackprop, [2, 0, 0]),
        (at.Deconvolution, [2, 0, -5]),
    ],
)
@pytest.mark.parametrize("exact_copy", [True, False])
def test_gradient_rules_by_hand(kind, expected, exact_copy):
    model = network(np.diag([1, 1, -1]), [[2, -3, 5]])
    problem = toy(model, DATA[list("abc")], ["a"], exact_copy=exact_copy)
    assert kind(background=ZERO).fit(problem).explain(ONE).values.iloc[0].tolist() == pytest.approx(
        expected
    )


def test_integrated_gradients_add_up_on_a_smooth_network_with_three_classes():
    rng = np.random.default_rng(0)
    model = network(rng.normal(size=(5, 9)) / 3, rng.normal(size=(3, 5)), torch.nn.Tanh)
    problem = rc.Problem(model, DATA, target=rc.Target(1), features=["a"])
    ours, truth = (
        m.fit(problem).explain(DATA[:3]) for m in (at.IntegratedGradients(), rc.Shapley())
    )
    np.testing.assert_allclose(ours.base_values, truth.base_values, atol=1e-4)


def test_deepshap_sees_through_a_last_sigmoid_and_refuses_what_it_cannot_follow():
    rng = np.random.default_rng(0)
    body = network(rng.normal(size=(5, 9)) / 3, rng.normal(size=(1, 5)), torch.nn.Tanh)

    def values(*parts):
        problem = rc.Problem(torch.nn.Sequential(*parts), DATA, target=rc.Target(1), features=["a"])
        return at.DeepSHAP().fit(problem).explain(DATA[:3]).values

    np.testing.assert_allclose(values(*body, torch.nn.Sigmoid()), values(*body), atol=1e-6)
    for parts in ([*body[:2], *body[1:]], [body[0], torch.nn.Softsign(), body[2]]):
        with pytest.raises(rc.ProblemError, match="IntegratedGradients"):
            values(*parts)


def test_the_evaluation_matches_columns_by_name_and_skips_rows_with_no_truth():
    problem = problem_of(lambda x: chain(x).where(x.a * x.b < 20), DATA[list("abcd")])
    method, rows = at.GroupShapley({"last": ["d"]}), pd.concat([DATA[:2], ZERO.assign(a=99)])
    report = rc.evaluate_attributions(problem, {"": method}, rows)
    assert (report.rows, report.table["error"].item()) == (2, pytest.approx(0, abs=1e-9))


def test_smoothgrad_covers_the_chance_that_a_unit_is_active():
    problem, row = toy(network(np.eye(9), np.ones((1, 9))), DATA, ["a"]), ONE / 2
    background = pd.concat([ONE, -ONE])
    truth = 0.5 * (1 + math.erf(0.5 / math.sqrt(2))) / 2
    methods = (at.SmoothGrad(background=background, noise=1, seed=seed) for seed in range(50))
    ends = [method.fit(problem).explain(row).interval() for method in methods]
    assert 0.92 <= np.mean([(low <= truth) & (truth <= high) for low, high in ends]) <= 0.98


@pytest.mark.parametrize("read", [at.nid, at.pid])
def test_weights_show_planted_interactions(read):
    first = np.random.default_rng(0).normal(0, 0.02, (3, 9))
    first[0, [1, 4]], first[1, [0, 2, 3]], first[2, [6, 7]] = 1, 0.7, 1
    problem = toy(network(first, [[1, 1, 0.01]]), DATA, ["a"])  # the last unit has no say
    assert {("b", "e"), ("a", "c", "d")} < set(read(problem, pairs=False).index[:3])
    assert set(read(problem).index[:4]) == {("b", "e"), *itertools.combinations("acd", 2)}


EVERY = [
    at.SHEAR(background=5), at.GroupShapley({"money": ["income", "debt"]}, background=5),
    at.LShapley(background=5), at.CShapley(background=5), at.KernelSHAP(background=5),
    at.Banzhaf(background=5), at.LIME(background=5),
    at.ShapleyTaylor(background=5), at.FaithSHAP(background=5),
    *(kind(background=5, **QUICK) for kind in (at.FastSHAP, at.CoRTX, at.L2X, at.CXPlain)),
    *(kind(background=5) for kind in GRADIENTS),
]  # fmt: skip


@pytest.mark.parametrize("method", EVERY, ids=lambda method: method.name)
@pytest.mark.long
def test_each_ignores_its_batch_survives_a_bad_row_and_guides_an_agent(method):
    whole, rows = loan_problem("mlp"), denied_loans(loan_model("mlp"), 3)
    problem = rc.Problem(
        whole.model, whole.data[:30], target=whole.target, features=["debt", "income"]
    )
    state = torch.get_rng_state()
    together = method.fit(problem).explain(pd.concat([rows, rows[:1].assign(debt=np.inf)]))
    assert torch.equal(state, torch.get_rng_state())
    np.testing.assert_allclose(method.explain(rows[2:]).values, together.values[2:3], atol=1e-7)
    assert together.values.isna().all(axis=1).tolist() == [False, False, False, True]
    plans = quick_ppo(guide=method).fit(problem).explain(rows)
    assert (plans.summary["status"] == "found").any()


def test_the_evaluation_has_known_values():
    class Backwards(rc.Shapley):
        def attribute(self, query):
            shares = super().attribute(query)
            shares.values = -shares.values
            return shares

    data = DATA[list("abcd")]
    problem = toy(lambda x: 4 * x.a + 3 * x.b + 2 * x.c + x.d, data, list("abcd"))
    methods = {"right": rc.Shapley(background=ZERO), "wrong": Backwards(background=ZERO)}
    methods["groups"] = at.GroupShapley({"ab": ["a", "b"]}, background=ZERO)
    report = rc.evaluate_attributions(problem, methods, -ONE, background=ZERO, top=1)
    assert report.removal["right"].tolist() == pytest.approx([0, 4, 7, 9, 10])
    assert report.removal["wrong"].tolist() == pytest.approx([0, 1, 3, 6, 10])
    table = report.table[["error", "oar", "flipped", "counterfactual_ability"]]
    np.testing.assert_allclose(table[:2], [[0, -6, 1, 0], [2, -9, 0, -1]], atol=1e-9)
    assert table.loc["groups", "error"] == pytest.approx(math.sqrt(0.5 / 30))
    assert report.truth_error == 0
    assert rank_accuracy(np.array([[3, 1, 2]]), np.array([[-3, 2, 1]])) == pytest.approx(6 / 11)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: rc.Shapley(sampling="herding"), "herded"),
        (lambda: at.GroupShapley({"x": ["a"], "y": ["a"]}), "shares a column"),
        (lambda: at.GroupShapley({"b": ["a"]}), "name of a column"),
        (lambda: at.LShapley(graph=[("a", "z")]), "no column 'z'"),
        (lambda: at.LShapley(graph=["a", "b"]), "pairs"),
        (lambda: at.DeepSHAP(), "torch module"),
    ],
)
def test_mistakes_are_named(make, words):
    with pytest.raises(rc.RecourseError, match=words):
        make().fit(problem_of(chain))
