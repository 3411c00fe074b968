"""The audit's tables as written cells, and what stands out in them."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

from ...evaluation.columns import percent, written
from ...evaluation.sheets import Sheet, SheetCell
from .results import AuditResults

MEASURES = {
    "approval_rate": ("Approved", "Share of the group that the model approves"),
    "with_recourse": ("With recourse", "Share of the denied who have a plan"),
    "proved_without": ("Proved without", "Share of the denied who provably have none"),
    "cost": ("Cost", "Mean cost of the best plan found"),
    "chance": ("Chance", "Mean chance of approval among the denied, on the problem's assumptions"),
    "expected_cost": ("Expected cost", "Its mean among the denied, with the cost of failing"),
    "survival": ("Survive", "Share of the plans that the second model approves"),
}
COSTS = ("cost", "expected_cost")
SIGNIFICANT = 0.05
MUCH_DRIFT = 0.25
_DRIFT_SHOWN = 15


def heading(audit: AuditResults) -> str:
    rows, denied = audit.groups[["rows", "denied"]].iloc[0]
    return (
        f"{rows:,} applicants, {denied:,} denied. Target: {audit.target}. Plans by {audit.method}."
    )


def findings(audit: AuditResults) -> list[str]:
    """List in words what a reader should not miss."""
    found = [
        f"{MEASURES[measure][0]}: {by} {group} differs from {line['against']} by "
        f"{_signed(measure)(line['gap'])} (p {_chance(line['p_adjusted'])})."
        for (by, group, measure), line in audit.gaps.iterrows()
        if line["p_adjusted"] < SIGNIFICANT
    ] or ["No gap between groups is beyond chance. With few rows, a real one can be missed."]
    found += [
        f"{name} moves the score, and decides {percent(line['decisions_flipped'])} of the cases."
        for name, line in audit.influence[audit.influence["moves_score"].astype(bool)].iterrows()
    ]
    if small := audit.groups["small"].iloc[1:].sum():
        found.append(
            f"Groups marked as small ({small}) have under {audit.small} rows or denied rows."
        )
    if audit.groups["rows"].iloc[0] == audit.groups["denied"].iloc[0]:
        found.append(
            "Every row is denied, so approval rates and drift say little. Audit all applicants."
        )
    if len(moved := audit.drift.index[audit.drift["psi"] > MUCH_DRIFT]):
        found.append(f"Far from the training data: {', '.join(moved)}.")
    if "expected_cost" in audit.groups:
        found.append(
            "Plans have actions. Optima are those of the expected cost, and one is proved without "
            "recourse if no plan is worth its cost. The copy, and any second model, are tried only "
            "where each plan's likeliest path ends."
        )
    if invalid := audit.statuses.get("invalid", 0):
        found.append(f"Rows that cannot be scored ({invalid:,}) are left out.")
    return found


def sheets(audit: AuditResults) -> dict[str, list[Sheet]]:
    names = audit.gaps.index.unique("by")
    return {
        "groups": [_groups(audit, by) for by in audit.groups.index.unique("by")],
        "gaps": [_gaps(audit, by) for by in names],
        "model": [_influence(audit)] * bool(len(audit.influence)) + _fairness(audit),
        "validation": [_statuses(audit), _checks(audit), _drift(audit)],
    }


def _writer(measure: str) -> Callable[[float], str]:
    return written if measure in COSTS else percent


def _signed(measure: str) -> Callable[[float], str]:
    def write(gap: float) -> str:
        if math.isnan(gap):
            return written(gap)
        return f"{gap:+.2f}" if measure in COSTS else f"{100 * gap:+.1f}\N{NO-BREAK SPACE}points"

    return write


def _chance(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"= {p:.3f}"


def _with_interval(
    write: Callable[[float], str], value: float, low: float, high: float
) -> SheetCell:
    ends = [write(end).removesuffix("\N{NO-BREAK SPACE}points") for end in (low, high)]
    return SheetCell(write(value), "" if ends[0] == ends[1] else " to ".join(ends))


def _measures(audit: AuditResults) -> list[str]:
    return [name for name in MEASURES if name in audit.groups]


def _groups(audit: AuditResults, by: str) -> Sheet:
    measures = _measures(audit)
    whole = by == audit.groups.index[0][0]
    lines = [
        [
            SheetCell(f"{group}{' (small)' * line['small']}"),
            *(SheetCell(f"{line[count]:,}") for count in ("rows", "denied")),
            *(_with_interval(_writer(m), *line[[m, f"{m}_low", f"{m}_high"]]) for m in measures),
        ]
        for group, line in audit.groups.xs(by).iterrows()
    ]
    header = ["Group", "Rows", "Denied", *(MEASURES[m][0] for m in measures)]
    meanings = dict(MEASURES[m] for m in measures) if whole else {}
    return Sheet(
        title="Everyone" if whole else f"By {by}", header=header, lines=lines, meanings=meanings
    )


def _gaps(audit: AuditResults, by: str) -> Sheet:
    def cell(measure: str, line: pd.Series) -> SheetCell:
        text, interval = _with_interval(_signed(measure), *line[["gap", "low", "high"]])
        chance = "" if math.isnan(line["p_adjusted"]) else f"p {_chance(line['p_adjusted'])}"
        return SheetCell(text, "; ".join(filter(None, [interval, chance])))

    gaps = audit.gaps.xs(by)
    measures = _measures(audit)
    lines = [
        [SheetCell(group), *(cell(m, gaps.xs(group).loc[m]) for m in measures)]
        for group in gaps.index.unique("group")
    ]
    meaning = "How often shuffled groups differ as much, adjusted (Holm) for the number of groups"
    title = f"Gaps by {by}, against {gaps['against'].iloc[0]}"
    return Sheet(
        title,
        header=["Group", *(MEASURES[m][0] for m in measures)],
        lines=lines,
        meanings={"p": meaning},
    )


def _table(title: str, table: pd.DataFrame, columns: dict[str, Any], meanings: Any = ()) -> Sheet:
    """`columns` gives each column's title and what writes its cells."""
    lines = [
        [SheetCell(": ".join(map(str, name)) if isinstance(name, tuple) else str(name))]
        + [SheetCell(write(value)) for write, value in zip(columns.values(), line, strict=True)]
        for name, *line in table.itertuples()
    ]
    return Sheet(
        title,
        header=[str(table.index.names[-1]).capitalize(), *columns],
        lines=lines,
        meanings=dict(meanings),
    )


