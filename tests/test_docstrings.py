"""Every public name has a full docstring, and every example in the package runs."""

import contextlib
import doctest
import inspect
import re
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest
from matplotlib import pyplot

import recourse as rc
from recourse import datasets, envs
from recourse.envs.sb3 import RecourseVecEnv

PACKAGE = Path(rc.__file__).parent
REWARDS = [
    "Attributed", "Cost", "DataDistance", "Potential", "Progress", "Reward", "Sparsity", "Step",
    "Success", "default",
]  # fmt: skip
METHODS = {
    rc.Agent: ["fine_tune", "plot_learning_curve", "save"],
    rc.Audit: ["to_html", "to_json"],
    rc.CGAN: ["save"],
    rc.Decisions: ["entries", "notices", "records"],
    rc.Desk: ["decide"],
    rc.Method: ["explain", "fit"],
    rc.Plans: ["to_csv", "to_frame", "to_json", "to_text"],
    rc.Problem: ["describe"],
    rc.Query: ["cost", "select", "succeeds"],
    rc.Report: ["plot", "to_csv", "to_html", "to_json", "to_latex", "to_markdown"],
    rc.Scorecard: ["predict"],
    rc.attribution.Attributions: ["interval", "plot", "to_shap"],
    rc.attribution.Attributor: ["explain", "induce"],
    rc.attribution.FaithSHAP: ["interactions"],
    rc.views.View: ["plot"],
    envs.RecourseEnv: ["reset", "step"],
}
# Only the library makes these, so their constructors are not for users.
RESULTS = [
    rc.Audit, rc.Decisions, rc.Plans, rc.Query, rc.Report,
    rc.attribution.Attributions, rc.rewards.Step, rc.views.View,
]  # fmt: skip


def full_name(item):
    return item.__name__ if inspect.ismodule(item) else f"{item.__module__}.{item.__qualname__}"


def public_items():
    items = [datasets.german_credit, RecourseVecEnv, *attrgetter(*REWARDS)(rc.rewards)]
    for module in (rc, rc.attribution, rc.views, rc.testing, envs):
        items += [getattr(module, name) for name in module.__all__]
    for owner, names in METHODS.items():
        items += [getattr(owner, name) for name in names]
    # A constant cannot have a docstring.
    return {full_name(item): item for item in items if callable(item) or inspect.ismodule(item)}


def examples():
    """Find the docstrings with examples, but for the package's own, which `shared_names` runs."""
    found = []
    for path in sorted(PACKAGE.rglob("*.py")):
        if ">>>" in path.read_text("utf-8") and path != PACKAGE / "__init__.py":
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
            module = import_module(name.removesuffix(".__init__"))
            found += [test for test in doctest.DocTestFinder().find(module) if test.examples]
    return found


PUBLIC = public_items()
CALLABLES = [name for name, item in PUBLIC.items() if callable(item)]


def section(item, title):
    """Return the indented lines under a title of the item's own docstring."""
    found = re.search(rf"^{title}:\n((?: .*\n?|\n)+)", inspect.cleandoc(item.__doc__), re.MULTILINE)
    return found[1] if found else ""


def run(test, folder):
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    with contextlib.chdir(folder):
        result = runner.run(test, out=report.append, clear_globs=False)
    pyplot.close("all")
    assert result.attempted
    assert not result.failed, "".join(report)


@pytest.fixture(scope="module")
def shared_names(tmp_path_factory):
    test = doctest.DocTestParser().get_doctest(rc.__doc__, {}, "recourse", rc.__file__, 0)
    run(test, tmp_path_factory.mktemp("example"))
    return test.globs


@pytest.mark.parametrize("test", examples(), ids=attrgetter("name"))
def test_the_example_runs(test, shared_names, tmp_path):
    # A user has the shared names, but not those of the module that the example stands in.
    own_names = {} if test.name in PUBLIC else test.globs
    test.globs = shared_names | own_names
    run(test, tmp_path)


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_a_summary_and_an_example(name):
    item = PUBLIC[name]
    assert item.__doc__
    assert item.__doc__.splitlines()[0].strip()
    assert ">>>" in section(item, "Example")


@pytest.mark.parametrize("name", CALLABLES)
def test_arguments_and_results_are_described(name):
    item = PUBLIC[name]
    if inspect.isclass(item):
        if item in RESULTS or inspect.isabstract(item) or issubclass(item, Exception):
            return
    elif item.__annotations__["return"] not in (None, "None"):
        assert section(item, "Returns")
    entries = re.findall(r"^    \**(\w[\w, ]*):", section(item, "Args"), re.MULTILINE)
    described = {argument for entry in entries for argument in entry.split(", ")}
    assert described == set(inspect.signature(item).parameters) - {"self"}
