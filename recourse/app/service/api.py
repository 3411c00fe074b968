"""The endpoints. Annotations here are evaluated, because the shapes are made at run time."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import ValidationError

from ...errors import FileError, ModelError
from ...lending.desk import Desk
from ...plans.export import Entry, from_plain, plain_record
from .batcher import Batcher, Order
from .form import Form
from .guard import Access, Guard
from .paste import pasted_applicant
from .shapes import ActionDecision, Decision, NextStep, Pasted, Refusal, Shapes, shapes_for

_ASSETS = {"/": "text/html", "/page.js": "text/javascript", "/page.css": "text/css"}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    status: {"model": Refusal} for status in (400, 401, 408, 413, 422, 503)
}


def make_app(desk: Desk, access: Access) -> FastAPI:
    shapes = shapes_for(desk)
    batcher = Batcher(desk)
    example = {field.name: field.example for field in shapes.form.fields}
    # Compile before the first request.
    batcher.decide([Order(rows=[example], n_plans=2, ranges=True)])
    # The usual documentation pages load their scripts from elsewhere, so they are off.
    app = FastAPI(title="recourse", version=version("recourse-rl"), docs_url=None, redoc_url=None)
    app.add_middleware(Guard, access=access)
    app.exception_handler(RequestValidationError)(_malformed)
    app.exception_handler(FileError)(_unreadable)
    app.exception_handler(ModelError)(_model_failed)
    bearer = [Depends(HTTPBearer(auto_error=False))] * (access.token is not None)
    common: dict[str, Any] = {"responses": _REFUSALS, "dependencies": bearer}
    decision: Any = ActionDecision if desk.problem.over_time else Decision

    @app.post("/explain", response_model=decision, **common)
    async def explain(body: shapes.single) -> Response:  # type: ignore[name-defined]
        """Give one applicant's score, reasons and plans."""
        answers = await batcher(_order(shapes, [body.applicant], body))
        return _json(answers[0] | {"id": body.id})

    @app.post("/explain/batch", response_model=list[decision], **common)
    async def explain_batch(body: shapes.batch) -> Response:  # type: ignore[name-defined]
        """Answer applicants in order. Each `id` is a position, from 0."""
        answers = await batcher(_order(shapes, body.applicants, body))
        return _json([answer | {"id": place} for place, answer in enumerate(answers)])

    async def act(body: shapes.under_way) -> Response:  # type: ignore[name-defined]
        """Give the next step to an applicant who is under way, as after a setback."""
        return _json({"id": body.id} | await batcher.in_turn(partial(_next_step, desk, body)))

    if desk.problem.over_time:
        app.post("/act", response_model=NextStep, **common)(act)

    @app.post("/parse", response_model=dict[str, Any], **common)
    def parse(body: Pasted) -> Response:
        """Read an applicant from pasted text."""
        return _json(pasted_applicant(desk.problem, body.text))

    @app.get("/problem", **common)
    async def problem() -> Form:
        """List the columns, and the features and actions."""
        return shapes.form

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    for path, kind in _ASSETS.items():
        _add_asset(app, path, kind)
    return app


def _add_asset(app: FastAPI, path: str, kind: str) -> None:
    content = (files(__package__) / (path[1:] or "page.html")).read_bytes()
    app.get(path, include_in_schema=False)(lambda: Response(content, media_type=kind))


def _order(shapes: Shapes, applicants: Sequence[Any], body: Any) -> Order:
    order = Order(rows=[], n_plans=body.n_plans, freeze=body.freeze, ranges=body.ranges)
    for row, applicant in enumerate(applicants):
        try:
            order.rows.append(shapes.applicant.model_validate(applicant).model_dump(by_alias=True))
        except ValidationError as error:
            order.rows.append({})
            order.faults[row] = _in_words(error.errors())
    return order


def _next_step(desk: Desk, body: Any) -> Entry:
    def as_rows(applicant: Any) -> Any:
        return applicant and from_plain(desk.problem.schema, [applicant.model_dump(by_alias=True)])

    steps = desk.act(
        as_rows(body.applicant), body.taken, original=as_rows(body.original), freeze=body.freeze
    )
    return plain_record(steps.iloc[0].to_dict())


def _in_words(faults: Sequence[Mapping[str, Any]]) -> str:
    places = ([str(part) for part in fault["loc"] if part != "body"] for fault in faults)
    return " ".join(
        f"{'.'.join(place) or 'body'}: {fault['msg']}."
        for place, fault in zip(places, faults[:5], strict=False)
    )


def _json(content: Any, status: int = 200) -> Response:
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")


async def _malformed(request: Request, error: RequestValidationError) -> Response:
    return _json({"detail": _in_words(error.errors())}, 422)


async def _unreadable(request: Request, error: FileError) -> Response:
    return _json({"detail": str(error)}, 422)


async def _model_failed(request: Request, error: ModelError) -> Response:
    """No applicant is to blame, so none is called invalid. The error's text could quote one."""
    logging.getLogger("recourse").error("A request failed with %s.", type(error).__name__)
    return _json({"detail": "The model is not working, so nothing was decided. Try later."}, 503)
