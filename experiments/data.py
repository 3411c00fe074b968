"""Public data sets: read from a folder, or else downloaded from the publisher into it."""

from pathlib import Path

import pandas as pd

from recourse.datasets import german_credit

UCI = "https://archive.ics.uci.edu/static/public/{}/data.csv"
STATLIB = "https://lib.stat.cmu.edu/datasets/boston"


def numbered(stem, first, last):
    return " ".join(f"{stem}{i}" for i in range(first, last + 1))


# The publisher's number for each set, and the names that its columns get here, in order.
FROM_UCI = {
    "adult": (
        2,
        "age workclass fnlwgt education education-num marital-status occupation relationship race "
        "sex capital-gain capital-loss hours-per-week native-country income",
    ),
    "taiwan": (
        350,
        f"ID LIMIT_BAL SEX EDUCATION MARRIAGE AGE PAY_0 {numbered('PAY_', 2, 6)} "
        f"{numbered('BILL_AMT', 1, 6)} {numbered('PAY_AMT', 1, 6)} default_payment_next_month",
    ),
    "breast_cancer": (
        15,
        "id clump_thickness cell_size_uniformity cell_shape_uniformity marginal_adhesion "
        "epithelial_cell_size bare_nuclei bland_chromatin normal_nucleoli mitoses class",
    ),
    "sonar": (151, f"{numbered('band_', 1, 60)} class"),
    "waveform": (107, f"{numbered('x', 1, 21)} class"),
}
BOSTON = "CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT MEDV"
BY_HAND = {
    "car_insurance": "it is sagnik1511/car-insurance-data on Kaggle, which needs an account",
    "heloc": "FICO gives it out on request, for its Explainable Machine Learning Challenge",
    "gmsc": "it is cs-training.csv of Kaggle's Give Me Some Credit, which needs an account",
    "pima": "UCI has withdrawn it; Kaggle has it as the Pima Indians Diabetes Database",
}


def load(name, folder):
    """Return the table in `folder` named `name`.csv or `name`.csv.gz. German credit is built in."""
    if name == "german":
        rows, outcome = german_credit()
        return rows.assign(credit_risk=outcome)
    path = Path(folder) / f"{name}.csv.gz"
    path = path if path.exists() else path.with_suffix("")
    if not path.exists():
        if name in BY_HAND:
            raise SystemExit(f"{path} is missing, and cannot be downloaded: {BY_HAND[name]}.")
        _download(name, path)
    table = pd.read_csv(path)
    return table.drop(columns=table.filter(regex="^Unnamed").columns)


def _download(name, path):
    try:
        table = _boston() if name == "boston" else _uci(*FROM_UCI[name])
    except OSError as error:
        raise SystemExit(f"{path} is missing, and the download failed: {error}") from None
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(part := path.with_suffix(".part"), index=False)
    part.replace(path)


def _uci(number, names):
    table = pd.read_csv(UCI.format(number), na_values="?", skipinitialspace=True)
    return table.set_axis(names.split(), axis=1).replace({">50K.": ">50K", "<=50K.": "<=50K"})


def _boston():
    halves = pd.read_csv(STATLIB, sep=r"\s+", skiprows=22, header=None)  # two lines a row
    return pd.DataFrame(halves.to_numpy().reshape(-1, 22)[:, :14], columns=BOSTON.split())
