"""Plans with actions in words for a terminal, and as a drawing of their branches for a notebook."""

from collections.abc import Mapping
from html import escape
from itertools import groupby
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
            path = [step["works"] for step in entry["plans"][0]["steps"]]
            drawing = _drawn(states, 0, path=path, reach=1.0, forks=0)
            parts.append(f"<div style='margin:0 0 .4em 1.5em'>{titles}{drawing}</div>")
    parts += [f"<p>{rest}</p>" for rest in view.rest(len(entries), len(statuses))]
    return view.as_notebook_output(parts)


def _drawn(
    states: list[dict[str, Any]], number: int, *, path: list[bool], reach: float, forks: int
) -> str:
    """Draw the steps from a state on.

    `path` says whether each step works on the rest of the likeliest path. Off that, it is empty.
    """
    certain = []
    state = states[number]
    while state["action"] is not None and min(state["if_works"], state["if_fails"]) < 0:
        certain.append(state)
        state = states[max(state["if_works"], state["if_fails"])]
    lines = [_arrow(list(run)) for _, run in groupby(certain, key=lambda step: step["text"])]
    if state["action"] is None:
        end = "<b>Approved</b>" if state["approved"] else f"<i>{escape(state['text'])}</i>"
        return "".join([*lines, f"<div>{end}</div>"])

    lines.append(_arrow([state]))
    path = path[len(certain) :]
    for works, chance in ((True, state["chance"]), (False, 1 - state["chance"])):
        child = state["if_works" if works else "if_fails"]
        is_on_path = path[:1] == [works]
        is_drawn = (is_on_path or reach * chance >= _LEAST_DRAWN) and forks < _MOST_FORKS
        if is_drawn or states[child]["action"] is None:
            onward = path[1:] if is_on_path else []
            rest = _drawn(states, child, path=onward, reach=reach * chance, forks=forks + 1)
        else:
            rest = f"{_arrow([states[child]])}<div>&#8230;</div>"
        is_open = forks == 0 or is_on_path or (not path and chance > 0.5)
        title = f"If it {'works' if works else 'fails'} ({percent(chance)})"
        lines.append(
            f"<details{' open' * is_open} style='{_BRANCH.format(_COLOURS[not works])}'>"
            f"<summary style='cursor:pointer;display:list-item'>"
            f"{f'<b>{title}: likeliest path</b>' if is_on_path else title}</summary>"
            f"{rest}</details>"
        )
    return "".join(lines)


def _arrow(run: list[dict[str, Any]]) -> str:
    """Draw a step, or the same step several times over, as one line."""
    months = sum(step["months"] for step in run)
    notes = [f"{len(run)} times"] * (len(run) > 1)
    notes += [duration(months) + " in all" * (len(run) > 1)] * bool(months)
    note = f" ({', '.join(notes)})" if notes else ""
    return f"<div>&#8594; {escape(run[0]['text'])}{note}</div>"