def _influence(audit: AuditResults) -> Sheet:
    def yes(flag: bool) -> str:
        return "yes" if flag else "no"

    columns = {"Scored": yes, "Moves the score": yes, "Mean shift": written}
    columns |= {"Largest shift": written, "Decides": percent}
    meanings = {
        "Shift": "The most that another value of the column moves an applicant's score. The "
        "largest is one that five applicants reach",
        "Decides": "Share of applicants for whom another value changes the decision",
        "Not shown": "Other columns that stand in for it",
    }
    return _table("Does a protected column move the score?", audit.influence, columns, meanings)


def _fairness(audit: AuditResults) -> list[Sheet]:
    if audit.rates is None or audit.parity is None:
        return []
    rates = dict.fromkeys(["Approved", "Good approved", "Bad approved", "Accuracy"], percent)
    parity = {"Demographic parity": percent, "Its ratio": written}
    parity |= {"Equal opportunity": percent, "Equalized odds": percent}
    meanings = {
        "Demographic parity": "The widest gap in approval, and the lowest rate over the highest",
        "Equal opportunity": "The widest gap in good cases approved",
        "Equalized odds": "The wider of that and the gap in bad cases approved",
    }
    return [
        _table("Decisions against known outcomes", audit.rates, rates),
        _table("Group fairness", audit.parity, parity, meanings),
    ]


def _statuses(audit: AuditResults) -> Sheet:
    table = pd.DataFrame({"rows": audit.statuses, "share": audit.statuses / audit.statuses.sum()})
    return _table(f"Statuses from {audit.method}", table, {"Rows": "{:,}".format, "Share": percent})


def _checks(audit: AuditResults) -> Sheet:
    copy = audit.fidelity
    best = audit.optimality
    lines = {"Exact copy of the model": SheetCell(copy["copy"])}
    if "rows_compared" in copy:
        lines["Largest difference in score"] = SheetCell(f"{copy['largest_difference']:.1e}")
        lines["Rows on which they disagree"] = SheetCell(
            f"{copy['disagreements']:,} of {copy['rows_compared']:,}"
        )
    lines["Optima proved, in a sample of the denied"] = SheetCell(
        f"{best['proved']:,} of {best['sampled']:,}"
    )
    lines["Left without a plan, though one is known"] = SheetCell(f"{best['missed']:,}")
    lines["Cost above the optimum, at least"] = SheetCell(written(best["gap_at_least"], "gap"))
    lines["Cost above the optimum, at most"] = _with_interval(
        lambda gap: written(gap, "gap"), *best[["gap", "gap_low", "gap_high"]]
    )
    return Sheet(
        "The copy and the method",
        ["Check", "Result"],
        [[SheetCell(k), v] for k, v in lines.items()],
    )


def _drift(audit: AuditResults) -> Sheet:
    columns = {
        "Stability index": "{:.3f}".format,
        "Missing in training": percent,
        "Missing now": percent,
    }
    meaning = (
        f"By custom, under 0.1 is stable and over {MUCH_DRIFT} a large shift. Few rows inflate it"
    )
    shown = audit.drift.head(max(_DRIFT_SHOWN, int(sum(audit.drift["psi"] > 0.1))))
    title = "Drift from the training data" + f" (the {len(shown)} largest)" * (
        len(shown) < len(audit.drift)
    )
    return _table(title, shown, columns, {"Stability index": meaning})
