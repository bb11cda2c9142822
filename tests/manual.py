"""The manual's pages, and helpers that run their code blocks."""

import re
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier

import whyso
from whyso.datasets import load_census

ROOT = Path(__file__).parent.parent
PAGES = {p.name: p for p in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]}
WORKED_EXAMPLE = "worked-example.md"  # test_worked_example.py runs it
NEEDS_CLUSTER = re.compile("explain_(dask|spark)")  # such code runs in the tests of its engine


def read_code_blocks(name, language="py(?:thon)?"):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[name].read_text("utf-8"), re.DOTALL)


@cache
def create_readme_namespace():
    """Return the variables that the README's example defines, which the other pages use."""
    X, y = load_census()
    model = HistGradientBoostingClassifier(max_iter=20, random_state=0).fit(X, y)
    return {"whyso": whyso, "X": X, "y": y, "model": model, "ex": whyso.Explainer(model, X, y)}


def assert_example_writes_values(call, **variables):
    """Run the example of `call` from scale.md in the current directory, and check its output."""
    (block,) = (block for block in read_code_blocks("scale.md") if call in block)
    namespace = create_readme_namespace() | variables
    exec(compile(block, "scale.md", "exec"), namespace)
    values = pd.read_parquet("values").sort_values("person")[namespace["X"].columns]
    np.testing.assert_allclose(values, namespace["ex"].shap(namespace["X"][:100]).values, atol=1e-9)
