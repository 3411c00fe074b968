"""Small random problems, and their true answers by listing every plan with plain pandas."""

import re
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neural_network
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import recourse as rc
from recourse.testing.toys import changed_sets, grid

GRADES, CITIES, HOMES = ["low", "mid", "high"], ["x", "y", "z"], ["own", "rent", "other"]
NUMBERS = ["a", "b", "age", "ratio", "own", "rent"]
NETWORK = {"hidden_layer_sizes": (5, 3), "solver": "lbfgs", "max_iter": 60, "random_state": 0}
TREES = {"n_estimators": 6, "max_depth": 3, "random_state": 0}
LGBM = TREES | {"verbose": -1, "min_child_samples": 5, "learning_rate": 0.5}
FAMILIES = {  # a classifier and a regressor
    "linear": (linear_model.LogisticRegression, linear_model.Ridge),
    "binned": (linear_model.LogisticRegression, linear_model.Ridge),
    "network": (
        lambda: neural_network.MLPClassifier(**NETWORK),
        lambda: neural_network.MLPRegressor(**NETWORK),
    ),
    "forest": (  # fully grown, so that scores tie
        lambda: ensemble.RandomForestClassifier(4, max_leaf_nodes=70, random_state=0),
        lambda: ensemble.RandomForestRegressor(**TREES),
    ),
    "lightgbm": (lambda: LGBMClassifier(**LGBM), lambda: LGBMRegressor(**LGBM)),
    "xgboost": (lambda: XGBClassifier(**TREES), lambda: XGBRegressor(**TREES)),
}
TREE_FAMILIES = ["binned", "forest", "lightgbm", "xgboost"]
# Each rule with its meaning, and the changeable features that it reads.
RULES = {
    "a <= age / 10 + 2": (lambda r: r.a <= r.age / 10 + 2, {"a", "age"}),
    "b != 1.5": (lambda r: r.b != 1.5, {"b"}),
    "if age > 30 then city in ['x', 'y']": (
        lambda r: (r.age <= 30) | (r.city != "z"),
        {"city", "age"},
    ),
    "ratio < 0.21": (lambda r: r.ratio < 0.21, {"ratio"}),
    "a + 2 * b <= 9": (lambda r: r.a + 2 * r.b <= 9, {"a", "b"}),
    "if grade >= 'mid' then b > 1": (lambda r: (r.grade == "low") | (r.b > 1), {"grade", "b"}),
    "if home == 'own' then a == 2 * b": (
        lambda r: (r.own == 0) | (r.a == 2 * r.b),
        {"home", "a", "b"},
    ),
}


def table(rng, count, formula):
    home = rng.choice(HOMES, count)
    rows = pd.DataFrame(
        {
            "a": np.where(rng.random(count) < 0.08, -9, rng.integers(0, 9, count)),
            "b": rng.integers(0, 13, count) / 4,
            "age": rng.choice([20, 30, 40, 50], count),
            "grade": rng.choice(GRADES, count),
            "city": rng.choice(CITIES, count),
            "own": 1 * (home == "own"),
            "rent": 1 * (home == "rent"),
        }
    )
    return rows.assign(ratio=rows.eval(formula, engine="python").where(rows.a != -9, -9))


