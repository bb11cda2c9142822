"""The `>>>` examples in the docstrings run, and print what they show."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest
from manual import NEEDS_CLUSTER

import whyso
from whyso.datasets import load_census
from whyso.evaluation.estimators import create_boosting_classifier

PACKAGE = Path(whyso.__file__).parent
MODULE_NAMES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


class OptionalOutputChecker(doctest.OutputChecker):
    """Compares output only where the example shows some."""

    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


@pytest.fixture(scope="module")
def readme_variables():
    """The README's variables, on a small sample."""
    X, y = (data[:1000] for data in load_census())
    model = create_boosting_classifier(X, max_iter=20, max_depth=4, random_state=0)
    model.fit(X[:700], y[:700])
    explainer = whyso.Explainer(model, X[:700], y[:700], holdout=(X[700:], y[700:]))
    return {"whyso": whyso, "X": X, "y": y, "model": model, "ex": explainer}


@pytest.mark.parametrize("module_name", MODULE_NAMES)
def test_examples_run(module_name, readme_variables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    runner = doctest.DocTestRunner(OptionalOutputChecker(), verbose=False, optionflags=flags)
    docstrings = doctest.DocTestFinder().find(import_module(module_name), globs=readme_variables)
    assert any(docstring.examples for docstring in docstrings)
    failures = []
    for docstring in docstrings:
        if not NEEDS_CLUSTER.search(docstring.name):
            runner.run(docstring, out=failures.append)
    assert not failures, "".join(failures)


@pytest.mark.parametrize(
    "name",
    [
        name
        for name, method in vars(whyso.Explainer).items()
        if inspect.isfunction(method) and name not in ("audit", "report") and name[0] != "_"
    ],
)
def test_explainer_method_documents_its_parameters_result_and_example(name):
    method = getattr(whyso.Explainer, name)
    arguments, _, rest = method.__doc__.partition("Args:")[2].partition("Returns:")
    assert ">>> " in rest
    for parameter in list(inspect.signature(method).parameters)[1:]:
        assert f" {parameter}:" in arguments or f" {parameter}," in arguments
