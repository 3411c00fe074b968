"""`python -m recourse`."""

from .app.cli import app

app(prog_name="recourse")
