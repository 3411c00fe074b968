"""Plans with actions as an applicant is told them: the steps, the chances and the setbacks."""

import math
from itertools import groupby
from typing import Any

from ..arrays import Floats
from ..models.columns import Name
from ..plans.action_view import duration, percent
from ..plans.action_words import ActionWords
from ..plans.export import Entry
from ..problem.problem import Problem
from .wording import Words

_SURE = 1 - 1e-9  # chances that add up to 1 may miss it in their last bits


class Teller:
    """Puts an action in words. A feature's step takes the lender's labels and units."""

    def __init__(self, problem: Problem, words: Words) -> None:
        self._actions = ActionWords(problem)
        self._n_features = len(problem.space)
        self._words = words

    def text(self, action: int, amount: float, before: Floats | None = None) -> str:
        """Given the row `before` it, a feature's step names its old value."""
        actions = self._actions
        if not 0 <= action < self._n_features:
            return actions.text(action, amount)
        if before is None:
            return self._words.goal(actions.names[action], actions.amount(action, amount))
        return self._words.step(*actions.change(action, amount, before))

    def named(self, name: Name, amount: Any) -> str:
        """Do the same for an action and its amount as `Method.act` gives them."""
        action = self._actions.names.index(name)
        if action < self._n_features:
            return self._words.goal(name, amount)
        return self._actions.text(action, math.nan if amount is None else amount)


def odds(chance: float) -> str:
    """Write a chance under 1 in plain words, and never round it to a sure thing."""
    in_hundred = round(100 * chance)
    if in_hundred >= 100:
        return "more than 99 in 100"
    if in_hundred == 0:
        return "less than 1 in 100"
    return f"about {in_hundred} in 100" if in_hundred % 10 else f"about {in_hundred // 10} in 10"


def outlook(plan: Entry) -> list[str]:
    """Say in whole sentences what following a plan holds, and on whose assumptions."""
    approved = "a position that our scoring model would approve today"
    if all(step["otherwise"] is None for step in plan["steps"]):
        sentences = [f"On our assumptions, these steps bring you to {approved}."]
    else:
        if plan["chance"] >= _SURE and not plan["chance_error"]:
            prospect = f"On our assumptions, there is still a way after each setback to {approved}."
        else:
            prospect = (
                f"If you follow our advice, also after setbacks, we put your chance of reaching "
                f"{approved} at {odds(plan['chance'])}."
            )
        sentences = ["Not every step is sure to work out.", prospect]
        sentences.append("The steps below show the likeliest way there.")
    if plan["months"]:
        sentences.append(f"They take about {duration(plan['months'])}.")
    return sentences


def outline(steps: list[Entry]) -> list[Entry]:
    """List the steps as a letter gives them, each with its `notes`."""
    return [
        {"text": _with_time(run), "notes": _notes(run[0], is_last=run[-1] is steps[-1])}
        for run in _runs(steps)
    ]


def in_brief(steps: list[Entry]) -> list[str]:
    """List the steps in few words, for a cell of a table."""
    texts = []
    for run in _runs(steps):
        step = run[0]
        other = "if it fails" if step["works"] else "taken to fail here, and if it works"
        note = f" [{percent(step['chance'])} chance, {other}: {step['otherwise']}]"
        texts.append(_with_time(run) + note * (step["otherwise"] is not None))
    return texts


def _runs(steps: list[Entry]) -> list[list[Entry]]:
    """Put the repeats of a sure step together. A step that may fail stands alone."""
    runs: list[list[Entry]] = []
    for sure_text, alike in groupby(steps, lambda step: not step["otherwise"] and step["text"]):
        run = list(alike)
        runs += [run] if sure_text else [[step] for step in run]
    return runs


def _with_time(run: list[Entry]) -> str:
    months = sum(step["months"] for step in run)
    figures = [f"{len(run)} times"] if len(run) > 1 else []
    if months:
        figures.append(duration(months) + " in all" * (len(run) > 1))
    text: str = run[0]["text"]
    return f"{text} ({', '.join(figures)})" if figures else text


def _notes(step: Entry, *, is_last: bool) -> list[str]:
    """Give a step's chance, and what follows each outcome, with success first."""
    if step["otherwise"] is None:
        return []
    other = step["otherwise"].removesuffix(".")
    if step["otherwise_action"] is None:  # one of our own endings
        off_path = f"{other[0].lower()}{other[1:]}"
    else:
        leaving = "" if is_last else "the steps below no longer apply, and "
        off_path = f"{leaving}your next step is: {other}"
    on_path = "the plan is complete" if is_last else "go on as below"
    if_works, if_fails = (on_path, off_path) if step["works"] else (off_path, on_path)
    return [
        f"We assume that the chance of this working out is {odds(step['chance'])}.",
        f"If it does, {if_works}.",
        f"If it does not, {if_fails}.",
    ]
