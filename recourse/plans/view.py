"""Plans in words, for a terminal or a notebook."""

import re
from collections.abc import Collection, Mapping
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from ..problem.target import Target

SHOWN = 10  # rows in a printed view
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Keep users' text from steering a terminal or breaking a line."""
    return _CONTROL.sub(" ", text)


def instruction(step: Mapping[str, Any], amounts: Collection[Any]) -> str:
    name = step["feature"]
    before = step["before"]
    after = step["after"]
    if name not in amounts:
        return sentence(name, level(before), level(after), None)
    return sentence(name, amount(before, 8), amount(after, 15), after > before)


def sentence(name: Any, before: str, after: str, rises: bool | None) -> str:
    verb = "Change" if rises is None else "Increase" if rises else "Reduce"
    return f"{verb} {name} from {before} to {after}"


def level(value: Any) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def amount(value: float, digits: int) -> str:
    """Write a number out in full, with its fraction cut at `digits` significant digits."""
    if value % 1 == 0:
        return f"{int(value):,}"
    digits = max(digits, len(str(int(value))))
    text = np.format_float_positional(abs(float(value)), digits, fractional=False, trim="-")
    whole, point, fraction = text.partition(".")
    return f"{'-' * bool(value < 0)}{int(whole):,}{point}{fraction}"


def _score(value: float) -> str:
    return amount(value, 4)


def overview(statuses: pd.Series, target: Target) -> str:
    counts = [f"{n:,} {status.replace('_', ' ')}" for status, n in statuses.value_counts().items()]
    rows = f"{len(statuses):,} row{'s' * (len(statuses) != 1)}"
    return f"{rows}: {', '.join(counts) or 'no plans'}. Target: {target}."


def heading(entry: Mapping[str, Any]) -> str:
    score = "" if entry["score_before"] is None else f", score {_score(entry['score_before'])}"
    return f"Row {entry['id']}{score}" + (f": {entry['message']}" if entry["message"] else "")


def _plan(number: int, plan: Mapping[str, Any], status: str) -> tuple[str, list[str], list[str]]:
    """Return a plan's title, its steps and what follows from them."""
    title = f"Plan {number}: score {_score(plan['steps'][-1]['score'])}, cost {plan['cost']:.2f}"
    title += ", proved cheapest" * (number == 1 and status == "optimal")
    follows = [
        f"{c['column']} then goes from {amount(c['before'], 4)} to {amount(c['after'], 4)}"
        for c in plan["follows"]
    ]
    return title, [step["text"] for step in plan["steps"]], follows


def rest(shown: int, total: int) -> list[str]:
    return [f"... and {total - shown:,} more; see summary, steps or to_text()."] * (shown < total)


def to_text(entries: list[dict[str, Any]], statuses: pd.Series, target: Target) -> str:
    lines = [overview(statuses, target)]
    for entry in entries:
        lines += ["", heading(entry)]
        for number, plan in enumerate(entry["plans"], 1):
            title, steps, follows = _plan(number, plan, entry["status"])
            lines += [f"  {title}", *(f"    {i}. {step}" for i, step in enumerate(steps, 1))]
            lines += [f"       ({text})" for text in follows]
    lines += [text for more in rest(len(entries), len(statuses)) for text in ("", more)]
    return "\n".join(map(printable, lines))


def to_html(entries: list[dict[str, Any]], statuses: pd.Series, target: Target) -> str:
    parts = [f"<p>{escape(overview(statuses, target))}</p>"]
    for entry in entries:
        parts.append(f"<p style='margin:1em 0 .2em'><b>{escape(heading(entry))}</b></p>")
        for number, plan in enumerate(entry["plans"], 1):
            title, steps, follows = _plan(number, plan, entry["status"])
            items = "".join(f"<li>{escape(step)}</li>" for step in steps)
            notes = "".join(f"<div style='opacity:.7'>{escape(text)}</div>" for text in follows)
            parts.append(
                f"<div style='margin:0 0 .4em 1.5em'>{escape(title)}"
                f"<ol style='margin:0'>{items}</ol>{notes}</div>"
            )
    parts += [f"<p>{more}</p>" for more in rest(len(entries), len(statuses))]
    return as_notebook_output(parts)


def as_notebook_output(parts: list[str]) -> str:
    # The classes keep a notebook from typesetting text between dollar signs.
    return f"<div class='tex2jax_ignore mathjax_ignore'>{''.join(parts)}</div>"