@dataclass
class Case:
    problem: rc.Problem
    rows: pd.DataFrame
    features: dict
    settings: dict

    def score(self, rows):
        model, label = self.problem.model, self.problem.target.label
        return (
            model.predict(rows) if label is None else model.predict_proba(rows)[:, label]
        ).astype(float)

    def on_target(self, rows):
        target = self.problem.target
        if target.at_least is None and target.at_most is None:
            return self.problem.model.predict(rows) == target.label
        low = -np.inf if target.at_least is None else target.at_least
        high = np.inf if target.at_most is None else target.at_most
        return (self.score(rows) >= low) & (self.score(rows) <= high)

    def new_values(self, name, old):
        spec = self.features[name]
        if name in "ab":
            low, high = spec.bounds
            values = np.arange(low, high + spec.step / 2, spec.step)
            fits = {"up": values > old, "down": values < old, "any": values != old}[spec.direction]
            fits &= (np.abs(values - old) <= (spec.max_change or 99)) & (old != -9)
            return [
                v
                for v in values[fits]
                if v not in (spec.special or ()) and old not in (spec.special or ())
            ]
        if name == "grade":
            return (
                GRADES[GRADES.index(old) + 1 :] if spec.direction == "up" else set(GRADES) - {old}
            )
        levels = CITIES if name == "city" else HOMES
        allowed = levels if spec.transitions is None else spec.transitions.get(old, [])
        return [level for level in allowed if level != old and level in (spec.levels or levels)]

    def size(self, name, old, new):
        if name == "grade":
            return (new.map(GRADES.index).astype(int) - GRADES.index(old)).abs()
        if name not in "ab":
            return 1.0
        feature = self.problem.space.features[list(self.features).index(name)]
        if self.settings["cost"] == "percentile":
            return np.abs(
                np.diff(np.interp([old + 0 * new, new], feature.knots, feature.shares), axis=0)
            )[0]
        return (new - old).abs() / self.features[name].scale

    def keeps(self, rule, old, final, unknown):
        """A rule that cannot be checked must hold wherever it did, whatever the unknown cells."""
        holds, reads = RULES[rule]
        if not reads & unknown:
            return holds(final)
        if reads <= unknown - {"ratio"} or ("ratio" in reads and not self.settings["effects"]):
            return True
        guesses = grid(**{name: np.arange(-12, 12, 0.25) for name in unknown - {"ratio"}})
        before = self.filled(pd.DataFrame([old]), guesses)
        after = self.filled(final, guesses)
        return (holds(after) | ~holds(before)).all(axis=1)

    def filled(self, rows, guesses):
        """Return columns of the shape (rows, guesses)."""
        cells = {name: rows[name].to_numpy()[:, None] for name in rows}
        cells |= {name: guesses[name].to_numpy()[None] for name in guesses}
        cells["ratio"] = eval(self.settings["derived"]["ratio"], dict(cells))
        return SimpleNamespace(
            **dict(zip(cells, np.broadcast_arrays(*cells.values()), strict=True))
        )

    def plans(self, row):
        """Every lawful plan for a row, with its cost, changed features, score and success."""
        old = {**row, "home": "own" if row["own"] else "rent" if row["rent"] else "other"}
        new = grid(**{n: [old[n], *sorted(self.new_values(n, old[n]))] for n in self.features})
        changed = pd.DataFrame({name: new[name] != old[name] for name in self.features})
        cost = sum(
            changed[n] * (spec.weight * self.size(n, old[n], new[n]) + self.settings["change_cost"])
            for n, spec in self.features.items()
        )
        final = pd.DataFrame({**old, **new})
        final["own"], final["rent"] = 1 * (final.home == "own"), 1 * (final.home == "rent")
        if self.settings["effects"]:
            final["age"] += 5 * (
                final.grade.map(GRADES.index).astype(int) - GRADES.index(old["grade"])
            )
        if old["ratio"] != -9:
            final["ratio"] = final.eval(self.settings["derived"]["ratio"], engine="python")
        lawful = changed.sum(axis=1) <= (self.settings["max_changes"] or 9)
        unknown = {"a", "ratio"} if old["a"] == -9 else set()
        unknown |= {"b"} if old["b"] in (self.features["b"].special or ()) else set()
        for rule in self.settings["rules"]:
            lawful &= self.keeps(rule, old, final, unknown)
        final = final[list(row.index)]
        sets = [frozenset(changed.columns[flags]) for flags in changed.to_numpy()]
        found = {
            "cost": cost,
            "set": sets,
            "score": self.score(final),
            "works": self.on_target(final),
        }
        return pd.DataFrame(found)[lawful]


def random_model(rng, family, task, data):
    bins = KBinsDiscretizer(4, encode="onehot-dense", strategy="uniform")
    columns = make_column_transformer(
        (bins if family == "binned" else StandardScaler(), NUMBERS),
        (OneHotEncoder(sparse_output=False), ["grade", "city"]),
    )
    x = StandardScaler().fit_transform(columns.fit_transform(data))
    y = x @ rng.normal(size=x.shape[1]) + 2 * np.sin(data.a) * data.b + rng.normal(size=len(x))
    last = FAMILIES[family][task == "regression"]()
    if task == "calibrated":
        # Isotonic steps magnify float32 rounding, so on XGBoost the copy may be refused.
        method = "sigmoid" if family == "xgboost" else str(rng.choice(["sigmoid", "isotonic"]))
        last = CalibratedClassifierCV(last, method=method, ensemble=False, cv=2)
    labels = pd.qcut(y, 3 if task == "classes" else 2, labels=False)
    return make_pipeline(columns, last).fit(data, y if task == "regression" else labels)


