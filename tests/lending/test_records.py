import json

import pytest

import recourse as rc
from recourse.lending.records import digest, problem_fingerprint
from recourse.testing.loans import loan_features, loan_problem, loans


def records_of(problem):
    rows = loans(20, seed=2)[0].astype({"debt": object}).assign(name="Private")
    rows.loc[0, "debt"] = "much"
    records = rc.Desk(rc.Greedy().fit(problem)).decide(rows, 2).records()
    return json.loads(json.dumps(records, allow_nan=False))


def resealed(record):
    return record | {"checksum": digest({k: v for k, v in record.items() if k != "checksum"})}


@pytest.mark.parametrize("settings", [{}, {"effects": {"savings": {"debt": -30, "age": 1}}}])
def test_records_hold_and_keep_only_what_was_read(settings):
    records = records_of(problem := loan_problem("forest", **settings))
    assert {"invalid", "found", "already_met"} <= {record["status"] for record in records}
    assert rc.verify(problem, records)["ok"].all()
    assert "Private" not in json.dumps(records)


def test_another_model_or_cut_off_is_noticed():
    records = records_of(loan_problem("forest"))
    faults = rc.verify(loan_problem("logit"), records)["faults"]
    assert faults.str.contains("another model").all()
    assert faults[1:].str.contains("The score is now").all()
    stricter = loan_problem("forest", target=rc.Target("good", at_least=0.9))
    faults = " ".join(rc.verify(stricter, records)["faults"])
    assert "another target" in faults
    assert "Plan 1 is not approved" in faults
    assert "now denied" in faults
    assert "another model" not in faults


def test_an_altered_record_fails_alone():
    records = records_of(problem := loan_problem())
    record = next(r for r in records if r["plans"] and r["applicant"]["debt"] > 1_000)
    beyond = record["plans"][0] | {
        "steps": [{"feature": "debt", "before": record["applicant"]["debt"], "after": 0}]
    }
    bad = [record | {"score": 0.9}, "text", resealed(record | {"plans": [beyond]})]
    found = rc.verify(problem, [*bad, record])
    altered = "It is damaged or was altered."
    assert found["faults"].tolist() == [altered, altered, "Plan 1 breaks a limit.", ""]
    with pytest.raises(rc.FileError, match="Upgrade"):
        rc.verify(problem, [record | {"format": 3}])


def test_the_fingerprint_of_a_stated_problem_never_changes():
    features = {name: loan_features()[name] for name in ("debt", "savings")}
    assert problem_fingerprint(loan_problem(features=features).spec)[:16] == "06b92a91206b56b4"


@pytest.mark.parametrize(
    "edit",
    [
        lambda r: {"status": "impossible"},
        lambda r: {"status": "invalid"},
        lambda r: {"target": r["target"] | {"at_least": 0.1}},
        lambda r: {"plans": [r["plans"][0] | {"cost": 0.0}]},
        lambda r: {"plans": [r["plans"][0] | {"score": 0.99}]},
    ],
)
def test_a_record_that_contradicts_itself_fails_even_with_a_good_checksum(edit):
    problem = loan_problem()
    record = next(r for r in records_of(problem) if r["plans"])
    assert rc.verify(problem, [resealed(record | edit(record))])["ok"].tolist() == [False]
    assert rc.verify(problem, [record | edit(record)])["ok"].tolist() == [False]
