"""Plans with actions in words for a terminal, and as a drawing of their branches for a notebook."""

from __future__ import annotations

from collections.abc import Mapping
from html import escape
from typing import Any

import pandas as pd

from ..problem.target import Target
from . import view

_LEAST_DRAWN = 0.02  # a branch that is less likely than this is not drawn further
_MOST_FORKS = 6  # within one another
_BRANCH = "margin:.2em 0 .2em .4em;padding-left:.8em;border-left:2px solid {}"
_COLOURS = ("#2e8b57", "#c0603c")  # when an action works, and when it fails


def percent(chance: float) -> str:
    """Write a chance, and never round a doubtful thing to a sure one."""
    if 0.995 <= chance < 1 - 1e-9:
        return "over 99%"
    return "under 1%" if 0 < chance < 0.005 else f"{chance:.0%}"


def duration(months: float) -> str:
    return f"{view.amount(months, 3)} month{'s' * (months != 1)}"


def _title(entry: Mapping[str, Any]) -> str:
    chance = percent(entry["chance"])
    if entry["chance_error"]:
        chance += f" (standard error at most {100 * entry['chance_error']:.1f} points)"
    title = f"Chance of approval {chance}, expected cost {entry['expected_cost']:.2f}"
    return title + ", proved least" * (entry["status"] == "optimal")


def _path_title(entry: Mapping[str, Any]) -> str:
    name = (
        "Plan" if entry["path_chance"] == 1 else f"Likeliest path ({percent(entry['path_chance'])})"
    )
    figures = [f"score {view.amount(entry['score_after'], 4)}", f"cost {entry['cost']:.2f}"]
    figures += [duration(entry["months"])] * bool(entry["months"])
    return f"{name}: {', '.join(figures)}"


def _step_lines(step: Mapping[str, Any]) -> list[str]:
    notes = [duration(step["months"])] * bool(step["months"])
    notes += [f"works {percent(step['chance'])} of the time"] * (step["chance"] < 1)
    lines = [f"{step['step']}. {step['text']}" + (f" ({'; '.join(notes)})" if notes else "")]
    if step["otherwise"] is not None:
        other = "If it fails" if step["works"] else "This path goes on as if it fails. If it works"
        lines.append(f"   {other}: {step['otherwise']}")
    return lines


def to_text(entries: list[dict[str, Any]], statuses: pd.Series, target: Target) -> str:
    lines = [view.overview(statuses, target)]
    for entry in entries:
        lines += ["", view.heading(entry)]
        for plan in entry["plans"]:
            lines += [f"  {_title(entry)}", f"  {_path_title(entry)}"]
            lines += [f"    {line}" for step in plan["steps"] for line in _step_lines(step)]
    lines += [text for rest in view.rest(len(entries), len(statuses)) for text in ("", rest)]
    return "\n".join(map(view.printable, lines))


def to_html(
    entries: list[dict[str, Any]], branches: pd.DataFrame, statuses: pd.Series, target: Target
) -> str:
    parts = [f"<p>{escape(view.overview(statuses, target))}</p>"]
    for entry in entries:
        parts.append(f"<p style='margin:1em 0 .2em'><b>{escape(view.heading(entry))}</b></p>")
        if entry["plans"]:
            states = branches[branches["row"] == entry["row"]].to_dict("records")
            titles = "".join(f"<div>{escape(own(entry))}</div>" for own in (_title, _path_title))
            drawing = _drawn(states, 0, reach=1.0, forks=0)
            parts.append(f"<div style='margin:0 0 .4em 1.5em'>{titles}{drawing}</div>")
    parts += [f"<p>{rest}</p>" for rest in view.rest(len(entries), len(statuses))]
    return view.as_notebook_output(parts)


def _drawn(states: list[dict[str, Any]], number: int, *, reach: float, forks: int) -> str:
    """Draw the steps from a state on. The likelier outcome of each is shown open."""
    lines: list[str] = []
    while True:
        state = states[number]
        following = [state["if_works"], state["if_fails"]]
        if state["action"] is None:
            end = "<b>Approved</b>" if state["approved"] else f"<i>{escape(state['text'])}</i>"
            return "".join([*lines, f"<div>{end}</div>"])
        lines.append(f"<div>&#8594; {escape(state['text'])}</div>")
        if min(following) >= 0:
            break
        number = max(following)
    for fails, chance in enumerate((state["chance"], 1 - state["chance"])):
        is_drawn = reach * chance >= _LEAST_DRAWN and forks < _MOST_FORKS
        child = following[fails]
        if is_drawn or states[child]["action"] is None:
            rest = _drawn(states, child, reach=reach * chance, forks=forks + 1)
        else:
            rest = f"<div>&#8594; {escape(states[child]['text'])}</div><div>&#8230;</div>"
        is_open = forks == 0 or chance > 0.5 or (chance == 0.5 and not fails)
        lines.append(
            f"<details{' open' * is_open} style='{_BRANCH.format(_COLOURS[fails])}'>"
            f"<summary style='cursor:pointer;display:list-item'>"
            f"If it {('works', 'fails')[fails]} ({percent(chance)})</summary>{rest}</details>"
        )
    return "".join(lines)