def random_target(rng, model, task, data):
    label = None if task == "regression" else int(rng.integers(len(model.classes_)))
    scores = np.sort(model.predict(data) if label is None else model.predict_proba(data)[:, label])
    # Real scores, so that some plans land exactly on the cut-off. A network's last bits vary with
    # the batch, so for it the truth on the cut-off is not defined.
    blur = 0 if "Forest" in repr(model) or "GB" in repr(model) else 1e-9
    low, middle, high = (
        float(scores[int(q * len(scores))]) for q in (0.15, 0.7, rng.uniform(0.75, 0.99))
    )
    low, middle, high = low + blur, max(middle - blur, 0 if label is not None else -np.inf), high
    kinds = [{"at_least": middle}, {"at_least": max(high - blur, middle)}, {"at_most": low}]
    kinds += [{"at_least": middle, "at_most": min(high + blur, 1 if label is not None else np.inf)}]
    kinds += [{}] * 2 * (label is not None)
    return rc.Target(label, **kinds[rng.integers(len(kinds))])


def random_case(seed, family, separable):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    effects = pick(None, {"grade": {"age": 5}})
    # Linear wherever the MIP has to take it; the tree search also solves a ratio.
    formula = (
        "a / 20 - age / 400" if effects else "1 / (a + 4.5)" if separable == "curved" else "a / age"
    )
    data = table(rng, 240, formula)
    task = ["binary", "classes", "regression", "classes", "calibrated"][seed % 5]
    model = random_model(rng, family, task, data)
    ways, weights = ("any", "any", "up", "down"), (0.5, 1, 2, 0)
    features = {
        "a": rc.Numeric(pick(*ways), pick((0, 8), (2, 6)), 1, pick(None, 3), 2.0, pick(*weights)),
        "b": rc.Numeric(pick(*ways), (0, 3), 0.5, None, 0.7, pick(*weights), pick(None, [1.0])),
        "grade": rc.Ordinal(GRADES, pick("any", "up"), pick(*weights)),
        "city": rc.Categorical(pick(None, ["x", "z"]), pick(None, {"x": ["y", "z"], "y": ["x"]})),
        "home": rc.OneHot(["own", "rent"], weight=pick(*weights)),
    }
    if effects and separable:  # else the ratio would follow two features
        del features["a"]
    moves = {"ratio": "grade" if effects else "a", "age": "grade" if effects else None}
    rules = [
        rule
        for rule, (_, reads) in RULES.items()
        if rng.random() < 0.25
        and (not separable or len({moves.get(n, n) for n in reads} & set(features)) < 2)
    ]
    settings = {
        "rules": rules,
        "effects": effects,
        "derived": {"ratio": formula},
        "max_changes": pick(None, 1, 2, 3),
        "change_cost": pick(0.1, 0.1, 0.0, 1.0),
        "cost": pick("scale", "percentile"),
    }
    target = random_target(rng, model, task, data)
    problem = rc.Problem(model, data, target=target, features=features, special=[-9], **settings)
    case = Case(problem, table(rng, 60, formula), features, settings)
    case.rows = case.rows[~case.on_target(case.rows)].head(5)
    return case


def assert_true_to_brute_force(case, method):
    plans = method.fit(case.problem).explain(case.rows, n_plans=3)
    for i, ((_, row), line) in enumerate(
        zip(case.rows.iterrows(), plans.summary.itertuples(), strict=True)
    ):
        everything = case.plans(row)
        works = everything[everything["works"]].sort_values("cost")
        if works.empty:
            assert line.status == "impossible"
            assert_best_score(case, everything, line.message)
            continue
        assert line.status == "optimal"
        assert line.cost == line.lower_bound == pytest.approx(works["cost"].iloc[0], abs=1e-6)
        costs = plans.steps[plans.steps["row"] == i].groupby("plan")["cost"].sum()
        sets = changed_sets(plans, i)
        for k, cost in enumerate(costs):  # each is the cheapest that no earlier one nests with
            apart = [all(not (s <= t or t <= s) for t in sets[:k]) for s in works["set"]]
            assert cost >= works["cost"][apart].min() - 1e-6
            smallest = [s for s in set(works["set"][apart]) if not any(t < s for t in works["set"])]
            assert not (works["cost"][works["set"].isin(smallest)] < cost - 1e-6).any()


def assert_best_score(case, everything, message):
    target = case.problem.target
    if everything.empty:
        assert "No change keeps every rule" in message
    elif (target.at_least is None) != (target.at_most is None):
        best = everything["score"].max() if target.at_most is None else everything["score"].min()
        stated = re.search(r"within reach is (\S+)\. ", message)[1]
        assert float(stated) == pytest.approx(best, rel=1e-4, abs=1e-5)
