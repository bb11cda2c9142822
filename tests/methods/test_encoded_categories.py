"""What-ifs and recourse on categories that reach whyso as dummies or as numbers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor

from whyso import Explainer
from whyso.methods.one_hot import find_one_hot

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "income": RNG.normal(size=400),
        "home": RNG.choice(["family", "other", "own", "rent"], 400, p=[0.2, 0.1, 0.3, 0.4]),
        "job": RNG.choice(["clerk", "nurse", "pilot"], 400),
        "phone": RNG.choice(["no", "yes"], 400),
    }
)
TARGET = TABLE.income + TABLE.home.map({"family": 1, "other": 2, "own": -1, "rent": 4})


def create_explainer(drop_first=False, dtype=bool, **options):
    dummies = pd.get_dummies(TABLE, drop_first=drop_first, dtype=dtype)
    return Explainer(LinearRegression().fit(dummies, TARGET), dummies, **options), dummies


@pytest.mark.parametrize("drop_first", [False, True])
def test_each_dummy_is_matched_to_its_one_hot_encoding(drop_first):
    explainer, dummies = create_explainer(drop_first)
    for index, name in enumerate(dummies):
        expected = [other for other in dummies if other.split("_")[0] == name.split("_")[0]]
        one_hot = find_one_hot(explainer._context, index)
        assert ([name] if one_hot is None else list(dummies.columns[one_hot.columns])) == expected


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("dtype", [bool, int])
def test_switching_a_dummy_equals_switching_the_level(drop_first, dtype):
    explainer, _ = create_explainer(drop_first, dtype)
    is_owner, home_effect = TABLE.home == "own", TARGET - TABLE.income
    change = -1 - home_effect[~is_owner].mean()
    result = explainer.what_if("home_own", level=dtype(1))
    assert_allclose(result.values, TARGET.mean() + result.steps * is_owner.mean() * change)
    assert "one-hot encoding" in repr(result)
    cleared = explainer.what_if("home_own", level=dtype(0), steps=[0.2])
    assert_allclose(cleared.values, TARGET.mean() - cleared.switched * change)
    if dtype is int:
        shifted = explainer.what_if("home_own")
        moved = np.sign(shifted.steps) * shifted.switched
        assert_allclose(shifted.values, TARGET.mean() + moved * change)


def test_a_declared_group_needs_no_adjacent_columns():
    table = pd.DataFrame({"a": [1, 0, 0], "x": [0.5, 1, 2], "b": [0, 1, 1]})
    explainer = Explainer(lambda t: t.a + 10 * t.b, table, groups={"g": ["a", "b"]})
    assert_allclose(explainer.what_if("a", level=1, steps=[2]).values, 1)


@pytest.mark.parametrize("drop_first", [False, True])
@pytest.mark.parametrize("dtype", [bool, int])
def test_recourse_leaves_a_valid_encoding(drop_first, dtype):
    explainer, dummies = create_explainer(drop_first, dtype)
    names = list(dummies.filter(like="home_"))
    rows = dummies[(TABLE.home == "rent") & (TABLE.income.abs() < 0.4)][:3]
    result = explainer.recourse(rows, adverse="high", cutoff=3.5, changeable=names, count=5)
    set_counts = result.changed_rows()[names].sum(axis=1)
    # Clearing `home_rent` is enough only where that means the dropped level.
    assert set_counts.tolist() == ([0] * 3 if drop_first else [1] * 9)


@pytest.mark.parametrize("spacing", [1, 7])
@pytest.mark.parametrize("handle_unknown", ["ignore", "error"])
def test_a_numeric_code_is_not_scaled_if_the_model_encodes_it(spacing, handle_unknown):
    table = pd.DataFrame({"branch": spacing * (np.arange(300) % 60)})
    target = np.sin(table.branch)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown=handle_unknown), ["branch"]))
    for model, expected in (
        (make_pipeline(encoder, LinearRegression()), "quantile"),
        (DecisionTreeRegressor(), "scale"),
        (LinearRegression(), "scale"),
    ):
        assert Explainer(model.fit(table, target), table).what_if("branch").by == expected
