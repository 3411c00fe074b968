"""A tour of one model: gradient boosting on car insurance claims."""

from matplotlib import pyplot
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

import recourse as rc

from data import load
from runner import options, show

PROTECTED = ["GENDER", "RACE"]
FEATURES = {
    "CREDIT_SCORE": rc.Numeric("up"),
    "ANNUAL_MILEAGE": rc.Numeric("down"),
    "VEHICLE_YEAR": rc.Categorical(),
}


def setup(folder):
    table = load("car_insurance", folder).drop(columns="ID")
    levels = [*table.select_dtypes(exclude="number"), "POSTAL_CODE"]
    train, test = train_test_split(table.astype(dict.fromkeys(levels, "category")), random_state=0)
    claimed = train.pop("OUTCOME")
    model = HistGradientBoostingClassifier(max_depth=4, random_state=0).fit(train, claimed)
    return rc.Problem(
        model, train, target=rc.Target(0), features=FEATURES, protected=PROTECTED
    ), test


def main():
    given = options(__doc__)
    problem, test = setup(given.data)
    (out := given.out / "car_insurance").mkdir(parents=True, exist_ok=True)

    figure, axes = pyplot.subplots(2, 2, figsize=(12, 9), layout="constrained")
    rc.views.importance(problem, test, "OUTCOME").plot(axes[0, 0])
    rc.views.partial_dependence(problem, test, "DRIVING_EXPERIENCE").plot(axes[0, 1])
    rc.views.ice(problem, test, "CREDIT_SCORE").plot(axes[1, 0])
    rc.views.ale(problem, test, "ANNUAL_MILEAGE").plot(axes[1, 1])
    figure.savefig(out / "views.png")

    for method in (rc.attribution.LIME(), rc.Shapley()):
        method.fit(problem).explain(test[:1]).plot().savefig(out / f"{method.name}.png")
    rules = rc.views.anchors(problem, test[:5], held_out=test[5:])
    show("Anchors", rules[["rule", "approved", "precision", "coverage"]].round(3))

    audit = rc.audit(problem, test, outcomes="OUTCOME", proofs=20)
    audit.to_html(out / "audit.html")
    chances = [rc.views.no_importance_test(problem, test, name, "OUTCOME") for name in PROTECTED]
    show("Group fairness", audit.parity.assign(p_no_importance=chances).round(3).reset_index())
    print(f"\nPlots and the audit are in {out}.")


if __name__ == "__main__":
    main()
