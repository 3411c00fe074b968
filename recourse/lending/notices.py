"""A letter for each denied applicant, as text and as a page to print."""

import datetime
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import StrictUndefined, Template, TemplateError, TemplateSyntaxError, nodes
from jinja2.sandbox import SandboxedEnvironment

from ..errors import SettingError
from ..models.columns import Name
from ..plans.export import Entry
from ..plans.view import printable
from ..problem.arguments import listed
from ..problem.problem import Problem
from .conversion import as_page, as_text
from .protected import scored_protected

MOST_PLANS = 3


@dataclass(frozen=True)
class Notice:
    row: int  # the position in the input
    id: Any
    text: str
    html: str


@dataclass(frozen=True, kw_only=True)
class Letterhead:
    """The lender's name and templates, for `Decisions.notices`.

    Args:
        lender: The name at the top.
        text_template, html_template: Jinja source, to replace the built-in letters. If only one is
            given, the other form of the letter is made from it.
        acknowledge_protected: The protected columns that the model is known to score.

    Example:
        >>> letterhead = rc.Letterhead(lender="Oak Bank", text_template="{{ lender }} to {{ id }}")
        >>> rc.Desk(agent).decide(denied).notices(letterhead)[0].text
        'Oak Bank to Ann'
    """

    lender: str = ""
    text_template: str | None = None
    html_template: str | None = None
    acknowledge_protected: Collection[Name] = ()

    def check(self, problem: Problem, top: int) -> None:
        if not top:
            raise SettingError("A notice must give reasons, so top cannot be 0.")
        known = set(map(str, listed("acknowledge_protected", self.acknowledge_protected)))
        if unknown := [name for name in scored_protected(problem) if str(name) not in known]:
            raise SettingError(
                f"No notice is written, because the model scores the protected columns {unknown}, "
                "which may then be given as reasons. If that is lawful for you, list them in "
                "acknowledge_protected (under [notice] in a problem file)."
            )
        self._templates()
        if any(action.chance != "1.0" for action in problem.spec.actions):
            _check_tells_chance(self.text_template, "text_template")
            _check_tells_chance(self.html_template, "html_template")

    def _templates(self) -> tuple[Template, Template]:
        return _compiled(self.text_template, "txt"), _compiled(self.html_template, "html")

    def notices(self, entries: list[Entry], rows: pd.DataFrame) -> list[Notice]:
        common = {"lender": self.lender, "date": datetime.date.today().isoformat()}
        cells = rows.to_numpy(object, na_value="")
        notices = []
        for row, entry in enumerate(entries):
            if entry["reasons"]:
                # The status is left out, so that no template can say that approval is impossible.
                facts = common | {key: entry[key] for key in ("id", "score", "reasons")}
                facts["plans"] = entry["plans"][:MOST_PLANS]
                facts["applicant"] = dict(zip(rows.columns, cells[row], strict=True))
                notices.append(Notice(row, entry["id"], *self._letter(facts)))
        return notices

    def _letter(self, facts: Entry) -> tuple[str, str]:
        """Return the text and the page. No built-in wording may go out beside the lender's own."""
        text_template, html_template = self._templates()
        if self.html_template is None and self.text_template is not None:
            text = _filled(text_template, facts)
            return text, as_page(text, title=str(facts["id"]))
        html = _filled(html_template, facts)
        if self.text_template is None and self.html_template is not None:
            return "\n".join(map(printable, as_text(html).split("\n"))), html
        return _filled(text_template, facts), html


def _check_tells_chance(source: str | None, field: str) -> None:
    """A letter that lists steps and says nothing of their chance would read as a promise."""
    if source is None:
        return
    tree = SandboxedEnvironment().parse(source)
    used = {node.attr for node in tree.find_all(nodes.Getattr)}
    used |= {node.value for node in tree.find_all(nodes.Const)}
    shows_plans = any(node.name == "plans" for node in tree.find_all(nodes.Name))
    if shows_plans and not used & {"outlook", "chance"}:
        raise SettingError(
            f"{field} shows plans but not their chance, and some actions may fail. Print each "
            "plan's outlook or chance, as the built-in letter does."
        )


def default_template(kind: str) -> str:
    return (files(__package__) / f"notice.{kind}").read_text("utf-8")


@cache
def _compiled(source: str | None, kind: str) -> Template:
    templates = SandboxedEnvironment(
        autoescape=kind == "html",
        undefined=StrictUndefined,
        finalize=_one_line if kind == "txt" else None,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    try:
        return templates.from_string(default_template(kind) if source is None else source)
    except TemplateSyntaxError as error:
        raise SettingError(
            f"The {kind} template has a fault on line {error.lineno}: {error.message}"
        ) from None


def _one_line(value: Any) -> str:
    return printable(str(value))


def _filled(template: Template, facts: Entry) -> str:
    try:
        return template.render(facts)
    except (TemplateError, ArithmeticError, TypeError, ValueError) as error:
        raise SettingError(
            f"A notice template cannot be filled in: {error}. It may use {', '.join(facts)}."
        ) from None
